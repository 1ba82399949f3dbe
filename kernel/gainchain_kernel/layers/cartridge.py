"""What a checkpoint holds besides weights: a cartridge, which is a trained KV prefix, and carried fast weights."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..ops.kv_pages import KeysAndValues
from ..weights.tensor_file import Entry, write_tensors

KINDS = ("keys", "values")
# In a subfolder, so that no other loader takes them for shards of the model.
CARTRIDGE_FILE = "state/cartridge.safetensors"
FAST_WEIGHTS_FILE = "state/fast-weights.safetensors"


class Cartridge:
    """Keys and values in every layer, which each document attends to as if they came before it."""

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
    def load(path: Path, device: torch.device) -> "Cartridge":
        stored = load_file(path)
        layers = {int(name.split(".")[1]) for name in stored}
        return Cartridge({layer: (stored[f"keys.{layer}"], stored[f"values.{layer}"]) for layer in layers}, device)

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


@dataclass
class CarriedState:
    cartridge: Cartridge | None = None
    fast_weights: dict[int, Tensor] = field(default_factory=dict)
    """What a document starts from, by TTT layer."""

    @staticmethod
    def load(folder: Path, device: torch.device) -> "CarriedState":
        cartridge_file = folder / CARTRIDGE_FILE
        fast_weights_file = folder / FAST_WEIGHTS_FILE
        stored = load_file(fast_weights_file) if fast_weights_file.exists() else {}
        fast_weights = {int(layer): matrix.to(device, copy=True) for layer, matrix in stored.items()}
        return CarriedState(Cartridge.load(cartridge_file, device) if cartridge_file.exists() else None, fast_weights)

    def save(self, folder: Path) -> None:
        if self.cartridge or self.fast_weights:
            (folder / CARTRIDGE_FILE).parent.mkdir()
        if self.cartridge:
            self.cartridge.save(folder / CARTRIDGE_FILE)
        if self.fast_weights:
            entries = [Entry.of(str(layer), matrix) for layer, matrix in self.fast_weights.items()]
            write_tensors(folder / FAST_WEIGHTS_FILE, entries)
