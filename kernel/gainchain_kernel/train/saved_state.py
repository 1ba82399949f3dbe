"""What a phase saves in order to resume: its trained tensors, with AdamW's moments or ridge's sums."""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from ..distributed.sharding import local, local_rows, whole
from ..protocol import heartbeat
from ..weights.tensor_file import Entry
from .optimiser import Optimiser
from .ridge import Ridge, Sums


def gathered(name: str, tensor: Tensor, rows: Tensor | None = None) -> Entry:
    return Entry(name, "F32", tensor.shape, partial(whole, tensor, rows))


def optimiser_entries(optimiser: Optimiser) -> Iterator[Entry]:
    for name, tensor in optimiser.tensors.items():
        yield gathered(f"value/{name}", tensor)
        for kind, value in optimiser.adam.state.get(optimiser.parts[name], {}).items():
            yield Entry.of(f"step/{name}", value) if kind == "step" else gathered(f"{kind}/{name}", tensor, value)
        if optimiser.teacher and name in optimiser.teacher.averages:
            yield gathered(f"teacher/{name}", tensor, optimiser.teacher.averages[name])


def load_optimiser(optimiser: Optimiser, path: Path) -> None:
    with safe_open(path, "pt") as saved:
        names = set(saved.keys())
        for name, tensor in optimiser.tensors.items():
            part = optimiser.parts[name]
            rows = local_rows(tensor, optimiser.group)
            local(tensor).copy_(saved.get_tensor(f"value/{name}")[rows])
            if optimiser.teacher and name in optimiser.teacher.averages:
                optimiser.teacher.averages[name].copy_(saved.get_tensor(f"teacher/{name}")[rows])
            optimiser.adam.state[part] = {
                kind: saved.get_tensor(f"{kind}/{name}")[... if kind == "step" else rows].to(part.device, copy=True)
                for kind in ("step", "exp_avg", "exp_avg_sq")
                if f"{kind}/{name}" in names
            }
            heartbeat.advance()
    optimiser.discard_gradients()


def ridge_entries(ridge: Ridge) -> Iterator[Entry]:
    for layer, projection in ridge.projections.items():
        yield gathered(f"value/{layer}", projection.weight)
    for layer, sums in ridge.sums.items():
        yield from (Entry.of(f"{name}/{layer}", part) for name, part in vars(sums).items())


def load_ridge(ridge: Ridge, path: Path) -> None:
    saved = {name: tensor.to(ridge.device, copy=True) for name, tensor in load_file(path).items()}
    ridge.sums = {}
    ridge.pending = {}
    for layer, projection in ridge.projections.items():
        local(projection.weight).copy_(saved[f"value/{layer}"][local_rows(projection.weight, ridge.group)])
        if f"gram/{layer}" in saved:
            ridge.sums[layer] = Sums(*(saved[f"{field.name}/{layer}"] for field in fields(Sums)))
