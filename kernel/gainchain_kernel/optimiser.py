"""AdamW over this rank's part of a phase's tensors."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from . import pulse
from .group import Group
from .sharding import is_sharded, local
from .teacher import Teacher
from .transfers import HostCopy

BUCKET_VALUES = 2**25


def group_of(name: str) -> str:
    return "ttt" if ".ttt_" in name else "default"


def buckets(tensors: list[Tensor]) -> Iterator[list[Tensor]]:
    """Small tensors together, since each exchange between ranks has a cost of its own."""
    bucket: list[Tensor] = []
    for tensor in tensors:
        if bucket and sum(map(torch.numel, [*bucket, tensor])) > BUCKET_VALUES:
            yield bucket
            bucket = []
        bucket.append(tensor)
    if bucket:
        yield bucket


class Optimiser:
    def __init__(self, tensors: dict[str, nn.Parameter], group: Group, teacher_rate: float | None = None) -> None:
        self.tensors, self.group = tensors, group
        self.teacher = Teacher(tensors, teacher_rate) if teacher_rate else None
        self.parts = {name: local(tensor) for name, tensor in tensors.items()}
        groups: dict[tuple[str, bool], list[Tensor]] = {}
        for name, part in self.parts.items():
            groups.setdefault((group_of(name), part.dim() > 1), []).append(part)
        self.adam = torch.optim.AdamW(
            [{"params": members, "name": name, "decays": decays} for (name, decays), members in groups.items()],
            fused=True,
        )

    def discard_gradients(self) -> None:
        for tensor in (*self.tensors.values(), *self.parts.values()):
            tensor.grad = None

    def _gather_gradients(self) -> Tensor:
        """Gives each part the sum of all ranks' gradients, and returns the norm of them all."""
        sharded: list[Tensor] = []
        replicated: list[Tensor] = []
        for name, tensor in self.tensors.items():
            part = self.parts[name]
            # FSDP may move a shard on its first pass.
            part.data = local(tensor)
            # A rank with no rows has no gradients.
            part.grad = torch.zeros_like(part) if tensor.grad is None else local(tensor.grad)
            (sharded if is_sharded(tensor) else replicated).append(part.grad)
        for bucket in buckets(replicated) if self.group.size > 1 else ():
            pulse.advance()
            if len(bucket) == 1:
                self.group.add_up(bucket[0])
                continue
            summed = self.group.add_up(torch.cat([gradient.flatten() for gradient in bucket]))
            for gradient, own in zip(bucket, summed.split(list(map(torch.numel, bucket))), strict=True):
                gradient.copy_(own.view_as(gradient))
        norm = nn.utils.get_total_norm(replicated)
        if not sharded:
            return norm
        return (norm.square() + self.group.add_up(nn.utils.get_total_norm(sharded).square())).sqrt()

    def step(self, rates: dict[str, float], weight_decay: float, clip: float | None) -> HostCopy:
        """Gives the gradient's norm before clipping, and changes nothing if that isn't finite.

        The device decides that, so the whole step is launched while the backward pass still runs.
        """
        total = self._gather_gradients()
        norm = HostCopy.of(total)
        if clip is not None:
            nn.utils.clip_grads_with_norm_(self.parts.values(), clip, total)
        for group in self.adam.param_groups:
            group["lr"] = rates.get(group["name"], rates["default"])
            group["weight_decay"] = weight_decay if group["decays"] else 0
        # As torch's gradient scaler tells a fused optimiser to skip a step.
        vars(self.adam)["found_inf"] = total.isfinite().logical_not().float()
        self.adam.step()
        if self.teacher and norm.read().isfinite():
            self.teacher.follow()
        self.discard_gradients()
        return norm
