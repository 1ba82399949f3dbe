"""The left side of a matmul, laid out as the projection that reads it wants it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .dispatch import with_kernel

FP8 = torch.float8_e4m3fn
FP8_MAX = 448.0
# A row's largest value goes here, so that the adapters' columns, which share its scale, can be eight times as large.
FP8_TOP = FP8_MAX / 8


class Layout(NamedTuple):
    """One buffer for all of an operand's parts. Where a layout is None, the parts stay as they were computed."""

    spare: int = 0
    """Columns after the values, which the projection fills with its adapters' low-rank product."""
    fp8: bool = False


@dataclass(frozen=True)
class Operand:
    parts: Sequence[Tensor]
    """Side by side, such as the gradients of queries, keys and values."""
    buffer: Tensor | None = None
    fp8: Tensor | None = None
    """The buffer in 8 bits, with a scale for each token."""
    scale: Tensor | None = None

    @staticmethod
    def empty(like: Tensor, widths: Sequence[int], layout: Layout | None) -> "Operand":
        spare, has_fp8 = layout or Layout()
        buffer = like.new_empty(len(like), sum(widths) + spare)
        parts = buffer.split_with_sizes([*widths, spare], 1)[:-1]
        if not has_fp8:
            return Operand(parts, buffer)
        scale = like.new_empty(len(like), 1, dtype=torch.float32)
        return Operand(parts, buffer, torch.empty_like(buffer, dtype=FP8), scale)

    @property
    def values(self) -> Tensor:
        if len(self.parts) == 1:
            return self.parts[0]
        if self.buffer is None:
            return torch.cat(list(self.parts), 1)
        return self.buffer[:, : sum(part.shape[1] for part in self.parts)]

    def filled(self) -> list[Tensor]:
        """Without the spare columns, which hold anything until the projection writes them."""
        values = self.values
        return (
            [values] if self.fp8 is None or self.scale is None else [values, self.fp8[:, : values.shape[1]], self.scale]
        )


def fp8_scales(values: Tensor) -> Tensor:
    """One for each row."""
    largest: Tensor = torch.linalg.vector_norm(values, torch.inf, 1, keepdim=True)
    return largest.float().clamp(min=1e-30) / FP8_TOP


def rounded_to_fp8(values: Tensor, scale: Tensor) -> Tensor:
    return (values.float() * scale.reciprocal()).clamp(-FP8_MAX, FP8_MAX).to(FP8).contiguous()


def operand_of(parts: Sequence[Tensor], layout: Layout | None) -> Operand:
    """How every twin ends. The kernels write straight into the layout."""
    if layout is None:
        return Operand(parts)
    operand = Operand.empty(parts[0], [part.shape[1] for part in parts], layout)
    for destination, part in zip(operand.parts, parts, strict=True):
        destination.copy_(part)
    if operand.fp8 is not None and operand.scale is not None:
        values = operand.values
        operand.fp8[:, : values.shape[1]] = rounded_to_fp8(values, operand.scale.copy_(fp8_scales(values)))
    return operand


@with_kernel("operand")
def copy_to_operand(values: Tensor, layout: Layout) -> Operand:
    return operand_of([values], layout)


def as_operand(values: Tensor, layout: Layout | None) -> Operand:
    return Operand([values], values) if layout is None or layout == Layout() else copy_to_operand(values, layout)


@with_kernel("operand")
def to_fp8(values: Tensor, scale: Tensor) -> Tensor:
    """Contiguous, even of a transposed matrix, since FP8 matmuls want both sides laid out along their shared axis."""
    return rounded_to_fp8(values, scale)
