"""The adapters that a checkpoint came with. A phase continues those that it names, and the others stay as they are."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..distributed.group import Group
from ..distributed.sharding import local, local_rows
from ..layers.lora import LoraLinear
from ..protocol.messages import BadCheckpointError
from ..weights.factors import Factors
from .model import Model


def restore_adapters(model: Model) -> None:
    """Call after the phase's adapters are attached, and before the model is placed."""
    for name, start in model.inherited.items():
        module = model.network.get_submodule(name)
        trains = isinstance(module, LoraLinear)
        if trains and len(module.lora_A) < start.rank:
            raise BadCheckpointError(f"{name} has an adapter of rank {start.rank}. Give the phase that rank, or more")
        if trains:
            start = model.inherited[name] = start.widened(module.factors())
        else:
            module = LoraLinear(module, start.rank, start.scale * start.rank, torch.Generator())
            model.network.set_submodule(name, module)
        module.lora_A = nn.Parameter(start.lora_A.clone(), requires_grad=trains)
        module.lora_B = nn.Parameter(start.lora_B.clone(), requires_grad=trains)


def adapters_of_phase(model: Model) -> list[tuple[str, LoraLinear]]:
    """The adapters that the phase trains or inherited, without modules that hold only finished phases' terms."""
    return [(name, adapter) for name, adapter in model.adapters() if adapter.rank]


def continued_adapters(model: Model) -> Iterator[tuple[LoraLinear, Factors]]:
    """The inherited adapters that train, each with its factors at the start of the phase."""
    for name, adapter in model.adapters():
        if name in model.inherited and adapter.lora_A.requires_grad:
            yield adapter, model.inherited[name]


def exact_factors(model: Model, name: str, adapter: LoraLinear) -> Factors:
    """A frozen adapter is held in the arithmetic's precision, which mustn't reach what is saved."""
    return adapter.factors() if adapter.lora_A.requires_grad else model.inherited[name]


def delta_of(model: Model, name: str, adapter: LoraLinear) -> Tensor:
    return adapter.delta() if adapter.lora_A.requires_grad else model.inherited[name].delta(model.hardware.device)


def assign(adapter: LoraLinear, values: Factors, group: Group) -> None:
    for tensor, value in ((adapter.lora_A, values.lora_A), (adapter.lora_B, values.lora_B)):
        local(tensor).copy_(value[local_rows(tensor, group)])


@contextmanager
def as_phase_began(model: Model, group: Group) -> Iterator[None]:
    """Swaps values and not tensors, since FSDP gathers the tensors that it was given."""
    continued = list(continued_adapters(model))
    trained = [(half, local(half).clone()) for adapter, _ in continued for half in (adapter.lora_A, adapter.lora_B)]
    try:
        for adapter, start in continued:
            assign(adapter, start, group)
        yield
    finally:
        for half, value in trained:
            local(half).copy_(value)
