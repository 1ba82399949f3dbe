"""A chain's exact state: a base, and one file of float32 changes for each phase that still counts.

A file has whole tensors, which replace all that came before them, and then adapters, which add to it. Files are never
rewritten, so a phase writes only what it trained, and links the rest from its parent.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from ..distributed.sharding import whole
from ..models.inherited_adapters import adapters_of_phase, exact_factors
from ..models.model import Model
from ..ops.rounding import round_unbiased
from ..protocol.messages import Progress
from ..weights.factors import Factors
from ..weights.overlay import Overlay, Term, Whole, stamp_of
from ..weights.tensor_file import Entry, write_tensors
from .export import UpdateKept, check_finite

INDEX_FILE = "changes.json"


def read_factors(file: Any, module: str, scale: float) -> Factors:
    return Factors(file.get_tensor(f"{module}.lora_A"), file.get_tensor(f"{module}.lora_B"), scale)


def files_of(folder: Path) -> list[str]:
    files: list[str] = json.loads((folder / INDEX_FILE).read_bytes())["files"]
    return files


def read_changes(folder: Path, shards: Overlay) -> None:
    for path in (folder / name for name in files_of(folder)):
        file: Any = safe_open(path, "pt")
        stamp = stamp_of(path)
        for name in file.keys():  # noqa: SIM118 (not a dict)
            if ".lora_" not in name:
                shards.add(name, Whole(stamp, path, partial(file.get_tensor, name)))
        for module, scale in json.loads(file.metadata()["scales"]).items():
            rank = file.get_slice(f"{module}.lora_A").get_shape()[0]
            shards.add(f"{module}.weight", Term(stamp, path, rank, partial(read_factors, file, module, scale)))


def outgrows_its_weight(shards: Overlay, name: str, shape: torch.Size) -> bool:
    """If so, the sum is stored in place of the terms, which bounds a state's size and the time to read it.

    Never while the model holds a term unmerged, since merging would change its rounding.
    """
    return not shards.held.get(name) and sum(term.rank for term in shards.terms(name)) * sum(shape) >= shape.numel()


def squared_norm_of(factors: Factors) -> float:
    """The squared norm of scale · B A, computed without forming that product."""
    grams = (factors.lora_A @ factors.lora_A.T).double() * (factors.lora_B.T @ factors.lora_B).double()
    return float(grams.sum()) * factors.scale**2


@torch.no_grad()
def export_changes(
    model: Model, path: Path | None, parent: Path | None, dtype: torch.dtype, progress: Progress
) -> dict[str, Any]:
    """Writes what the model has beyond the state in `parent`, and names those of its files that still count.

    `dtype` is that of the whole checkpoint that will be made from it.
    """
    shards = model.shards
    device = model.hardware.device
    parameters = dict(model.network.named_parameters())
    entries = []
    scales = {}
    update = UpdateKept()

    def trained_value(name: str) -> Tensor:
        value = whole(parameters[name]).float()
        check_finite(name, value, dtype)
        if name in shards.file_of:
            before = shards.read(name, device).float()
            rounded = (round_unbiased(exact, model.hardware.dtype) for exact in (value, before))
            update.add(value, before, *rounded)
        progress(0)
        return value

    adapters = {f"{name}.weight": exact_factors(model, name, adapter) for name, adapter in adapters_of_phase(model)}
    for name, factors in adapters.items():
        module = name.removesuffix(".weight")
        squared_norm = squared_norm_of(factors)
        check_finite(name, torch.tensor(squared_norm**0.5 if squared_norm >= 0 else squared_norm), dtype)
        entries += [Entry.of(f"{module}.lora_A", factors.lora_A), Entry.of(f"{module}.lora_B", factors.lora_B)]
        scales[module] = factors.scale
        update.add_unrounded(squared_norm)

    needed: set[Path] = set()
    for name, tensor in parameters.items():
        if ".lora_" in name:
            continue
        if tensor.requires_grad or (".ttt_" in name and name not in shards.file_of):
            entries.append(Entry(name, "F32", tensor.shape, partial(trained_value, name)))
        elif name in model.changed or (name in adapters and outgrows_its_weight(shards, name, tensor.shape)):
            entries.append(Entry(name, "F32", tensor.shape, partial(shards.read, name, device)))
        else:
            needed |= {part.path for part in shards.parts.get(name, [])}
    write_tensors(path, entries, {"scales": json.dumps(scales)})
    earlier = [name for name in files_of(parent) if parent / name in needed] if parent else []
    return {"earlier": earlier, "updateKept": update.share()}
