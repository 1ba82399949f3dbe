import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def softmax_kernel(
    Logits: tl.tensor, RowWeights: tl.tensor, LogTotals: tl.tensor, Out: tl.tensor, WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    best, total = -1e30, 0.0
    for start in range(0, WIDTH, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        logits = tl.load(Logits + row * WIDTH + columns, columns < WIDTH, -float("inf")).to(tl.float32)
        new_best = tl.maximum(best, tl.max(logits))
        best, total = new_best, total * tl.exp(best - new_best) + tl.sum(tl.exp(logits - new_best))
    log_total = best + tl.log(total)
    tl.store(LogTotals + row, log_total)
    if Out is not None:
        weight = tl.load(RowWeights + row)
        for start in range(0, WIDTH, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            logits = tl.load(Logits + row * WIDTH + columns, columns < WIDTH).to(tl.float32)
            tl.store(Out + row * WIDTH + columns, tl.exp(logits - log_total) * weight, columns < WIDTH)


def weighted_softmax(logits: Tensor, row_weights: Tensor | None) -> tuple[Tensor, Tensor | None]:
    rows, width = logits.shape
    logits = logits.contiguous()
    log_totals = logits.new_empty(rows, dtype=torch.float32)
    out = None if row_weights is None else torch.empty_like(logits)
    softmax_kernel[(rows,)](logits, row_weights, log_totals, out, width, 8192, num_warps=16)
    return log_totals, out
