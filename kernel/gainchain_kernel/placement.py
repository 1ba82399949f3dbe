"""Moves a model to its device, whole or sharded."""

import torch
from torch import nn

from . import pulse
from .group import Group
from .model import Model
from .sharding import shard


def place(model: Model, sharded_over: Group | None) -> None:
    """Moves to the device, with what trains in float32. By layer, so that no rank holds more than its share."""
    name_of = {tensor: name for name, tensor in model.network.named_parameters()}

    def move(module: nn.Module) -> None:
        for tensor in filter(name_of.__contains__, module.parameters()):
            pulse.advance()
            name, values = name_of.pop(tensor), tensor.data
            # From the file, since loading in bf16 has rounded the weights of a float32 checkpoint.
            if tensor.requires_grad and name in model.shards.file_of:
                values = model.shards.read(name).to(torch.float32, copy=True)
            tensor.data = values.to(
                model.hardware.device, torch.float32 if tensor.requires_grad else model.frozen_dtype(name, values)
            )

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
    model.is_sharded = sharded_over is not None
    model.prepare()
