"""What a checkpoint holds besides weights, in a subfolder that no other loader takes for shards of the model."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from .prefix import Prefix
from .tensor_file import Entry, write_tensors

CARTRIDGE_FILE = "state/cartridge.safetensors"
FAST_WEIGHTS_FILE = "state/fast-weights.safetensors"


@dataclass
class KeptState:
    prefix: Prefix | None = None
    carried: dict[int, Tensor] = field(default_factory=dict)
    """By TTT layer, the fast weights that a document starts from."""

    @staticmethod
    def load(folder: Path, device: torch.device) -> "KeptState":
        cartridge, fast = folder / CARTRIDGE_FILE, folder / FAST_WEIGHTS_FILE
        stored = load_file(fast) if fast.exists() else {}
        carried = {int(layer): matrix.to(device, copy=True) for layer, matrix in stored.items()}
        return KeptState(Prefix.load(cartridge, device) if cartridge.exists() else None, carried)

    def save(self, folder: Path) -> None:
        if self.prefix or self.carried:
            (folder / CARTRIDGE_FILE).parent.mkdir()
        if self.prefix:
            self.prefix.save(folder / CARTRIDGE_FILE)
        if self.carried:
            entries = [Entry.of(str(layer), matrix) for layer, matrix in self.carried.items()]
            write_tensors(folder / FAST_WEIGHTS_FILE, entries)
