"""Imports the large libraries once, and runs each client's command line in a fork. The client is sitecustomize.py.

Standard input is the listening socket. None of gainchain's own code is imported before the fork.
"""

import contextlib
import faulthandler
import gc
import importlib
import importlib.util
import marshal
import mmap
import os
import runpy
import select
import signal
import socket
import sys
import threading
import time
import traceback
from pathlib import Path

LIBRARIES = [
    "torch",
    "torch.distributed.fsdp",
    "torch.distributed.run",
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
    "transformers.models.llama.modeling_llama",
    "transformers.models.qwen3.modeling_qwen3",
]
# Only the oracles' environment has PEFT.
ORACLE_LIBRARIES = ["peft", "transformers.models.auto.tokenization_auto"]

# Bounds the life of a server whose tests were killed before they could remove its socket.
IDLE_SECONDS = 600


def resident_file_bytes():
    return int(Path("/proc/self/status").read_text().split("RssFile:")[1].split()[0]) * 1024


def run(arguments, folder, environment, umask, descriptors):
    """Does what `python ARGUMENTS` would, in that folder and environment and with those standard streams."""
    for target, descriptor in enumerate(descriptors):
        os.dup2(descriptor, target)
        os.close(descriptor)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115
    faulthandler.enable()
    # Gloo's network thread spins on a lock, and on a busy machine would preempt the very thread that holds it.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    # Otherwise every fork would draw the same numbers, and code that forgot its seed would look reproducible.
    sys.modules["torch"].default_generator.seed()
    sys.modules["numpy"].random.seed()
    gc.enable()
    if arguments[0] == "-m":
        sys.path[0] = folder
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.abspath(arguments[0]))
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def exit_after(work, *arguments):
    """Skips the interpreter's teardown, which would copy every page that the fork shares."""
    status = 0
    try:
        work(*arguments)
    except SystemExit as request:
        if isinstance(request.code, str):
            print(request.code, file=sys.stderr)
        status = request.code if isinstance(request.code, int) else int(request.code is not None)
    except BaseException:
        traceback.print_exc()
        status = 1
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def supervise(client, ballast):
    """Tells the client how its fork ends, and kills the fork if the client ends first."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    descriptors = socket.recv_fds(client, 1, 3)[1]
    request = marshal.load(client.makefile("rb"))
    client.sendall(b"accepted\n")
    pid = os.fork()
    if pid == 0:
        client.close()
        # A fork's peak memory leaves out the libraries' pages that its parent has read. The kernel reports that peak,
        # and gainchain keeps it in the user's cache for later plans, so it is raised by as much.
        mmap.mmap(ballast, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ).close()
        exit_after(run, *request, descriptors)
    for descriptor in descriptors:
        os.close(descriptor)

    def kill_when_client_ends():
        with contextlib.suppress(OSError):
            client.recv(1)
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_client_ends, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(OSError):
        client.sendall(b"%d\n" % status)


def serve(listener):
    path = Path(listener.getsockname())
    # A test's fault is for its kernels alone, and this process may have inherited one.
    os.environ.pop("GAINCHAIN_TEST_IN_KERNEL", None)
    gc.disable()
    for name in LIBRARIES + (ORACLE_LIBRARIES if importlib.util.find_spec("peft") else []):
        importlib.import_module(name)
    gc.freeze()
    ballast = os.memfd_create("ballast")
    os.ftruncate(ballast, resident_file_bytes())
    # Has the system reap the supervisors.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    used_at = time.monotonic()
    while path.exists() and time.monotonic() - used_at < IDLE_SECONDS:
        if not select.select([listener], [], [], 1)[0]:
            continue
        used_at = time.monotonic()
        with listener.accept()[0] as client:
            if os.fork() == 0:
                listener.close()
                os.close(0)
                # Keeps the descriptors that are received from taking the number of a standard stream.
                os.open(os.devnull, os.O_RDONLY)
                exit_after(supervise, client, ballast)
    path.unlink(missing_ok=True)


if __name__ == "__main__" and os.fork() == 0:
    # It outlives the client that started it, and that client's process group.
    os.setsid()
    exit_after(serve, socket.socket(fileno=os.dup(0)))
