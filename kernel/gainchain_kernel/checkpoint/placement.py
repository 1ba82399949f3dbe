"""Moves a model to its device, whole or sharded, with its checkpoint's changes applied."""

import copy
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..distributed.group import Group
from ..distributed.hardware import Hardware
from ..distributed.sharding import shard
from ..models.model import Model
from ..ops.rounding import round_unbiased
from ..protocol import heartbeat
from ..weights.overlay import Part, stamp_of, summed
from ..weights.shards import Shards


def with_new_modules(network: Any) -> Any:
    """The copy shares the parameters, but not what a phase does to modules: adapters, TTT modules and hooks."""
    return copy.deepcopy(network, {id(tensor): tensor for tensor in network.parameters()})


def identity_of(shards: Shards, hardware: Hardware) -> Hashable:
    files: list[Path] = [shards.folder / name for name in sorted({"config.json", *shards.file_of.values()})]
    return hardware.device, hardware.dtype, *map(stamp_of, files)


class Resident:
    """Keeps a base's tensors on the device between loads, so that only those that differ are made again."""

    def __init__(self, network: Any, identity: Hashable) -> None:
        self.untouched = with_new_modules(network)
        self.identity = identity

    def network(self) -> Any:
        """The network as transformers loaded it, except that its tensors are where the last model left them."""
        self.untouched.zero_grad()
        return with_new_modules(self.untouched)


def trained_start(model: Model, name: str, tensor: Tensor) -> Tensor:
    device = model.hardware.device
    if name not in model.shards.file_of:
        return tensor.data.to(device, torch.float32)
    # From the files, since loading in bf16 has rounded the weights of a float32 checkpoint.
    return model.shards.read(name).to(device, torch.float32, copy=True)


def frozen_value(model: Model, name: str, tensor: Tensor, wanted: tuple[Part, ...]) -> Tensor:
    """The base's tensor with the `wanted` changes. What it holds now decides only how much work that takes."""
    device = model.hardware.device
    dtype = model.frozen_dtype(name, tensor)
    # The changes that a resident tensor already has, or None once it has been trained.
    present: tuple[Part, ...] | None = vars(tensor).get("parts", ())
    if wanted and ".ttt_conv" in name and not model.is_sharded:
        # The convolution is scaled before it is rounded, as it was while it trained.
        dtype = torch.float32
    if present == wanted:
        return tensor.data.to(device, dtype)
    if not wanted:
        return model.shards.base.read(name).to(device, dtype)
    if present is not None and tensor.dtype == torch.float32 and present == wanted[: len(present)]:
        exact = summed(lambda: tensor.data, wanted[len(present) :], device)
    else:
        exact = summed(lambda: model.shards.base.read(name), wanted, device)
    return round_unbiased(exact, dtype)


def place_model(model: Model, sharded_over: Group | None) -> None:
    """Moves to the device, with what trains in float32. By layer, so that no rank holds more than its share."""
    model.is_sharded = sharded_over is not None
    name_of = {tensor: name for name, tensor in model.network.named_parameters()}

    def move(module: nn.Module) -> None:
        for tensor in filter(name_of.__contains__, module.parameters()):
            heartbeat.advance()
            name = name_of.pop(tensor)
            parts = model.shards.folded(name)
            if tensor.requires_grad:
                tensor.data = trained_start(model, name, tensor)
            else:
                tensor.data = frozen_value(model, name, tensor, parts)
            vars(tensor)["parts"] = None if tensor.requires_grad else parts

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
