"""One rank, started as `python -m gainchain_kernel SOCKET` by the controller or by torchrun."""

import ctypes
import gc
import os
import signal
import sys
import threading

from .protocol import heartbeat
from .rpc.connection import Connection

UNDER_TORCHRUN = "--under-torchrun"
PR_SET_PDEATHSIG = 1


def main() -> None:
    bind_to_parent()
    # Asked for, not read from the environment: a scheduler may set RANK for a lone process too.
    in_group = UNDER_TORCHRUN in sys.argv
    if in_group:
        obey_torchrun()
    heartbeat.start()
    connection = None if in_group and os.environ["RANK"] != "0" else Connection(sys.argv[1])

    # Imported late so that heartbeats cover it, and without the collector, which would rescan
    # the hundreds of thousands of permanent objects that torch and transformers create.
    gc.disable()
    from .distributed.group import Group
    from .rpc.server import serve

    gc.freeze()
    gc.enable()
    serve(connection, Group.join() if in_group else Group())


def bind_to_parent() -> None:
    # The controller decides when to stop, because it must save state through us first.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        # A closed socket ends us too, but only while Python is still able to run.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def obey_torchrun() -> None:
    """Ends on the SIGTERM with which torchrun answers another rank's death, though not on a scheduler's."""

    def wait() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        os._exit(1)

    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    main()
