import torch
import triton
import triton.language as tl
from torch import Tensor

from ..elementwise import Norm
from ..operand import Layout, Operand
from .operand import destination, row_block, store_row, with_unit_stride


@triton.jit
def forward_kernel(
    Hidden: tl.tensor, Update: tl.tensor, update_stride: tl.tensor, Summed: tl.tensor, Weight: tl.tensor,
    epsilon: tl.tensor, offset: tl.tensor, Out: tl.tensor, OutFp8: tl.tensor, OutScale: tl.tensor,
    out_stride: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    is_inside = columns < WIDTH
    gain = tl.load(Weight + columns, is_inside, 0.0).to(tl.float32) + offset
    hidden = tl.load(Hidden + row * WIDTH + columns, is_inside, 0.0).to(tl.float32)
    if Update is not None:
        update = tl.load(Update + row * update_stride + columns, is_inside, 0.0).to(tl.float32)
        summed = (hidden + update).to(Summed.dtype.element_ty)
        tl.store(Summed + row * WIDTH + columns, summed, is_inside)
        hidden = summed.to(tl.float32)
    normed = hidden * tl.rsqrt(tl.sum(hidden * hidden) / WIDTH + epsilon) * gain
    store_row(normed, Out, OutFp8, OutScale, out_stride, row, columns, is_inside)


def add_rms_norm(hidden: Tensor, update: Tensor | None, norm: Norm, layout: Layout | None) -> tuple[Tensor, Operand]:
    rows, width = hidden.shape
    hidden = hidden.contiguous()
    summed = hidden if update is None else torch.empty_like(hidden)
    operand = Operand.empty(hidden, [width], layout)
    forward_kernel[(rows,)](hidden, *strided(update), summed, *norm, *destination(operand), width, **row_block(width))
    return summed, operand


def strided(values: Tensor | None) -> tuple[Tensor | None, int]:
    if values is None:
        return None, 0
    values = with_unit_stride(values)
    return values, values.stride(0)


@triton.jit
def backward_kernel(
    Inputs: tl.tensor, input_stride: tl.tensor, Gradient: tl.tensor, gradient_stride: tl.tensor, Residual: tl.tensor,
    residual_stride: tl.tensor, Normed: tl.tensor, Weight: tl.tensor, epsilon: tl.tensor, offset: tl.tensor,
    Out: tl.tensor, OutFp8: tl.tensor, OutScale: tl.tensor, out_stride: tl.tensor, WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    is_inside = columns < WIDTH
    gain = tl.load(Weight + columns, is_inside, 0.0).to(tl.float32) + offset
    inputs = tl.load(Inputs + row * input_stride + columns, is_inside, 0.0).to(tl.float32)
    gradient = tl.load(Gradient + row * gradient_stride + columns, is_inside, 0.0).to(tl.float32) * gain
    residual = 0.0
    if Residual is not None:
        residual = tl.load(Residual + row * residual_stride + columns, is_inside, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(inputs * inputs) / WIDTH + epsilon)
    unit = inputs * scale
    if Normed is not None:
        tl.store(Normed + row * WIDTH + columns, unit * gain, is_inside)
    total = (gradient - unit * (tl.sum(gradient * unit) / WIDTH)) * scale + residual
    store_row(total, Out, OutFp8, OutScale, out_stride, row, columns, is_inside)


def rms_norm_backward(
    inputs: Tensor, gradient: Tensor, residual: Tensor | None, norm: Norm, layout: Layout | None, repeats_forward: bool
) -> tuple[Operand, Tensor | None]:
    rows, width = inputs.shape
    operand = Operand.empty(inputs, [width], layout)
    normed = inputs.new_empty(rows, width) if repeats_forward else None
    sources = (*strided(inputs), *strided(gradient), *strided(residual))
    backward_kernel[(rows,)](*sources, normed, *norm, *destination(operand), width, **row_block(width))
    return operand, normed
