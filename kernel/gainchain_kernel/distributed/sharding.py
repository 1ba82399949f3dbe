"""FSDP2 over a model's layers. The embedding, the last norm and the head stay whole on every rank."""

from typing import Any

import torch
from torch import Tensor, nn

from .group import Group
from .hardware import Hardware


def shard(module: nn.Module, group: Group, hardware: Hardware) -> None:
    # Imported here, since it adds half a second to the start of every kernel.
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    policy = MixedPrecisionPolicy(hardware.dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
    mesh = DeviceMesh.from_group(group.tensors, hardware.device.type)
    sharded: Any = fully_shard(module, mesh=mesh, mp_policy=policy, reshard_after_forward=True)
    # FSDP would average the ranks' gradients, which Adam hides and clipping doesn't.
    sharded.set_gradient_divide_factor(1.0)
    sharded.set_force_sum_reduction_for_comms(True)


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "placements")


def local(tensor: Any) -> Tensor:
    """This rank's rows of a tensor, sharing their memory."""
    local_shard: Tensor = tensor.detach().to_local() if is_sharded(tensor) else tensor.detach()
    return local_shard


def whole(tensor: Any, rows: Tensor | None = None) -> Tensor:
    """All-gathers `tensor`, or this rank's `rows` of a tensor that is sharded like it. Every rank must call this."""
    local_shard = local(tensor) if rows is None else rows
    if not is_sharded(tensor):
        return local_shard
    layout = {"shape": tensor.shape, "stride": tensor.stride()}
    gathered: Tensor = (
        type(tensor).from_local(local_shard, tensor.device_mesh, tensor.placements, **layout).full_tensor()
    )
    return gathered


def local_rows(tensor: Any, group: Group) -> slice:
    if not is_sharded(tensor):
        return slice(None)
    count = len(tensor)
    each = -(-count // group.size)
    return slice(min(count, group.rank * each), min(count, (group.rank + 1) * each))
