"""The passes over memory between matmuls: RMS norm, rotary positions, the gated activation and softmax."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import gelu, silu

from .dispatch import with_kernel
from .operand import Layout, Operand, operand_of


class Norm(NamedTuple):
    weight: Tensor
    epsilon: float
    offset: float
    """Added to the weight. Gemma's is 1."""

    @property
    def gain(self) -> Tensor:
        return self.weight.float() + self.offset if self.offset else self.weight

    def inverse_rms(self, inputs: Tensor) -> Tensor:
        size: Tensor = torch.linalg.vector_norm(inputs, dim=-1, keepdim=True, dtype=torch.float32)
        return (size.square() / inputs.shape[-1] + self.epsilon).rsqrt()

    def forward(self, inputs: Tensor) -> Tensor:
        """In float32, as is `backward`."""
        return (inputs * self.inverse_rms(inputs)).mul_(self.gain)

    def backward(self, inputs: Tensor, gradient: Tensor) -> Tensor:
        scale = self.inverse_rms(inputs)
        scaled = (gradient * scale).mul_(self.gain)
        along = (scaled * inputs).mean(-1, keepdim=True) * scale.square()
        return scaled.addcmul_(inputs, along, value=-1)

    def weight_gradient(self, inputs: Tensor, gradient: Tensor) -> Tensor:
        return (inputs * self.inverse_rms(inputs)).mul_(gradient).flatten(0, -2).sum(0)


@with_kernel("norm")
def add_rms_norm(hidden: Tensor, update: Tensor | None, norm: Norm, layout: Layout | None) -> tuple[Tensor, Operand]:
    """The sum of `hidden` and `update`, and its norm."""
    summed = hidden if update is None else hidden + update
    return summed, operand_of([norm.forward(summed).to(hidden.dtype)], layout)


@with_kernel("norm")
def rms_norm_backward(
    inputs: Tensor, gradient: Tensor, residual: Tensor | None, norm: Norm, layout: Layout | None, repeats_forward: bool
) -> tuple[Operand, Tensor | None]:
    """The inputs' gradient plus `residual`. If asked, also the norm's output, which then needn't have been kept."""
    of_inputs = norm.backward(inputs, gradient)
    total = of_inputs if residual is None else of_inputs.add_(residual)
    outputs = norm.forward(inputs).to(inputs.dtype) if repeats_forward else None
    return operand_of([total.to(inputs.dtype)], layout), outputs


class Rotation(NamedTuple):
    """Each of [tokens, 1, a head's width], in float32."""

    cosine: Tensor
    sine: Tensor

    def turn(self, heads: Tensor, direction: int) -> Tensor:
        half = heads.shape[-1] // 2
        outputs = heads * self.cosine
        outputs[..., :half].addcmul_(heads[..., half:], self.sine[..., :half], value=-direction)
        outputs[..., half:].addcmul_(heads[..., :half], self.sine[..., half:], value=direction)
        return outputs


@with_kernel("rotary")
def rotate(heads: Sequence[Tensor], norms: Sequence[Norm], rotation: Rotation) -> list[Tensor]:
    """`heads` are the queries and the keys, of [tokens, heads, width]. `norms` has one for each, or none."""
    normed = [norm.forward(part) for norm, part in zip(norms, heads, strict=True)] if norms else heads
    return [rotation.turn(part, 1).to(heads[0].dtype) for part in normed]


@with_kernel("rotary")
def rotate_backward(
    gradients: Sequence[Tensor],
    heads: Sequence[Tensor],
    norms: Sequence[Norm],
    rotation: Rotation,
    layout: Layout | None,
) -> Operand:
    """From the gradients of queries, keys and values to those of their projections. Only norms need `heads`."""
    *of_rotated, of_values = gradients
    parts = [rotation.turn(gradient, -1) for gradient in of_rotated]
    if norms:
        parts = [norm.backward(inputs, part) for norm, inputs, part in zip(norms, heads, parts, strict=True)]
    return operand_of([part.to(of_values.dtype).flatten(1) for part in (*parts, of_values)], layout)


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


@with_kernel("softmax")
def weighted_softmax(logits: Tensor, row_weights: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Each row's log-sum-exp and, given weights of [rows, 1], its probabilities times its weight."""
    probabilities = logits.softmax(-1, dtype=torch.float32)
    log_totals = logits.amax(-1) - probabilities.amax(-1).log()
    return log_totals, None if row_weights is None else probabilities.mul_(row_weights).to(logits.dtype)
