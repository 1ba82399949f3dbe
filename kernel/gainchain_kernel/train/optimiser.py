"""AdamW over this rank's part of a phase's tensors, and the EMA teacher that follows it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..distributed.group import Group
from ..distributed.sharding import is_sharded, local
from ..layers.packing import micro_batches
from ..ops.copies import HostCopy
from ..protocol import heartbeat

BUCKET_VALUES = 2**25


class Teacher:
    """An EMA of the student's adapters. Each rank averages its shard, so this needs no collective."""

    def __init__(self, trained: dict[str, nn.Parameter], rate: float) -> None:
        self.rate = rate
        self.student = {name: tensor for name, tensor in trained.items() if ".lora_" in name}
        self.averages = {name: local(tensor).clone() for name, tensor in self.student.items()}
        # Set aside now, since the student must get its place back even when memory has just run out.
        self.spare = torch.empty_like(max(self.averages.values(), key=Tensor.numel)).flatten()

    def follow(self) -> None:
        for name, average in self.averages.items():
            average.lerp_(local(self.student[name]), self.rate)

    def _swap(self) -> None:
        for name, average in self.averages.items():
            student = local(self.student[name])
            spare = self.spare[: student.numel()].view_as(student).copy_(student)
            student.copy_(average)
            average.copy_(spare)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Swaps values and not tensors, since FSDP gathers the tensors that it was given."""
        self._swap()
        try:
            yield
        finally:
            self._swap()


def is_ttt_module(name: str) -> bool:
    return ".ttt_" in name


def gradient_of(part: Tensor) -> Tensor:
    assert part.grad is not None
    return part.grad


class Optimiser:
    def __init__(self, tensors: dict[str, nn.Parameter], group: Group, teacher_rate: float | None = None) -> None:
        self.tensors = tensors
        self.group = group
        self.teacher = Teacher(tensors, teacher_rate) if teacher_rate else None
        self.parts = {name: local(tensor) for name, tensor in tensors.items()}
        self.ttt_modules = [name for name in tensors if is_ttt_module(name)]
        groups: dict[tuple[str, bool], list[Tensor]] = {}
        for name, part in self.parts.items():
            # Each TTT module is a group, since each may be held to a different rate.
            groups.setdefault((name if is_ttt_module(name) else "default", part.dim() > 1), []).append(part)
        self.adam = torch.optim.AdamW(
            [{"params": members, "name": name, "decays": decays} for (name, decays), members in groups.items()],
            fused=True,
        )

    def discard_gradients(self) -> None:
        for tensor in (*self.tensors.values(), *self.parts.values()):
            tensor.grad = None

    def _reduce_gradients(self) -> None:
        """Gives each part the sum of all ranks' gradients."""
        replicated: list[Tensor] = []
        for name, tensor in self.tensors.items():
            part = self.parts[name]
            # FSDP may move a shard on its first pass.
            part.data = local(tensor)
            # A rank with no rows has no gradients.
            part.grad = torch.zeros_like(part) if tensor.grad is None else local(tensor.grad)
            if not is_sharded(tensor):
                replicated.append(part.grad)
        # Small tensors go together, since each all-reduce has a fixed cost.
        for indices in micro_batches(list(map(torch.numel, replicated)), BUCKET_VALUES) if self.group.size > 1 else ():
            bucket = replicated[indices.start : indices.stop]
            heartbeat.advance()
            if len(bucket) == 1:
                self.group.all_reduce(bucket[0])
                continue
            summed = self.group.all_reduce(torch.cat([gradient.flatten() for gradient in bucket]))
            for gradient, total in zip(bucket, summed.split(list(map(torch.numel, bucket))), strict=True):
                gradient.copy_(total.view_as(gradient))

    def _gradient_norm(self, names: list[str]) -> Tensor:
        sharded: list[Tensor] = []
        replicated: list[Tensor] = []
        for name in names:
            (sharded if is_sharded(self.tensors[name]) else replicated).append(gradient_of(self.parts[name]))
        norm = nn.utils.get_total_norm(replicated)
        if not sharded:
            return norm
        return (norm.square() + self.group.all_reduce(nn.utils.get_total_norm(sharded).square())).sqrt()

    def _sensitivity(self, name: str) -> Tensor:
        """Σ √v̂, with Adam's second moment v̂ as of this step: the change in the loss for each unit of the rate."""
        part = self.parts[name]
        beta = self.adam.defaults["betas"][1]
        squares = gradient_of(part).square()
        if state := self.adam.state.get(part):
            correction = -torch.expm1((state["step"] + 1) * math.log(beta))
            squares.lerp_(state["exp_avg_sq"], beta).div_(correction)
        total = squares.sqrt_().sum()
        return self.group.all_reduce(total) if is_sharded(self.tensors[name]) else total

    def _ttt_rate(self, name: str, rate: float, step_limit: float | None) -> float | Tensor:
        if step_limit is None:
            return rate
        return (step_limit / len(self.ttt_modules) / self._sensitivity(name)).clamp(max=rate)

    def step(
        self, rates: dict[str, float], weight_decay: float, clip: float | None, ttt_step_limit: float | None = None
    ) -> HostCopy:
        """Gives the gradient's norm before clipping, and changes nothing if that isn't finite.

        The device decides that, so the whole step is launched while the backward pass still runs.
        """
        self._reduce_gradients()
        limited = [] if ttt_step_limit is None else self.ttt_modules
        clipped = [name for name in self.parts if name not in limited]
        total = self._gradient_norm(clipped)
        if limited:
            limited_norm = self._gradient_norm(limited)
            total = torch.where(limited_norm.isfinite(), total, limited_norm)
        norm = HostCopy.of(total)
        if clip is not None:
            nn.utils.clip_grads_with_norm_([self.parts[name] for name in clipped], clip, total)
        for group in self.adam.param_groups:
            if is_ttt_module(group["name"]):
                group["lr"] = self._ttt_rate(group["name"], rates.get("ttt", rates["default"]), ttt_step_limit)
            else:
                group["lr"] = rates["default"]
            group["weight_decay"] = weight_decay if group["decays"] else 0
        # As torch's gradient scaler tells a fused optimiser to skip a step.
        vars(self.adam)["found_inf"] = total.isfinite().logical_not().float()
        self.adam.step()
        if self.teacher and norm.read().isfinite():
            self.teacher.follow()
        self.discard_gradients()
        return norm
