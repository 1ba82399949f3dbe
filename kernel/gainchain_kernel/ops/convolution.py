"""In-Place TTT's short convolution over tokens, which sees nothing across a chunk's edges."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .dispatch import CHECKED_ROWS, with_kernel

TAPS = 5


def shifted(inputs: Tensor, chunk: int) -> Iterator[Tensor]:
    """What each tap multiplies, by chunk."""
    padded = pad(inputs.unflatten(0, (-1, chunk)), (0, 0, TAPS // 2, TAPS // 2))
    return (padded[:, tap : tap + chunk] for tap in range(TAPS))


def one_short_chunk(inputs: Tensor, other: Tensor, _: int) -> tuple[Tensor, Tensor, int]:
    return inputs[:CHECKED_ROWS], other[:CHECKED_ROWS], min(CHECKED_ROWS, len(inputs))


@with_kernel("convolution", one_short_chunk)
def convolve(inputs: Tensor, taps: Tensor, chunk: int) -> Tensor:
    """`inputs` are whole chunks of [tokens, width], and `taps` is of [TAPS, width]."""
    first, *others = shifted(inputs, chunk)
    outputs = first * taps[0]
    for values, tap in zip(others, taps[1:], strict=True):
        outputs.addcmul_(values, tap)
    return outputs.flatten(0, 1)


@with_kernel("convolution", one_short_chunk)
def tap_gradients(inputs: Tensor, gradient: Tensor, chunk: int) -> Tensor:
    by_chunk = gradient.unflatten(0, (-1, chunk))
    return torch.stack([(values * by_chunk).sum((0, 1)) for values in shifted(inputs, chunk)])


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, taps: Tensor, chunk: int) -> Tensor:
        ctx.save_for_backward(inputs, taps)
        ctx.chunk = chunk
        return convolve(inputs, taps, chunk)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, taps = ctx.saved_tensors
        return (
            convolve(gradient, taps.flip(0), ctx.chunk) if ctx.needs_input_grad[0] else None,
            tap_gradients(inputs, gradient, ctx.chunk) if ctx.needs_input_grad[1] else None,
            None,
        )
