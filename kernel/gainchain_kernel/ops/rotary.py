"""Rotary positions for queries and keys, after their heads' norms where a model has those."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from .dispatch import with_kernel
from .norm import Norm
from .operand import Layout, Operand, operand_of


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
