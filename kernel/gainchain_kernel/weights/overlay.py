"""A whole checkpoint's tensors, with what a chain has changed in them since, or as they come back out of 4 bits."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .factors import Factors
from .shards import Shards


@dataclass(frozen=True)
class Whole:
    """Takes a tensor's place. It is equal to another that was read from the same bytes, under whatever path."""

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


class Overlay(Shards):
    def __init__(self, under: Shards) -> None:
        self.under = under
        self.file_of = dict(under.file_of)
        self.parts: dict[str, list[Part]] = {}
        """By tensor, oldest first. Only the first can be whole."""
        self.held: dict[str, int] = {}
        """By weight, how many of its latest terms the model holds beside it, and not in it."""
        self.dequantised: dict[str, Callable[[], Tensor]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.under, name)

    def add(self, name: str, part: Part) -> None:
        self.parts[name] = [part] if isinstance(part, Whole) else [*self.parts.get(name, []), part]

    def terms(self, name: str) -> list[Term]:
        return [part for part in self.parts.get(name, []) if isinstance(part, Term)]

    def folded(self, name: str) -> tuple[Part, ...]:
        """The parts that are in the model's own tensor."""
        parts = self.parts.get(name, [])
        return tuple(parts[: len(parts) - self.held.get(name, 0)])

    def read(self, name: str, device: torch.device | str = "cpu") -> Tensor:
        if name in self.dequantised:
            return self.dequantised[name]().to(device)
        if name not in self.parts:
            return self.under.read(name).to(device)
        return summed(lambda: self.under.read(name), self.parts[name], device)
