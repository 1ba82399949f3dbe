from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..operand import FP8, FP8_MAX, FP8_TOP, Layout, Operand

TOP = tl.constexpr(FP8_TOP)
MAX = tl.constexpr(FP8_MAX)


def destination(operand: Operand) -> tuple[Any, ...]:
    """A kernel's arguments `Out`, `OutFp8`, `OutScale` and `out_stride`."""
    assert operand.buffer is not None
    return operand.buffer, operand.fp8, operand.scale, operand.buffer.stride(0)


def row_block(width: int) -> dict[str, int]:
    """For a kernel that holds a whole row in registers."""
    block = triton.next_power_of_2(width)
    return {"BLOCK": block, "num_warps": min(16, max(1, block // 512))}


@triton.jit
def store_scale(OutScale: tl.tensor, row: tl.tensor, largest: tl.tensor) -> tl.tensor:
    """Returns the factor that takes the row into FP8's range."""
    scale = tl.maximum(largest, 1e-30) / TOP
    tl.store(OutScale + row, scale)
    return 1 / scale


@triton.jit
def store_row(
    values: tl.tensor, Out: tl.tensor, OutFp8: tl.tensor, OutScale: tl.tensor, out_stride: tl.tensor, row: tl.tensor,
    columns: tl.tensor, is_inside: tl.tensor,
) -> None:  # fmt: skip
    values = values.to(Out.dtype.element_ty)
    tl.store(Out + row * out_stride + columns, values, is_inside)
    if OutFp8 is not None:
        exact = tl.where(is_inside, values.to(tl.float32), 0.0)
        scaled = exact * store_scale(OutScale, row, tl.max(tl.abs(exact)))
        tl.store(OutFp8 + row * out_stride + columns, scaled.to(OutFp8.dtype.element_ty), is_inside)


@triton.jit
def quantise_stored_row(
    Out: tl.tensor, OutFp8: tl.tensor, OutScale: tl.tensor, out_stride: tl.tensor, row: tl.tensor, largest: tl.tensor,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """For a row that was written in pieces. It is read back from the cache."""
    factor = store_scale(OutScale, row, largest.to(Out.dtype.element_ty).to(tl.float32))
    tl.debug_barrier()
    for start in range(0, WIDTH, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        scaled = tl.load(Out + row * out_stride + columns, columns < WIDTH).to(tl.float32) * factor
        tl.store(OutFp8 + row * out_stride + columns, scaled.to(OutFp8.dtype.element_ty), columns < WIDTH)


@triton.jit
def copy_kernel(
    Values: tl.tensor, stride: tl.tensor, Out: tl.tensor, OutFp8: tl.tensor, OutScale: tl.tensor, out_stride: tl.tensor,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    values = tl.load(Values + row * stride + columns, columns < WIDTH)
    store_row(values, Out, OutFp8, OutScale, out_stride, row, columns, columns < WIDTH)


def with_unit_stride(values: Tensor) -> Tensor:
    return values if values.stride(-1) == 1 else values.contiguous()


def copy_to_operand(values: Tensor, layout: Layout) -> Operand:
    rows, width = values.shape
    values = with_unit_stride(values)
    operand = Operand.empty(values, [width], layout)
    copy_kernel[(rows,)](values, values.stride(0), *destination(operand), width, **row_block(width))
    return operand


@triton.jit
def fp8_kernel(
    Values: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor, Scale: tl.tensor, Out: tl.tensor,
    height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    is_inside = (rows < height)[:, None] & (columns < width)
    values = tl.load(Values + rows[:, None] * row_stride + columns * column_stride, is_inside).to(tl.float32)
    factors = 1 / tl.load(Scale + rows, rows < height, 1.0)
    clamped = tl.clamp(values * factors[:, None], -MAX, MAX).to(Out.dtype.element_ty)
    tl.store(Out + rows[:, None] * width + columns, clamped, is_inside)


def to_fp8(values: Tensor, scale: Tensor) -> Tensor:
    rows, width = values.shape
    out = torch.empty(rows, width, dtype=FP8, device=values.device)
    grid = (triton.cdiv(width, 128), triton.cdiv(rows, 64))
    fp8_kernel[grid](values, *values.stride(), scale, out, rows, width, 64, 128, num_warps=8)
    return out
