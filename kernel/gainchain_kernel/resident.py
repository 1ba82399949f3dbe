"""A base's tensors stay on the device from one load to the next, and only those that differ are made again."""

import copy
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from torch import Tensor

from .hardware import Hardware
from .overlay import Part, stamp_of
from .shards import Shards


def parts_in(tensor: Tensor) -> tuple[Part, ...] | None:
    """The changes to the base that a tensor has. None once it has been trained."""
    parts: tuple[Part, ...] | None = vars(tensor).get("parts", ())
    return parts


def note_parts(tensor: Tensor, parts: tuple[Part, ...] | None) -> None:
    vars(tensor)["parts"] = parts


def with_new_modules(network: Any) -> Any:
    """It shares the parameters, but not what a phase does to modules: adapters, TTT modules and hooks."""
    return copy.deepcopy(network, {id(tensor): tensor for tensor in network.parameters()})


def identity_of(shards: Shards, hardware: Hardware) -> Hashable:
    files: list[Path] = [shards.folder / name for name in sorted({"config.json", *shards.file_of.values()})]
    return hardware.device, hardware.dtype, *map(stamp_of, files)


class Resident:
    def __init__(self, network: Any, identity: Hashable) -> None:
        self.untouched, self.identity = with_new_modules(network), identity

    def network(self) -> Any:
        """As transformers loaded it, except that its tensors are where the last model left them."""
        self.untouched.zero_grad()
        return with_new_modules(self.untouched)
