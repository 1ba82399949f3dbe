"""One rank, started as `python -m gainchain_kernel SOCKET` by the controller or by torchrun."""

import gc
import os
import sys

from . import pulse
from .connection import Connection
from .lifetime import bind_to_parent, obey_torchrun

UNDER_TORCHRUN = "--under-torchrun"


def main() -> None:
    bind_to_parent()
    # Asked for, not read from the environment: a scheduler may set RANK for a lone process too.
    in_group = UNDER_TORCHRUN in sys.argv
    if in_group:
        obey_torchrun()
    pulse.start()
    connection = None if in_group and os.environ["RANK"] != "0" else Connection(sys.argv[1])

    # Imported late so that heartbeats cover it, and without the collector, which would rescan
    # the hundreds of thousands of permanent objects that torch and transformers create.
    gc.disable()
    from .group import Group
    from .server import serve

    gc.freeze()
    gc.enable()
    serve(connection, Group.join() if in_group else Group())


if __name__ == "__main__":
    main()
