"""RMS norm, with the residual addition before it."""

from typing import NamedTuple

import torch
from torch import Tensor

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
