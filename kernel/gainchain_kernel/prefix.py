"""A cartridge: keys and values in every layer, which each document attends to as if they came before it."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from .tensor_file import Entry, write_tensors

KeysAndValues = dict[int, tuple[Tensor, Tensor]]
"""By layer, each of [positions, heads, width], with the keys already rotated."""

KINDS = ("keys", "values")


class Prefix:
    def __init__(self, start: KeysAndValues, device: torch.device) -> None:
        self.layers = sorted(start)
        self.start = {
            f"{kind}.{layer}": part.to(device, torch.float32).contiguous()
            for layer, pair in start.items()
            for kind, part in zip(KINDS, pair, strict=True)
        }
        self.positions = len(start[self.layers[0]][0])
        # The first position is the attention sink. Moving it makes training collapse, so it stays as it began.
        self.trained = {name: nn.Parameter(part[1:].clone(), requires_grad=False) for name, part in self.start.items()}

    @staticmethod
    def load(path: Path, device: torch.device) -> "Prefix":
        stored = load_file(path)
        layers = {int(name.split(".")[1]) for name in stored}
        return Prefix({layer: (stored[f"keys.{layer}"], stored[f"values.{layer}"]) for layer in layers}, device)

    def _whole(self, name: str) -> Tensor:
        return torch.cat((self.start[name][:1], self.trained[name]))

    def at(self, layer: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return self._whole(f"keys.{layer}").to(dtype), self._whole(f"values.{layer}").to(dtype)

    def changes(self) -> list[tuple[Tensor, Tensor]]:
        """What trains, each beside its starting value."""
        return [(now, self.start[name][1:]) for name, now in self.trained.items() if now.requires_grad]

    @torch.no_grad()
    def save(self, path: Path) -> None:
        write_tensors(path, [Entry.of(name, self._whole(name)) for name in self.start])
