"""Writes a trained model's weights in its parent's layout, one shard in memory at a time."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from .hardware import DTYPES
from .model import Model
from .requests import Progress
from .sharding import whole
from .shards import INDEX_FILE

STORED_NAMES = {"float32": "F32", "bfloat16": "BF16", "float16": "F16"}
METADATA = {"format": "pt"}


def layout(model: Model, parameters: dict[str, Tensor]) -> dict[str, str]:
    """Each tensor's file: the parent's, less removed TTT modules, with new ones beside their down projection."""
    files = {name: file for name, file in model.shards.file_of.items() if ".ttt_" not in name or name in parameters}
    for name in parameters:
        if ".ttt_" in name and name not in files:
            files[name] = files[f"{name.split('.ttt_')[0]}.down_proj.weight"]
    return files


@torch.no_grad()
def export_weights(model: Model, folder: Path | None, dtype: str, progress: Progress) -> dict[str, Any] | None:
    """Shards that would equal the parent's are not written but named, for the caller to link or copy.

    A rank with no folder only gives its rows of each tensor, in the same order.
    """
    # With duplicates, so that a tied head that the parent stores follows the embedding.
    parameters: dict[str, Tensor] = dict(model.network.named_parameters(remove_duplicate=False))
    adapters = {f"{name}.weight": adapter for name, adapter in model.adapters()}
    trained = {name for name, tensor in parameters.items() if tensor.requires_grad or name not in model.shards.file_of}
    files = layout(model, parameters)
    if folder is None:
        for name in sorted(files, key=lambda name: (files[name], name)):
            if name in trained:
                whole(parameters[name])
            if name in adapters:
                adapters[name].delta()
        return None
    unchanged, total_size = [], 0
    intended = kept = 0.0

    for file in sorted(set(files.values())):
        names = sorted(name for name in files if files[name] == file)
        same_names = names == sorted(name for name, home in model.shards.file_of.items() if home == file)
        shard = {}
        for name in names:
            if name not in trained and name not in adapters:
                shard[name] = model.shards.read(name).to(DTYPES[dtype])
                continue
            exact = whole(parameters[name]).float().cpu() if name in trained else model.shards.read(name).float()
            if name in adapters:
                exact = exact + adapters[name].delta().cpu()
            shard[name] = exact.to(DTYPES[dtype], copy=True)
            if not shard[name].isfinite().all():
                raise ValueError(f"{name} is not finite in {dtype}")
            if name in model.shards.file_of:
                parent = model.shards.read(name).float()
                update = exact - parent
                intended += update.square().sum().item()
                kept += (update * (shard[name].float() - parent)).sum().item()
            progress(0)
        total_size += sum(tensor.nbytes for tensor in shard.values())
        if same_names and all(
            name not in trained and name not in adapters and model.shards.dtype_of[name] == STORED_NAMES[dtype]
            for name in names
        ):
            unchanged.append(file)
        else:
            save_file(shard, folder / file, METADATA)

    if model.shards.is_sharded:
        index = {"metadata": {"total_size": total_size}, "weight_map": files}
        (folder / INDEX_FILE).write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")
    return {"unchangedShards": unchanged, "updateKept": kept / intended if intended else None}


def export_adapter(model: Model, path: Path | None) -> None:
    """Under the names that PEFT gives an adapter's tensors."""
    tensors = {
        f"base_model.model.{name}.{half}.weight": whole(getattr(adapter, half))
        for name, adapter in model.adapters()
        for half in ("lora_A", "lora_B")
    }
    if path:
        save_file(tensors, path, METADATA)
