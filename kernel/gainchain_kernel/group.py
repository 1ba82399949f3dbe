"""The ranks of one kernel. Messages go over gloo, so that an idle rank waits outside NCCL and its time limit."""

import io
import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.rendezvous import rendezvous

from . import wire
from .interface import choose_interface

# The controller watches for hangs, and a dead rank breaks its connections at once.
PATIENCE = timedelta(days=30)


class Group:
    def __init__(self, rank: int = 0, size: int = 1, store: Any = None) -> None:
        self.rank, self.size, self.store = rank, size, store
        self.local_rank = int(os.environ["LOCAL_RANK"]) if size > 1 else 0
        self.tensors: Any = None
        """The process group that carries tensors."""

    @staticmethod
    def join() -> "Group":
        store, rank, size = next(rendezvous("env://"))
        if size > int(os.environ["LOCAL_WORLD_SIZE"]):
            choose_interface(store, is_first_node=os.environ["GROUP_RANK"] == "0")
        dist.init_process_group("gloo", timeout=PATIENCE, world_size=size, rank=rank, store=store)
        store.add("cancelled", 0)
        return Group(rank, size, store)

    def use_device(self, device: torch.device) -> None:
        if self.size > 1:
            self.tensors = dist.new_group(backend="nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)

    def exchange(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        """Every rank's message, in the ranks' order."""
        if self.size == 1:
            return [message]
        frame = torch.frombuffer(bytearray(wire.encode(message)), dtype=torch.uint8)
        lengths = torch.zeros(self.size, dtype=torch.long)
        lengths[self.rank] = len(frame)
        dist.all_reduce(lengths)
        frames = [frame if rank == self.rank else frame.new_empty(n) for rank, n in enumerate(lengths.tolist())]
        for rank, own in enumerate(frames):
            dist.broadcast(own, rank)
        return [wire.read(io.BytesIO(own.numpy().tobytes())) for own in frames]

    def add_up(self, tensor: Tensor) -> Tensor:
        """In place. Gradients are summed and never averaged, since the controller has weighted every token."""
        if self.size > 1:
            dist.all_reduce(tensor, group=self.tensors)
        return tensor

    def cancel(self, call: int) -> None:
        if self.store:
            self.store.set("cancelled", str(call))

    def cancelled_call(self) -> int:
        return int(self.store.get("cancelled"))
