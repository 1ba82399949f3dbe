"""Where the adapters of a chain's finished phases are in the model: beside their weights, or folded into them."""

import torch

from .lora import LoraLinear, LowRank
from .model import Model
from .overlay import Overlay

# Each term makes every pass a little slower. A fold rounds the exact sum once, so its errors never add up.
MOST_RANK, MOST_TERMS = 128, 8


def first_held(ranks: list[int]) -> int:
    """A term that doesn't fit beside those before it has them all folded, so folding is rare."""
    first = 0
    for latest in range(len(ranks)):
        if sum(ranks[first : latest + 1]) > MOST_RANK or latest - first == MOST_TERMS:
            first = latest
    return first


def hold_finished_adapters(model: Model, shards: Overlay, *, merges: bool) -> None:
    """In bfloat16 a weight would lose most of a small update, so the latest stay beside it. float32 loses nothing.

    A phase that `merges` makes room for its own adapter now, so that it is evaluated just as it was trained.
    """
    if model.hardware.dtype == torch.float32:
        return
    device = model.hardware.device
    for name in shards.parts:
        terms, path = shards.terms(name), name.removesuffix(".weight")
        if not terms or (module := model.network.get_submodule(path)).weight.requires_grad:
            continue
        coming = [module.rank] if merges and isinstance(module, LoraLinear) else []
        held = terms[first_held([term.rank for term in terms] + coming) :]
        if not isinstance(module, LoraLinear):
            module = LoraLinear(module, 0, 0, torch.Generator())
            model.network.set_submodule(path, module)
        # In float32, so that they are cast just as they were while they trained.
        module.finished = [
            LowRank(factors.lora_A.to(device, copy=True), factors.lora_B.to(device, copy=True), factors.scale)
            for factors in (term.read() for term in held)
        ]
        shards.held[name] = len(held)
