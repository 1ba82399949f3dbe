import torch
import triton
import triton.language as tl
from torch import Tensor

from ..convolution import TAPS
from .operand import with_unit_stride

ROWS = 32
COLUMNS = 128


@triton.jit
def load_shifted(
    Inputs: tl.tensor, stride: tl.tensor, rows: tl.tensor, columns: tl.tensor, shift: tl.tensor, chunk: tl.tensor,
    height: tl.tensor, WIDTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    place = rows % chunk + shift
    is_seen = (rows < height) & (place >= 0) & (place < chunk)
    at = (rows + shift).to(tl.int64)[:, None] * stride + columns
    return tl.load(Inputs + at, is_seen[:, None] & (columns < WIDTH), 0.0).to(tl.float32)


@triton.jit(do_not_specialize=["chunk", "height"])
def forward_kernel(
    Inputs: tl.tensor, stride: tl.tensor, Taps: tl.tensor, Out: tl.tensor, chunk: tl.tensor, height: tl.tensor,
    TAPS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    sums = tl.zeros([ROWS, COLUMNS], tl.float32)
    for tap in tl.static_range(TAPS):
        weights = tl.load(Taps + tap * WIDTH + columns, columns < WIDTH, 0.0).to(tl.float32)
        sums += load_shifted(Inputs, stride, rows, columns, tap - TAPS // 2, chunk, height, WIDTH) * weights
    tl.store(Out + rows.to(tl.int64)[:, None] * WIDTH + columns, sums, (rows < height)[:, None] & (columns < WIDTH))


@triton.jit(do_not_specialize=["chunk", "height"])
def taps_kernel(
    Inputs: tl.tensor, stride: tl.tensor, Gradient: tl.tensor, Out: tl.tensor, chunk: tl.tensor, height: tl.tensor,
    TAPS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Each program's sums are stored separately, since atomic additions would round differently from run to run."""
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    gradient = load_shifted(Gradient, WIDTH, rows, columns, 0, chunk, height, WIDTH)
    for tap in tl.static_range(TAPS):
        inputs = load_shifted(Inputs, stride, rows, columns, tap - TAPS // 2, chunk, height, WIDTH)
        tl.store(Out + (tl.program_id(0) * TAPS + tap) * WIDTH + columns, tl.sum(inputs * gradient, 0), columns < WIDTH)


def grid_over(inputs: Tensor) -> tuple[int, int]:
    return triton.cdiv(len(inputs), ROWS), triton.cdiv(inputs.shape[1], COLUMNS)


def convolve(inputs: Tensor, taps: Tensor, chunk: int) -> Tensor:
    out = inputs.new_empty(inputs.shape)
    height, width = inputs.shape
    inputs = with_unit_stride(inputs)
    sizes = chunk, height, TAPS, width, ROWS, COLUMNS
    forward_kernel[grid_over(inputs)](inputs, inputs.stride(0), taps.contiguous(), out, *sizes)
    return out


def tap_gradients(inputs: Tensor, gradient: Tensor, chunk: int) -> Tensor:
    grid = grid_over(inputs)
    height, width = inputs.shape
    inputs = with_unit_stride(inputs)
    sums = inputs.new_empty(grid[0], TAPS, width, dtype=torch.float32)
    sizes = (chunk, height, TAPS, width, ROWS, COLUMNS)
    taps_kernel[grid](inputs, inputs.stride(0), gradient.contiguous(), sums, *sizes)
    return sums.sum(0).to(inputs.dtype)
