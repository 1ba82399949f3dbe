"""What a phase saves in order to resume: its trained tensors, with AdamW's moments or ridge's sums."""

import json
import math
import struct
from dataclasses import fields
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file

from . import pulse
from .optimiser import Optimiser
from .ridge import Ridge, Sums
from .sharding import local, own_rows, whole


def save_optimiser(optimiser: Optimiser, path: Path) -> None:
    """Streamed, since safetensors' own writer wants every tensor in memory, and all of 8B weights make 98 GB."""
    entries = [
        (kind, name, value)
        for name, part in optimiser.parts.items()
        for kind, value in [
            ("value", local(optimiser.tensors[name])),
            *sorted(optimiser.adam.state.get(part, {}).items()),
        ]
    ]
    if optimiser.teacher:
        entries += [("teacher", name, average) for name, average in optimiser.teacher.averages.items()]
    values = (value if kind == "step" else whole(optimiser.tensors[name], value) for kind, name, value in entries)
    if optimiser.group.rank > 0:
        for _ in values:
            pass
        return
    header, end = {}, 0
    for kind, name, _ in entries:
        shape = [] if kind == "step" else list(optimiser.tensors[name].shape)
        start, end = end, end + 4 * math.prod(shape)
        header[f"{kind}/{name}"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for value in values:
            file.write(value.cpu().contiguous().numpy().data)
            pulse.advance()


def load_optimiser(optimiser: Optimiser, path: Path) -> None:
    with safe_open(path, "pt") as saved:
        names = set(saved.keys())
        for name, tensor in optimiser.tensors.items():
            part, rows = optimiser.parts[name], own_rows(tensor, optimiser.group)
            local(tensor).copy_(saved.get_tensor(f"value/{name}")[rows])
            if optimiser.teacher and name in optimiser.teacher.averages:
                optimiser.teacher.averages[name].copy_(saved.get_tensor(f"teacher/{name}")[rows])
            optimiser.adam.state[part] = {
                kind: saved.get_tensor(f"{kind}/{name}")[... if kind == "step" else rows].to(part.device, copy=True)
                for kind in ("step", "exp_avg", "exp_avg_sq")
                if f"{kind}/{name}" in names
            }
            pulse.advance()
    optimiser.discard_gradients()


def save_ridge(ridge: Ridge, path: Path) -> None:
    tensors = {f"value/{layer}": whole(projection.weight) for layer, projection in ridge.projections.items()}
    for layer, sums in ridge.sums.items():
        tensors |= {f"{name}/{layer}": part for name, part in sums.parts().items()}
    if ridge.group.rank == 0:
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, path)


def load_ridge(ridge: Ridge, path: Path) -> None:
    saved = {name: tensor.to(ridge.device, copy=True) for name, tensor in load_file(path).items()}
    ridge.sums, ridge.pending = {}, {}
    for layer, projection in ridge.projections.items():
        local(projection.weight).copy_(saved[f"value/{layer}"][own_rows(projection.weight, ridge.group)])
        if f"gram/{layer}" in saved:
            ridge.sums[layer] = Sums(*(saved[f"{own.name}/{layer}"] for own in fields(Sums)))
