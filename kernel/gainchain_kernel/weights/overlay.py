"""A whole checkpoint's tensors, with what a chain has changed in them since, or as they come back out of 4 bits."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from .factors import Factors
from .shards import Shards


@dataclass(frozen=True)
class Whole:
    """Replaces a tensor. Two are equal if they were read from the same bytes, under whatever path."""

    stamp: Hashable
    path: Path = field(compare=False)
    read: Callable[[], Tensor] = field(compare=False)


@dataclass(frozen=True)
class Term:
    """A finished phase's adapter, which adds to a weight."""

    stamp: Hashable
    path: Path = field(compare=False)
    rank: int = field(compare=False)
    read: Callable[[], Factors] = field(compare=False)


Part = Whole | Term


def stamp_of(path: Path) -> Hashable:
    """Tells one file's bytes from another's without reading them, and is the same for its hard links."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def summed(start: Callable[[], Tensor], parts: Sequence[Part], device: torch.device | str) -> Tensor:
    """In float32, and always in this order, so that going on from a partial sum gives the same bits."""
    value = (parts[0].read if parts and isinstance(parts[0], Whole) else start)().to(device)
    for part in parts:
        if isinstance(part, Term):
            value = part.read().delta(device).add_(value)
    return value.float()


class Overlay:
    def __init__(self, base: Shards) -> None:
        self.base = base
        self.file_of = dict(base.file_of)
        self.parts: dict[str, list[Part]] = {}
        """Each tensor's changes, oldest first. Only the first can be `Whole`."""
        self.held: dict[str, int] = {}
        """How many of each weight's latest terms the model holds as adapters, unmerged."""
        self.dequantised: dict[str, Callable[[], Tensor]] = {}

    def add(self, name: str, part: Part) -> None:
        self.parts[name] = [part] if isinstance(part, Whole) else [*self.parts.get(name, []), part]

    def terms(self, name: str) -> list[Term]:
        return [part for part in self.parts.get(name, []) if isinstance(part, Term)]

    def folded(self, name: str) -> tuple[Part, ...]:
        """The parts that are merged into the model's tensor."""
        parts = self.parts.get(name, [])
        return tuple(parts[: len(parts) - self.held.get(name, 0)])

    def read(self, name: str, device: torch.device | str = "cpu") -> Tensor:
        if name in self.dequantised:
            return self.dequantised[name]().to(device)
        if name not in self.parts:
            return self.base.read(name).to(device)
        return summed(lambda: self.base.read(name), self.parts[name], device)
