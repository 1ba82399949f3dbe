"""The ranks of one kernel. Messages go over gloo, so that an idle rank waits outside NCCL and its time limit."""

import fcntl
import io
import os
import socket
import struct
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.rendezvous import rendezvous

from ..protocol import wire

# The controller watches for hangs, and a dead rank breaks its connections at once.
TIMEOUT = timedelta(days=30)
SIOCGIFADDR = 0x8915
# Linux's struct ifreq: a name, then a sockaddr_in, of which only the address is wanted.
IFREQ = struct.Struct("16s4x4s16x")


class Group:
    def __init__(self, rank: int = 0, size: int = 1, store: Any = None) -> None:
        self.rank = rank
        self.size = size
        self.store = store
        self.local_rank = int(os.environ["LOCAL_RANK"]) if size > 1 else 0
        self.tensors: Any = None
        """The process group that carries tensors."""

    @staticmethod
    def join() -> "Group":
        store, rank, size = next(rendezvous("env://"))
        if size > int(os.environ["LOCAL_WORLD_SIZE"]):
            choose_interface(store, is_first_node=os.environ["GROUP_RANK"] == "0")
        dist.init_process_group("gloo", timeout=TIMEOUT, world_size=size, rank=rank, store=store)
        store.add("cancelled", 0)
        return Group(rank, size, store)

    def use_device(self, device: torch.device) -> None:
        if self.size > 1:
            self.tensors = dist.new_group(backend="nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)

    def all_gather(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        """Every rank's message, in the ranks' order."""
        if self.size == 1:
            return [message]
        frame = torch.frombuffer(bytearray(wire.encode(message)), dtype=torch.uint8)
        lengths = torch.zeros(self.size, dtype=torch.long)
        lengths[self.rank] = len(frame)
        dist.all_reduce(lengths)
        frames = [frame if rank == self.rank else frame.new_empty(n) for rank, n in enumerate(lengths.tolist())]
        for rank, rank_frame in enumerate(frames):
            dist.broadcast(rank_frame, rank)
        return [wire.read(io.BytesIO(rank_frame.numpy().tobytes())) for rank_frame in frames]

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """In place. Gradients are summed and never averaged, since the controller has weighted every token."""
        if self.size > 1:
            dist.all_reduce(tensor, group=self.tensors)
        return tensor

    def cancel(self, call: int) -> None:
        if self.store:
            self.store.set("cancelled", str(call))

    def cancelled_call(self) -> int:
        return int(self.store.get("cancelled"))


def address_towards(host: str) -> str:
    """This node's IPv4 address on the route to the host, or nothing if there is no such route."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe, suppress(OSError):
        # This only looks up the route, and sends nothing.
        probe.connect((host, int(os.environ["MASTER_PORT"])))
        return str(probe.getsockname()[0])
    return ""


def interface_of(address: str) -> str | None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            # The ioctl fails for an interface that has no address.
            with suppress(OSError):
                _, packed_address = IFREQ.unpack(fcntl.ioctl(probe, SIOCGIFADDR, IFREQ.pack(name.encode(), b"")))
                if socket.inet_ntoa(packed_address) == address:
                    return name
    return None


def choose_interface(store: Any, *, is_first_node: bool) -> None:
    """By default gloo listens where the node's name resolves, which on Debian and Ubuntu is 127.0.1.1.

    So the other nodes listen on their route to the first, and the first on its route back to one of them.
    """
    if is_first_node:
        other = store.get("other-node").decode()
        address = other and address_towards(other)
    else:
        address = address_towards(os.environ["MASTER_ADDR"])
        store.set("other-node", address)
    if name := interface_of(address):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
