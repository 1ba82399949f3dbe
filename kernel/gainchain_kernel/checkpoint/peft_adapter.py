"""Reads and writes PEFT's adapter_model.safetensors: adapters, and whole tensors that replace the base's."""

import json
import math
import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from ..distributed.hardware import DTYPES
from ..distributed.sharding import whole
from ..models.inherited_adapters import adapters_of_phase, exact_factors
from ..models.model import Model
from ..ops.rounding import round_unbiased
from ..protocol import heartbeat
from ..protocol.messages import BadCheckpointError, Progress
from ..weights.factors import Factors
from ..weights.tensor_file import Entry, write_tensors
from .export import UpdateKept, check_finite

WEIGHTS_FILE = "adapter_model.safetensors"
CONFIG_FILE = "adapter_config.json"
PREFIX = "base_model.model."
HALVES = ("lora_A", "lora_B")
HALF = re.compile(r"(.+)\.lora_[AB]\.weight")


def key_of_whole(name: str, adapted: Collection[str]) -> str:
    """PEFT wraps a module that has an adapter, and loads this key into what it wrapped."""
    module, _, parameter = name.rpartition(".")
    return f"{PREFIX}{module}.base_layer.{parameter}" if module in adapted else PREFIX + name


class AdapterFile:
    def __init__(self, folder: Path) -> None:
        self.path = folder / WEIGHTS_FILE
        self.config: dict[str, Any] = json.loads((folder / CONFIG_FILE).read_bytes())
        with safe_open(self.path, "pt") as file:
            self.keys = {key.removeprefix(PREFIX).replace(".base_layer.", "."): key for key in file.keys()}  # noqa: SIM118
        halves = {name: HALF.fullmatch(name) for name in self.keys}
        self.modules = sorted({half[1] for half in halves.values() if half})
        self.whole_names = [name for name, half in halves.items() if not half]

    def read(self, name: str) -> Tensor:
        if name not in self.keys:
            raise BadCheckpointError(f"{self.path} has no tensor {name}")
        with safe_open(self.path, "pt") as file:
            tensor: Tensor = file.get_tensor(self.keys[name])
        heartbeat.advance()
        return tensor

    def _setting(self, module: str, patterns: str, usual: str) -> Any:
        """The value of the first pattern that matches the end of the module's path, as in PEFT."""
        for pattern, value in (self.config.get(patterns) or {}).items():
            if re.match(rf"(.*\.)?({pattern})$", module):
                return value
        return self.config.get(usual, 8)

    def factors(self, module: str, inputs: int, outputs: int) -> Factors:
        down, up = (self.read(f"{module}.{half}.weight").float() for half in HALVES)
        rank = self._setting(module, "rank_pattern", "r")
        alpha = self._setting(module, "alpha_pattern", "lora_alpha")
        if down.shape != (rank, inputs) or up.shape != (outputs, rank):
            raise BadCheckpointError(
                f"the adapter of {module} in {self.path} doesn't have the shape that its base and its rank of {rank} "
                f"call for. Check r and base_model_name_or_path in its {CONFIG_FILE}"
            )
        return Factors(down, up, alpha / (math.sqrt(rank) if self.config.get("use_rslora") else rank))


@torch.no_grad()
def export_adapter(model: Model, folder: Path | None, dtype: str, progress: Progress) -> dict[str, Any] | None:
    """Writes float32, though values must fit in `dtype`. A rank with no folder only gives its rows of each tensor."""
    entries = []
    modules = {}
    update = UpdateKept()
    for name, adapter in adapters_of_phase(model):
        factors = exact_factors(model, name, adapter)
        entries += [Entry.of(f"{PREFIX}{name}.{half}.weight", getattr(factors, half)) for half in HALVES]
        alpha = factors.scale * factors.rank
        transposed = model.is_stored_transposed(f"{name}.weight")
        modules[name] = {"rank": factors.rank, "alpha": float(f"{alpha:.14g}"), "transposed": transposed}

    def value_of(name: str, tensor: Tensor) -> Tensor:
        is_stored = name in model.shards.file_of
        exact = (whole(tensor) if tensor.requires_grad or not is_stored else model.shards.read(name)).float()
        check_finite(name, exact, DTYPES[dtype])
        if is_stored:
            before = model.shards.read(name).to(exact)
            update.add(exact, before, *(round_unbiased(value, model.hardware.dtype) for value in (exact, before)))
        progress(0)
        return exact.T if model.is_stored_transposed(name) else exact

    for name, tensor in model.network.named_parameters():
        is_new = ".ttt_" in name and name not in model.shards.file_of
        if ".lora_" not in name and (tensor.requires_grad or is_new or name in model.changed):
            shape = tensor.shape[::-1] if model.is_stored_transposed(name) else tensor.shape
            entries.append(Entry(key_of_whole(name, modules), "F32", shape, partial(value_of, name, tensor)))
    write_tensors(folder and folder / WEIGHTS_FILE, entries)
    return {"modules": modules, "updateKept": update.share()} if folder else None
