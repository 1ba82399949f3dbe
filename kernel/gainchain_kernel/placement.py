"""Moves a model to its device, whole or sharded."""

import torch
from torch import Tensor, nn

from . import pulse
from .group import Group
from .model import Model
from .overlay import Overlay, Part, summed
from .resident import note_parts, parts_in
from .rounding import round_unbiased
from .sharding import shard


def trained_start(model: Model, name: str, tensor: Tensor) -> Tensor:
    device = model.hardware.device
    if name not in model.shards.file_of:
        return tensor.data.to(device, torch.float32)
    # From the files, since loading in bf16 has rounded the weights of a float32 checkpoint.
    return model.shards.read(name).to(device, torch.float32, copy=True)


def frozen_value(model: Model, name: str, tensor: Tensor, wanted: tuple[Part, ...]) -> Tensor:
    """The base's tensor with the `wanted` changes. What it holds now decides only how much work that takes."""
    device, dtype, present = model.hardware.device, model.frozen_dtype(name, tensor), parts_in(tensor)
    if wanted and ".ttt_conv" in name and not model.is_sharded:
        # It is scaled before it is rounded, as it was while it trained.
        dtype = torch.float32
    if present == wanted:
        return tensor.data.to(device, dtype)
    base = model.shards.under if isinstance(model.shards, Overlay) else model.shards
    if not wanted:
        return base.read(name).to(device, dtype)
    if present is not None and tensor.dtype == torch.float32 and present == wanted[: len(present)]:
        exact = summed(lambda: tensor.data, wanted[len(present) :], device)
    else:
        exact = summed(lambda: base.read(name), wanted, device)
    return round_unbiased(exact, dtype)


def place(model: Model, sharded_over: Group | None) -> None:
    """Moves to the device, with what trains in float32. By layer, so that no rank holds more than its share."""
    model.is_sharded = sharded_over is not None
    name_of = {tensor: name for name, tensor in model.network.named_parameters()}

    def move(module: nn.Module) -> None:
        for tensor in filter(name_of.__contains__, module.parameters()):
            pulse.advance()
            name = name_of.pop(tensor)
            parts = model.shards.folded(name) if isinstance(model.shards, Overlay) else ()
            if tensor.requires_grad:
                tensor.data = trained_start(model, name, tensor)
            else:
                tensor.data = frozen_value(model, name, tensor, parts)
            note_parts(tensor, None if tensor.requires_grad else parts)

    blocks, root = model.sharding_units()
    for block in blocks:
        move(block)
        if sharded_over:
            shard(block, sharded_over, model.hardware)
    move(nn.ParameterList(list(name_of)))
    for buffer in model.network.buffers():
        buffer.data = buffer.to(model.hardware.device)
    if sharded_over and root:
        shard(root, sharded_over, model.hardware)
    model.prepare()
