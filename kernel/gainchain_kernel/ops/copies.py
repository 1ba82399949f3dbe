"""Copies that don't hold up the host: to and from the device, and of many small matrices in one launch."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .dispatch import kernels, triton_module


def pinned_for(values: Tensor, device: torch.device) -> Tensor:
    return values.pin_memory() if device.type == "cuda" and values.is_cpu else values


def to_device(values: Tensor, device: torch.device) -> Tensor:
    return pinned_for(values, device).to(device, non_blocking=True)


class HostCopy:
    """An asynchronous copy to the host. `read` waits only for earlier work. A CUDA graph refills it on every replay."""

    def __init__(self, like: Tensor) -> None:
        self.values = torch.empty(like.shape, dtype=like.dtype, device="cpu", pin_memory=like.is_cuda)
        self.is_filled: torch.cuda.Event | None = None

    @staticmethod
    def of(values: Tensor) -> "HostCopy":
        return HostCopy(values).fill(values)

    def fill(self, values: Tensor) -> "HostCopy":
        self.values.copy_(values, non_blocking=True)
        if values.is_cuda:
            self.is_filled = torch.cuda.Event(external=torch.cuda.is_current_stream_capturing())
            self.is_filled.record()
        return self

    def filled(self) -> list[Tensor]:
        return [self.read()]

    def read(self) -> Tensor:
        if self.is_filled:
            self.is_filled.synchronize()
        return self.values


class Copy(NamedTuple):
    source: Tensor
    destination: Tensor
    scale: float


def copy_all(copies: Sequence[Copy]) -> None:
    """Copies scaled matrices into slices of larger ones, which must all have one type."""
    for dtype in {copy.source.dtype for copy in copies}:
        copy_alike([copy for copy in copies if copy.source.dtype == dtype])


def copy_alike(copies: Sequence[Copy]) -> None:
    def by_kernel(some: Sequence[Copy]) -> list[Tensor]:
        triton_module("copies").copy_alike(some)
        return [copy.destination for copy in some]

    def scaled(copy: Copy) -> Tensor:
        return (copy.source.detach().float() * copy.scale).to(copy.destination.dtype)

    first = copies[:2]
    signature = first[0].source.dtype, first[0].destination.dtype
    if kernels.passes("copy_alike", signature, lambda: by_kernel(first), lambda: list(map(scaled, first))):
        by_kernel(copies)
        return
    for copy in copies:
        copy.destination.copy_(scaled(copy))
