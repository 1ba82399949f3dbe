"""What a phase has changed in the weights that it began with: the loaded checkpoint's, with any adapter of its."""

import torch
from torch import Tensor

from ..distributed.group import Group
from ..distributed.sharding import local, local_rows, whole
from ..models.inherited_adapters import adapters_of_phase, assign, continued_adapters
from ..models.model import Model
from ..protocol.messages import Progress


def squared_norm(tensor: Tensor) -> float:
    return float(tensor.float().square().sum())


@torch.no_grad()
def relative_change(model: Model, trained: dict[str, torch.nn.Parameter], progress: Progress) -> float:
    change = size = 0.0

    def inherited(module: str) -> Tensor | float:
        """What the adapter that the checkpoint came with adds to a weight."""
        return model.inherited[module].delta(model.hardware.device) if module in model.inherited else 0.0

    for name, adapter in adapters_of_phase(model):
        if adapter.lora_A.requires_grad:
            before = inherited(name)
            change += squared_norm(adapter.delta() - before)
            size += squared_norm(whole(adapter.weight) + before)
        progress(0)
    for name in sorted(trained.keys() & model.shards.file_of.keys()):
        now = whole(trained[name])
        start = model.shards.read(name).to(now)
        change += squared_norm(now - start)
        size += squared_norm(start + inherited(name.removesuffix(".weight")))
        progress(0)
    for now, start in model.carried.cartridge.changes() if model.carried.cartridge else ():
        change += squared_norm(now - start)
        size += squared_norm(start)
    return float((change / size) ** 0.5)


@torch.no_grad()
def blend(model: Model, trained: dict[str, torch.nn.Parameter], share: float, group: Group, progress: Progress) -> None:
    for adapter, began in continued_adapters(model):
        assign(adapter, began.towards(adapter.factors(), share), group)
        progress(0)
    for name, tensor in trained.items():
        shard = local(tensor)
        if name in model.shards.file_of:
            shard.lerp_(model.shards.read(name)[local_rows(tensor, group)].to(shard), 1 - share)
        elif (".lora_B" in name and name.removesuffix(".lora_B") not in model.inherited) or ".ttt_conv" in name:
            shard.mul_(share)
        progress(0)
    for now, start in model.carried.cartridge.changes() if model.carried.cartridge else ():
        now.lerp_(start, 1 - share)
