"""Hands a kernel or an oracle to a fork server, which has spent the seconds that importing torch takes.

Python runs this file as it starts, because vitest.config.ts puts the folder on PYTHONPATH. The process then stays as a
proxy: it ends as the fork does, and the fork is killed when the proxy ends. Any other command line runs as usual.
"""

import gc
import os
import sys

PR_SET_PDEATHSIG = 1

# Libraries read these as they load, so each set of values needs a server of its own.
READ_ON_IMPORT = (
    *("ATEN_", "CUDA_", "DNNL_", "GOMP_", "HF_HUB_OFFLINE", "LD_", "MKL_", "OMP_", "ONEDNN_"),
    *("PYTHONHASHSEED", "PYTHONPATH", "PYTORCH_", "TRANSFORMERS_", "TRITON_", "USE_HUB_KERNELS"),
)


def can_fork(arguments):
    if arguments[:1] == ["-m"]:
        return arguments[1].split(".")[0] == "gainchain_kernel"
    if not arguments or os.path.basename(os.path.dirname(arguments[0])) not in ("oracles", "peers"):
        return False
    with open(arguments[0]) as script:
        source = script.read()
    return any(library in source for library in ("torch", "transformers", "tiny_models"))


def connect(folder):
    """Starts the server if this is its first client. Clients queue on its socket while it imports."""
    import socket
    import zlib

    variables = sorted(item for item in os.environ.items() if item[0].startswith(READ_ON_IMPORT))
    key = repr([sys.executable, variables, os.readlink("/proc/self/ns/mnt")])
    path = os.path.join(folder, f"fork-{zlib.crc32(key.encode()):x}")
    if not os.path.exists(path):
        import subprocess

        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path)
            listener.listen()
            server = os.path.join(os.path.dirname(__file__), "fork_server.py")
            # The kernel's malloc settings give speed for a lower peak of memory, which no fork is measured for.
            environment = {name: value for name, value in os.environ.items() if name != "GLIBC_TUNABLES"}
            with open(os.path.join(folder, "fork-servers.log"), "a") as log:
                streams = {"stdin": listener, "stdout": log, "stderr": log}
                subprocess.run([sys.executable, server], cwd=folder, env=environment, **streams)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(path)
    except ConnectionRefusedError:
        # The server was killed. The next client starts another.
        os.unlink(path)
        raise
    return connection


def run_in_fork(arguments, folder):
    """Returns only if no server took the request."""
    import ctypes
    import marshal
    import signal
    import socket

    umask = os.umask(0)
    os.umask(umask)
    try:
        connection = connect(folder)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(marshal.dumps((arguments, os.getcwd(), dict(os.environ), umask)))
        replies = connection.makefile()
        if not replies.readline():
            return
    except OSError:
        return
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    # torchrun ends its ranks with SIGTERM, which they inherit as ignored.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    status = int(replies.readline() or -signal.SIGKILL)
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)


def freeze_and_inject(freeze=gc.freeze):
    """Runs the code of `inKernel`, in tests/machine/stubs.ts. A kernel calls gc.freeze once it has imported torch."""
    freeze()
    exec(os.environ.get("GAINCHAIN_TEST_IN_KERNEL", ""), {})


if sys.platform == "linux" and os.environ.get("GAINCHAIN_TEST_FORK"):
    command_line = [argument for argument in getattr(sys, "orig_argv", [])[1:] if argument != "-u"]
    if can_fork(command_line):
        run_in_fork(command_line, os.environ["GAINCHAIN_TEST_FOLDER"])
gc.freeze = freeze_and_inject
