"""The kernel on machines that this one isn't: with a GPU that fails, or with several nodes."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from gainchain_kernel.distributed.group import Group
from gainchain_kernel.engine import Engine
from gainchain_kernel.protocol.messages import BadCheckpointError
from gainchain_kernel.rpc.server import kind_of


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (torch.AcceleratorError("CUDA error: out of memory\nCUDA kernel errors might be reported"), "out-of-memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "out-of-memory"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), "out-of-memory"),
        (RuntimeError("Triton Error [CUDA]: out of memory"), "out-of-memory"),
        (
            RuntimeError("NCCL error: unhandled cuda error\nLast error:\nCuda failure 2 'out of memory'"),
            "out-of-memory",
        ),
        (RuntimeError("Last error:\nFailed to CUDA calloc async 608 bytes"), "out-of-memory"),
        (RuntimeError("std::bad_alloc"), "out-of-memory"),
        (torch.AcceleratorError("CUDA error: an illegal memory access was encountered"), "crash"),
        (BadCheckpointError("runs/out of memory has no tensor lm_head.weight"), "bad-checkpoint"),
    ],
)
def test_memory_that_runs_out_outside_the_allocator_is_known(error, kind):
    assert kind_of(error) == kind


@pytest.fixture
def gpu(monkeypatch):
    """torch.cuda as it is with one GPU of 80 GB, of which 30 are free. Returns what stands for its first kernel."""
    answers = {
        "is_available": True,
        "device_count": 1,
        "set_device": None,
        "is_bf16_supported": True,
        "get_device_properties": Mock(total_memory=80e9),
        "mem_get_info": (30e9, 80e9),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, Mock(return_value=answer))
    monkeypatch.setattr(torch, "ones", first_kernel := Mock())
    return first_kernel


def test_a_gpu_is_described_with_its_free_memory(gpu):
    info = Engine(Group()).configure("auto", "auto", "off")
    assert (info["device"], info["gpus"][0]["bytes"], info["freeBytes"], info["noGpu"]) == ("cuda", 80e9, 30e9, None)


@pytest.mark.parametrize("fault", ["no kernel image is available for execution on the device", "out of memory"])
def test_a_gpu_that_is_available_but_computes_nothing_is_found_at_once(gpu, fault):
    gpu.side_effect = torch.AcceleratorError(f"CUDA error: {fault}\nFor debugging consider passing")
    info = Engine(Group()).configure("auto", "auto", "off")
    assert (info["device"], info["gpus"], info["noGpu"]["isPresent"]) == ("cpu", [], True)
    assert info["noGpu"]["reason"].endswith(f"{fault}.")


def test_more_ranks_than_gpus_are_refused(gpu):
    group = Group()
    group.local_rank = 1
    with pytest.raises(RuntimeError, match="more than the 1 GPUs"):
        Engine(group).configure("auto", "auto", "off")


RANK = """
from gainchain_kernel.distributed.group import Group
import os
group = Group.join()
names = [rank["name"] for rank in group.all_gather({"name": os.environ.get("GLOO_SOCKET_IFNAME")})]
# In one write, since both ranks share the pipe.
os.write(1, f"{' '.join(names)} ".encode())
"""

# Two private networks joined by a cable. On both, the node's own name resolves to loopback.
TWO_NODES = """
set -e
hostname localhost
ip link set lo up
unshare -n sh -c '
  until ip link set second up 2>/dev/null; do sleep 0.05; done
  ip link set lo up; ip address add 10.9.0.2/24 dev second
  RANK=1 GROUP_RANK=1 MASTER_ADDR=10.9.0.1 exec "$0" -c "$1"' "$0" "$1" &
until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
ip link add other type veth peer name other-end; ip address add 10.8.0.1/24 dev other; ip link set other up
ip link add first type veth peer name second netns $!; ip address add 10.9.0.1/24 dev first; ip link set first up
RANK=0 GROUP_RANK=0 MASTER_ADDR=localhost "$0" -c "$1"
wait $!
"""
PRIVATE = ["unshare", "-rnup", "--mount-proc", "--kill-child"]
HAS_NETWORKS = subprocess.run(f"{' '.join(PRIVATE)} ip link add type veth", shell=True).returncode == 0


@pytest.mark.skipif(not HAS_NETWORKS, reason="needs ip and private network namespaces")
def test_nodes_whose_names_resolve_to_loopback_meet(monkeypatch):
    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    for name, value in {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "LOCAL_RANK": "0", "MASTER_PORT": "29500"}.items():
        monkeypatch.setenv(name, value)
    command = [*PRIVATE, "sh", "-c", TWO_NODES, sys.executable, RANK]
    nodes = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=150)
    assert nodes.stdout.split() == ["first", "second"] * 2, nodes.stderr
