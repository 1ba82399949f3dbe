"""RMS norm and rotary positions, with backward passes that keep no float32 copy and make few temporaries."""

from typing import Any

import torch
from torch import Tensor


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        size: Tensor = torch.linalg.vector_norm(inputs, dim=-1, keepdim=True, dtype=torch.float32)
        scale = (size.square() / inputs.shape[-1] + epsilon).rsqrt()
        ctx.save_for_backward(inputs, weight, scale)
        return (inputs * scale).mul_(weight).to(inputs.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        inputs, weight, scale = ctx.saved_tensors
        of_weight = None
        if ctx.needs_input_grad[1]:
            of_weight = (inputs * scale).mul_(gradient).flatten(0, -2).sum(0).to(weight.dtype)
        scaled = (gradient * scale).mul_(weight)
        along = (scaled * inputs).mean(-1, keepdim=True) * scale.square()
        return scaled.addcmul_(inputs, along, value=-1).to(inputs.dtype), of_weight, None


def turned(inputs: Tensor, cosine: Tensor, sine: Tensor, direction: int) -> Tensor:
    half = inputs.shape[-1] // 2
    outputs = inputs * cosine
    outputs[..., :half].addcmul_(inputs[..., half:], sine[..., :half], value=-direction)
    outputs[..., half:].addcmul_(inputs[..., :half], sine[..., half:], value=direction)
    return outputs


class Rotation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
        ctx.save_for_backward(cosine, sine)
        return turned(inputs, cosine, sine, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        cosine, sine = ctx.saved_tensors
        return turned(gradient, cosine, sine, -1), None, None


def normed(norm: Any, inputs: Tensor) -> Tensor:
    """What one of transformers' RMS norm modules computes."""
    outputs: Tensor = RmsNorm.apply(inputs, norm.weight, norm.variance_epsilon)
    return outputs


def rotated(inputs: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    outputs: Tensor = Rotation.apply(inputs, cosine, sine)
    return outputs
