"""Many learners over one model. Each has a copy of the trained tensors, which is swapped in by pointer."""

from dataclasses import dataclass, field
from itertools import count

from torch import Tensor

from .optimiser import Optimiser
from .ridge import Ridge, Sums


@dataclass
class Slot:
    values: list[Tensor]
    gradients: list[Tensor | None]
    optimiser: Optimiser | None = None
    serial: int = field(default_factory=count().__next__)
    sums: dict[int, Sums] = field(default_factory=dict)
    pending: dict[int, Sums] = field(default_factory=dict)


class Slots:
    """The slot None has the values that the phase began with, and is never trained."""

    def __init__(self, first: Optimiser, ridge: Ridge | None) -> None:
        self.first = first
        self.ridge = ridge
        self.tensors = list(first.tensors.values())
        self.name: str | None = None
        self.by_name: dict[str | None, Slot] = {
            None: Slot([tensor.data for tensor in self.tensors], [None] * len(self.tensors), first)
        }

    def use(self, name: str | None) -> Optimiser:
        leaving = self.by_name[self.name]
        leaving.gradients = [tensor.grad for tensor in self.tensors]
        if name not in self.by_name:
            self.by_name[name] = Slot(
                [value.clone() for value in self.by_name[None].values], [None] * len(self.tensors)
            )
        self.name = name
        slot = self.by_name[name]
        for tensor, value, gradient in zip(self.tensors, slot.values, slot.gradients, strict=True):
            tensor.data = value
            tensor.grad = gradient
        if self.ridge:
            leaving.sums = self.ridge.sums
            leaving.pending = self.ridge.pending
            self.ridge.sums = slot.sums
            self.ridge.pending = slot.pending
        rate = self.first.teacher.rate if self.first.teacher else None
        slot.optimiser = slot.optimiser or Optimiser(self.first.tensors, self.first.group, rate)
        return slot.optimiser
