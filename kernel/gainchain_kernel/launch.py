"""One node's ranks: `python -m gainchain_kernel.launch SOCKET NODES PROCESSES HOST PORT`."""

import os
import sys

from .__main__ import UNDER_TORCHRUN, bind_to_parent
from .protocol import heartbeat


def main() -> None:
    bind_to_parent()
    heartbeat.start()
    from torch.distributed import run

    socket, nodes, processes, host, port = sys.argv[1:]
    options = {
        "nnodes": nodes,
        "nproc-per-node": processes,
        "node-rank": os.environ["SLURM_NODEID"] if nodes != "1" else "0",
        "master-addr": host,
        "master-port": port,
        # On its usual signals torchrun would end the ranks before the controller has saved their state.
        "signals-to-handle": "SIGQUIT",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    run.main([*flags, "--module", "gainchain_kernel", socket, UNDER_TORCHRUN])


if __name__ == "__main__":
    main()
