"""Reads single tensors, as stored, from a checkpoint's safetensors files."""

import json
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from . import pulse
from .errors import BadCheckpointError

SINGLE_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"


class Shards:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_sharded = not (folder / SINGLE_FILE).exists()
        files = [SINGLE_FILE]
        if self.is_sharded:
            files = sorted(set(json.loads((folder / INDEX_FILE).read_text())["weight_map"].values()))
        self.file_of: dict[str, str] = {}
        self.dtype_of: dict[str, str] = {}
        for file in files:
            with safe_open(folder / file, "pt") as shard:
                for name in shard.keys():  # noqa: SIM118 (not a dict)
                    self.file_of[name] = file
                    self.dtype_of[name] = shard.get_slice(name).get_dtype()

    def read(self, name: str) -> Tensor:
        if name not in self.file_of:
            raise BadCheckpointError(f"{self.folder} has no tensor {name}, which its config.json calls for")
        with safe_open(self.folder / self.file_of[name], "pt") as shard:
            tensor: Tensor = shard.get_tensor(name)
        pulse.advance()
        return tensor
