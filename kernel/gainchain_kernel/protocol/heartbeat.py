"""Shows the controller that this process makes progress, so that a slow call isn't taken for one that hangs.

CPU time is no such sign, because waiting for a GPU or for another rank spins.
"""

import os
import resource
import sys
import threading
import time

# On standard output, since that reaches the controller from every rank and node, even before they have met.
LINE = b"gainchain-pulse\n"
SECONDS = 0.25

pieces_done = 0


def advance() -> None:
    """To be called after each piece of a long job, such as a layer or a tensor."""
    global pieces_done
    pieces_done += 1


def work_so_far() -> tuple[int, ...]:
    """Imports and the disk's traffic stand for the work that goes on within other libraries."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return pieces_done, len(sys.modules), usage.ru_inblock, usage.ru_oublock, usage.ru_majflt


def start() -> None:
    def beat() -> None:
        reported: tuple[int, ...] = ()
        while True:
            if (done := work_so_far()) != reported:
                os.write(sys.stdout.fileno(), LINE)
                reported = done
            time.sleep(SECONDS)

    threading.Thread(target=beat, daemon=True).start()


def warn(message: str) -> None:
    """A warning for the user, which travels as heartbeats do."""
    os.write(sys.stdout.fileno(), f"gainchain-warning: {' '.join(message.split())}\n".encode())
