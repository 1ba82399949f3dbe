"""What each row's fast weights add to one new token. Their addresses are read from a table, as a graph needs."""

import torch
import triton
import triton.language as tl
from torch import Tensor

PROGRAMS_A_ROW = 128


@triton.jit
def matvec_kernel(
    Table: tl.tensor, Activations: tl.tensor, stride: tl.tensor, Out: tl.tensor, out_width: tl.tensor,
    IS_MATRIX: tl.constexpr, INNER: tl.constexpr, LINES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """A row's activations times its matrix, or times the activations that its factors hold."""
    row = tl.program_id(0)
    if IS_MATRIX:
        address = tl.load(Table + 4 * row)
        Lines, count = address.to(Out.dtype), tl.where(address == 0, 0, out_width)
    else:
        Lines, count = tl.load(Table + 4 * row + 2).to(Activations.dtype), tl.load(Table + 4 * row + 3).to(tl.int32)
    Lines = tl.multiple_of(Lines, 16)
    for first in range(tl.program_id(1) * LINES, count, tl.num_programs(1) * LINES):
        lines, sums = first + tl.arange(0, LINES), tl.zeros([LINES, BLOCK], tl.float32)
        for start in range(0, INNER, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            tile = tl.load(Lines + lines[:, None] * INNER + columns, (lines < count)[:, None] & (columns < INNER), 0.0)
            sums += tile.to(tl.float32) * tl.load(Activations + row * stride + columns, columns < INNER, 0.0).to(
                tl.float32
            )
        tl.store(Out + row * out_width + lines, tl.sum(sums, 1), lines < count)


@triton.jit
def combine_kernel(
    Table: tl.tensor, Overlaps: tl.tensor, overlap_width: tl.tensor, ByMatrix: tl.tensor, Out: tl.tensor,
    WIDTH: tl.constexpr, LINES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    Values = tl.multiple_of(tl.load(Table + 4 * row + 1).to(Out.dtype), 16)
    count, sums = tl.load(Table + 4 * row + 3).to(tl.int32), tl.zeros([LINES, BLOCK], tl.float32)
    for first in range(0, count, LINES):
        lines = first + tl.arange(0, LINES)
        tile = tl.load(Values + lines[:, None] * WIDTH + columns, (lines < count)[:, None] & (columns < WIDTH), 0.0)
        sums += tile.to(tl.float32) * tl.load(Overlaps + row * overlap_width + lines, lines < count, 0.0)[:, None]
    total = tl.sum(sums, 0)
    if tl.load(Table + 4 * row) != 0:
        total += tl.load(ByMatrix + row * WIDTH + columns, columns < WIDTH, 0.0)
    tl.store(Out + row * WIDTH + columns, total, columns < WIDTH)


def additions(table: Tensor, activations: Tensor, width: int) -> Tensor:
    """`table` has, for each row, the addresses of its matrix, values and activations, and the factors' length."""
    rows, inner = activations.shape
    # `Updates` multiplies its factors out before they have as many tokens as the matrix has rows.
    by_matrix, overlaps = (activations.new_empty(rows, width, dtype=torch.float32) for _ in range(2))
    for products, is_matrix in ((by_matrix, True), (overlaps, False)):
        matvec_kernel[(rows, PROGRAMS_A_ROW)](
            table, activations, activations.stride(0), products, width, is_matrix, inner, 4, 1024, num_warps=8
        )
    out = activations.new_empty(rows, width)
    combine_kernel[(rows, triton.cdiv(width, 64))](table, overlaps, width, by_matrix, out, width, 64, 64)
    return out
