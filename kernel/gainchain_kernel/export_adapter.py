"""Writes adapters under PEFT's names, with the whole tensors that differ from the base's."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .adapter_file import WEIGHTS_FILE, key_of_half, key_of_whole
from .continued import adapters_of_phase, exact_factors
from .export import UpdateKept, check_finite
from .hardware import DTYPES
from .model import Model
from .requests import Progress
from .rounding import round_unbiased
from .sharding import whole
from .tensor_file import Entry, write_tensors


@torch.no_grad()
def export_adapter(model: Model, folder: Path | None, dtype: str, progress: Progress) -> dict[str, Any] | None:
    """All in float32, though it must fit in `dtype`. A rank with no folder only gives its rows of each tensor."""
    entries, modules, update = [], {}, UpdateKept()
    for name, adapter in adapters_of_phase(model):
        factors = exact_factors(model, name, adapter)
        entries += [Entry.of(key_of_half(name, half), getattr(factors, half)) for half in ("lora_A", "lora_B")]
        alpha, transposed = factors.scale * factors.rank, model.is_stored_transposed(f"{name}.weight")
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
