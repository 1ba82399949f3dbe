"""Writes a model's weights as a whole checkpoint in its base's layout, rounded without bias."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..distributed.hardware import DTYPES
from ..distributed.sharding import whole
from ..models.inherited_adapters import adapters_of_phase, delta_of
from ..models.model import Model
from ..ops.rounding import round_unbiased
from ..protocol.messages import Progress
from ..weights.shards import INDEX_FILE
from ..weights.tensor_file import STORED_NAMES, Entry, write_tensors

# Per tensor. Measuring all of a large one would take longer than writing it.
MEASURED_VALUES = 2**19


class UpdateKept:
    """What rounding did to an update, summed over tensors in any order and on any thread."""

    def __init__(self) -> None:
        self.sums: list[list[float]] = []

    def add(self, exact: Tensor, before: Tensor, rounded: Tensor, rounded_before: Tensor) -> None:
        stride = (exact.numel() // MEASURED_VALUES) | 1
        exact, before, rounded, rounded_before = (
            tensor.flatten()[::stride].double() for tensor in (exact, before, rounded, rounded_before)
        )
        update = exact - before
        error = rounded - exact
        products = (update @ update, update @ (rounded - rounded_before), error @ error, exact @ exact)
        self.sums.append((torch.stack(products) * stride).tolist())

    def add_unrounded(self, squared_norm: float) -> None:
        self.sums.append([squared_norm, squared_norm, 0, 0])

    def _ratio(self, above: int, below: int, power: float = 1) -> float | None:
        """To four digits, so that the number of threads doesn't show."""
        numerator, denominator = (sum(sorted(sums[column] for sums in self.sums)) for column in (above, below))
        return float(f"{(numerator / denominator) ** power:.4g}") if denominator else None

    def share(self) -> float | None:
        """The rounded update's projection onto the exact update, as a share of the exact update."""
        return self._ratio(1, 0)

    def distance(self) -> float | None:
        """The norm of the rounding error, over that of the tensors."""
        return self._ratio(2, 3, 0.5)


def check_finite(name: str, exact: Tensor, dtype: torch.dtype) -> None:
    if not all(abs(float(extreme)) <= torch.finfo(dtype).max for extreme in exact.aminmax()):
        raise ValueError(f"{name} is not finite in {str(dtype).removeprefix('torch.')}")


def shard_of_each(model: Model, parameters: dict[str, Tensor]) -> dict[str, str]:
    """Each tensor's file: the parent's, less removed TTT modules, with new ones beside their down projection."""
    files = {
        name: file
        for name, file in model.shards.base.stored.file_of.items()
        if ".ttt_" not in name or name in parameters
    }
    downs = {model.mlp_name(layer): model.module_map.output_name(layer) for layer in range(len(model.layers))}
    for name in parameters:
        if ".ttt_" in name and name not in files:
            files[name] = model.shards.file_of[f"{downs[name.split('.ttt_')[0]]}.weight"]
    return files


@torch.no_grad()
def export_weights(
    model: Model, folder: Path | None, dtype: str, progress: Progress, *, fast_weights: bool = True, at_once: int = 1
) -> dict[str, Any] | None:
    """Shards that would equal the parent's are not written but named, for the caller to link or copy.

    A rank with no folder only gives its rows of each tensor, in the same order. `at_once` shards are written together.
    """
    # With duplicates, so that a tied head that the parent stores follows the embedding.
    parameters: dict[str, Tensor] = dict(model.network.named_parameters(remove_duplicate=False))
    parameters = {name: tensor for name, tensor in parameters.items() if fast_weights or ".ttt_" not in name}
    adapters = {f"{name}.weight": partial(delta_of, model, name, module) for name, module in adapters_of_phase(model)}
    trained = {name for name, tensor in parameters.items() if tensor.requires_grad or name not in model.shards.file_of}
    files = shard_of_each(model, parameters)
    target = DTYPES[dtype]
    base = model.shards.base
    stored = model.shards.base.stored
    differing = {*trained, *adapters, *model.shards.parts, *model.shards.dequantised}
    changed = {name for name in files if differing.intersection(base.made_from(name))}
    update = UpdateKept()

    def value_of(name: str) -> Tensor:
        value = whole(parameters[name]).float().cpu() if name in trained else model.shards.read(name).float()
        return value + adapters[name]().cpu() if name in adapters else value

    def unchanged_value(name: str) -> Tensor:
        value = stored.read(name) if base.is_converted(name) else base.as_stored(name, model.shards.read)[name]
        return value if base.keeps_its_type(name) else value.to(target)

    @torch.no_grad()
    def changed_value(made: dict[str, Tensor], name: str) -> Tensor:
        if name not in made:
            made.update(base.as_stored(name, value_of))
        exact = made.pop(name)
        wanted = torch.float32 if base.keeps_its_type(name) else target
        check_finite(name, exact, wanted)
        rounded = round_unbiased(exact, wanted)
        if name in stored.file_of:
            # What quantising did to a weight is no part of the update.
            is_quantised = model.shards.dequantised.keys() & base.made_from(name)
            parent = base.as_stored(name, model.shards.read)[name] if is_quantised else stored.read(name)
            update.add(exact, parent, rounded, parent)
        progress(0)
        return rounded

    def entry_of(name: str, made: dict[str, Tensor]) -> Entry:
        shape = stored.shape_of[name] if name in stored.file_of else parameters[name].shape
        stored_as = STORED_NAMES[target]
        if base.keeps_its_type(name):
            stored_as = "F32" if name in changed else stored.dtype_of[name]
        make = partial(changed_value, made) if name in changed else unchanged_value
        return Entry(name, stored_as, shape, partial(make, name))

    def entries_of(file: str) -> list[Entry]:
        made: dict[str, Tensor] = {}
        return [entry_of(name, made) for name in files if files[name] == file]

    def is_unchanged(file: str) -> bool:
        as_stored = {name: stored.dtype_of[name] for name, home in stored.file_of.items() if home == file}
        return changed.isdisjoint(as_stored) and as_stored == {entry.name: entry.dtype for entry in shards[file]}

    def write(file: str) -> str:
        sha256 = hashlib.sha256()
        write_tensors(folder and folder / file, shards[file], sha256=sha256)
        if folder and at_once > 1:
            # The caller syncs one file after another, when no work is left to go on meanwhile.
            with (folder / file).open("rb") as shard:
                os.fsync(shard.fileno())
        return sha256.hexdigest()

    shards = {file: entries_of(file) for file in sorted(set(files.values()))}
    to_write = [file for file in shards if not is_unchanged(file)]
    with ThreadPoolExecutor(at_once) as pool:
        hashes = dict(zip(to_write, (pool.map if at_once > 1 else map)(write, to_write), strict=True))
    if folder is None:
        return None
    if stored.is_sharded:
        total_size = sum(entry.size for entries in shards.values() for entry in entries)
        index = {"metadata": {"total_size": total_size}, "weight_map": files}
        (folder / INDEX_FILE).write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")
    return {
        "unchangedShards": [file for file in shards if file not in hashes],
        "sha256": hashes,
        "updateKept": update.share(),
        "distance": update.distance(),
    }
