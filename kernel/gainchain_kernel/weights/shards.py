"""Reads single tensors, as stored, from a checkpoint's safetensors files."""

import json
from collections.abc import Callable, Collection
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from ..protocol import heartbeat
from ..protocol.messages import BadCheckpointError

SINGLE_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"


class Shards:
    """Here tensors are stored under the model's names. For other layouts there is `RenamedShards`."""

    transposed: Collection[str] = ()
    """The weights that the model holds transposed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stored = self
        self.is_sharded = not (folder / SINGLE_FILE).exists()
        files = [SINGLE_FILE]
        if self.is_sharded:
            files = sorted(set(json.loads((folder / INDEX_FILE).read_text())["weight_map"].values()))
        self.file_of: dict[str, str] = {}
        self.dtype_of: dict[str, str] = {}
        self.shape_of: dict[str, list[int]] = {}
        for file in files:
            with safe_open(folder / file, "pt") as shard:
                for name in shard.keys():  # noqa: SIM118 (not a dict)
                    self.file_of[name] = file
                    self.dtype_of[name] = shard.get_slice(name).get_dtype()
                    self.shape_of[name] = shard.get_slice(name).get_shape()

    def read(self, name: str) -> Tensor:
        if name not in self.file_of:
            raise BadCheckpointError(f"{self.folder} has no tensor {name}, which its config.json calls for")
        with safe_open(self.folder / self.file_of[name], "pt") as shard:
            tensor: Tensor = shard.get_tensor(name)
        heartbeat.advance()
        return tensor

    def made_from(self, stored_name: str) -> list[str]:
        """The model's tensors that a stored one goes into."""
        return [stored_name]

    def is_converted(self, stored_name: str) -> bool:
        """Whether loading fuses, splits or reorders the tensor."""
        return False

    def as_stored(self, stored_name: str, value_of: Callable[[str], Tensor]) -> dict[str, Tensor]:
        """Makes that stored tensor, and any that are converted with it, from the model's tensors."""
        return {stored_name: value_of(stored_name)}

    def keeps_its_type(self, stored_name: str) -> bool:
        """Whether the tensor is exported in its stored type, whatever the checkpoint's type is to be."""
        return False
