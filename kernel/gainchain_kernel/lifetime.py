"""When a kernel process ends: with its parent, and on no one else's signal."""

import ctypes
import os
import signal
import sys
import threading

PR_SET_PDEATHSIG = 1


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
