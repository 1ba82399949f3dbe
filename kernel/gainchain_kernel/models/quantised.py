"""Linear layers in bitsandbytes' 4-bit NormalFloat, with or without an adapter."""

import copy
import importlib
import sys
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ..layers.lora import LoraLinear
from ..protocol import heartbeat
from ..protocol.messages import BadCheckpointError
from .model import Model

BLOCK = 64


@cache
def bitsandbytes() -> Any:
    # The package may have been installed since this process began.
    importlib.invalidate_caches()
    try:
        return importlib.import_module("bitsandbytes")
    except ModuleNotFoundError as error:
        advice = f"Install it with: {sys.executable} -m pip install bitsandbytes"
        raise BadCheckpointError(f"a 4-bit base needs bitsandbytes, which this Python lacks. {advice}") from error


class QuantisedWeight:
    """A weight in 4 bits, on its device."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        # The blocks' scales stay in float32. Quantising those too takes a mean, which would differ between devices.
        self.bits, self.state = bitsandbytes().functional.quantize_4bit(weight, blocksize=BLOCK, quant_type="nf4")
        self.state.dtype = dtype

    def linear(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        outputs: Tensor = bitsandbytes().matmul_4bit(inputs.to(self.state.dtype), self.bits, self.state, bias=bias)
        return outputs

    def unpacked(self, dtype: torch.dtype) -> Tensor:
        state = copy.copy(self.state)
        state.dtype = dtype
        weight: Tensor = bitsandbytes().functional.dequantize_4bit(self.bits, state)
        return weight


class QuantisedLinear(nn.Linear):
    """Used in place of bitsandbytes' Linear4bit, which on some CPUs scores in bfloat16 whatever the precision."""

    packed: QuantisedWeight

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self.packed.unpacked(self.packed.state.dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.packed.linear(inputs, self.bias)


class QuantisedLora(LoraLinear):
    packed: QuantisedWeight
    weight = QuantisedLinear.weight

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.packed.linear(inputs, self.bias)
        return outputs + linear(linear(inputs, self.lora_A) * self.scale, self.lora_B) if self.enabled else outputs


def quantise(model: Model) -> None:
    """All linear layers but the head, as transformers does. One at a time, so that the device never holds the rest."""
    head = model.network.get_output_embeddings()
    hardware = model.hardware
    for name, module in model.network.named_modules():
        if module is head or not (type(module) is nn.Linear or isinstance(module, LoraLinear)):
            continue
        if module.weight.requires_grad:
            raise ValueError(f"{name} is in 4 bits, and can't be trained")
        # From the file, so that the precision of the arithmetic doesn't decide a bit.
        packed = QuantisedWeight(model.shards.read(f"{name}.weight").to(hardware.device, torch.float32), hardware.dtype)
        del module.weight
        module.__class__ = QuantisedLora if isinstance(module, LoraLinear) else QuantisedLinear
        vars(module)["packed"] = packed
        model.shards.dequantised[f"{name}.weight"] = partial(packed.unpacked, torch.float32)
        heartbeat.advance()
