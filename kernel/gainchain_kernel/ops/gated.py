"""A gated MLP's activations: the activation function of the gate, times the up projection."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, silu

from .dispatch import with_kernel
from .operand import Layout, Operand, operand_of

# By transformers' names, each with its backward pass.
ACTIVATIONS: dict[str, tuple[Any, Any]] = {
    "silu": (silu, torch.ops.aten.silu_backward),
    "gelu": (gelu, torch.ops.aten.gelu_backward),
    "gelu_pytorch_tanh": (partial(gelu, approximate="tanh"), partial(torch.ops.aten.gelu_backward, approximate="tanh")),
}


@with_kernel("gated")
def gated(gate: Tensor, up: Tensor, activation: str, layout: Layout | None) -> Operand:
    return operand_of([ACTIVATIONS[activation][0](gate).mul_(up)], layout)


@with_kernel("gated")
def gated_backward(
    gate: Tensor, up: Tensor, gradient: Tensor, activation: str, layout: Layout | None, repeats_forward: bool
) -> tuple[Operand, Tensor | None]:
    """The gradients of `gate` and `up`. If asked, also the activations, which then needn't have been kept."""
    forward, backward = ACTIVATIONS[activation]
    opened = forward(gate)
    gradients = operand_of([backward(gradient * up, gate), gradient * opened], layout)
    return gradients, opened.mul_(up) if repeats_forward else None
