"""Copies between host and device that don't wait for the device's other work."""

import torch
from torch import Tensor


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
