"""Started by the controller as `python -m gainchain_kernel SOCKET`."""

import ctypes
import gc
import signal
import sys

from .connection import Connection

PR_SET_PDEATHSIG = 1


def main() -> None:
    # The controller decides when to stop, because it must save state through us first.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        # A closed socket ends us too, but only while Python is still able to run.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    connection = Connection(sys.argv[1])

    # Imported late so that heartbeats cover it, and without the collector, which would rescan
    # the hundreds of thousands of permanent objects that torch and transformers create.
    gc.disable()
    from .server import serve

    gc.freeze()
    gc.enable()
    serve(connection)


if __name__ == "__main__":
    main()
