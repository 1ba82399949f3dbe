"""The pools' addresses are read from a table, so a CUDA graph holds no pool, and a pool can grow or be freed."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..attention_backends import AttentionParams

# Enough programs to fill a GPU, however few the rows.
WANTED_PROGRAMS = 256
MOST_SPLITS = 16
HIDDEN = tl.constexpr(-1e30)


@triton.jit
def scaled_scores(products: tl.tensor, scale: tl.tensor, SOFT_CAP: tl.constexpr) -> tl.tensor:
    scores = products * scale
    if SOFT_CAP is not None:
        scores = SOFT_CAP * (2 * tl.sigmoid(2 * scores / SOFT_CAP) - 1)
    return scores


@triton.jit
def attend_kernel(
    Query: tl.tensor, Key: tl.tensor, Value: tl.tensor, value_stride: tl.tensor, Addresses: tl.tensor, Rows: tl.tensor,
    Pages: tl.tensor, Out: tl.tensor, LogTotals: tl.tensor, scale: tl.tensor, WINDOW: tl.constexpr,
    SOFT_CAP: tl.constexpr, GROUP: tl.constexpr, GROUP_BLOCK: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
    PAGE: tl.constexpr,
) -> None:  # fmt: skip
    """One row's heads that share a key head, over a share of its pages. The first share also takes the new token."""
    row, head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    kv_heads, splits = tl.num_programs(1), tl.num_programs(2)
    members, columns, places = tl.arange(0, GROUP_BLOCK), tl.arange(0, BLOCK), tl.arange(0, PAGE)
    is_column, is_member = columns < WIDTH, members < GROUP
    heads = (row * kv_heads + head) * GROUP + members
    Keys = tl.multiple_of(tl.load(Addresses).to(Key.dtype), 16)
    Values = tl.multiple_of(tl.load(Addresses + 1).to(Key.dtype), 16)
    position, slot = tl.load(Rows + 4 * row), tl.load(Rows + 4 * row + 1)
    first_entry, end_entry = tl.load(Rows + 4 * row + 2).to(tl.int32), tl.load(Rows + 4 * row + 3).to(tl.int32)
    query = tl.load(Query + heads[:, None] * WIDTH + columns, is_member[:, None] & is_column, 0.0)
    key = tl.load(Key + (row * kv_heads + head) * WIDTH + columns, is_column, 0.0)
    value = tl.load(Value + row * value_stride + head * WIDTH + columns, is_column, 0.0)

    is_first = split == 0
    best = tl.where(
        is_first, scaled_scores(tl.sum(query.to(tl.float32) * key.to(tl.float32), 1), scale, SOFT_CAP), HIDDEN
    )
    total = tl.zeros([GROUP_BLOCK], tl.float32) + is_first.to(tl.float32)
    out = total[:, None] * value.to(tl.float32)[None, :]
    for entry in range(first_entry + split, end_entry, splits):
        page, start, count = tl.load(Pages + 3 * entry), tl.load(Pages + 3 * entry + 1), tl.load(Pages + 3 * entry + 2)
        at = ((page * kv_heads + head) * PAGE + places[:, None]) * WIDTH + columns
        is_seen = places < count
        if WINDOW is not None:
            is_seen &= start + places > position - WINDOW
        keys = tl.load(Keys + at, is_column[None, :], 0.0)
        scores = scaled_scores(tl.dot(query, tl.trans(keys), input_precision="ieee"), scale, SOFT_CAP)
        new_best = tl.maximum(best, tl.max(tl.where(is_seen, scores, HIDDEN), 1))
        kept, weights = tl.exp(best - new_best), tl.where(is_seen, tl.exp(scores - new_best[:, None]), 0.0)
        values = tl.load(Values + at, is_column[None, :], 0.0)
        out = tl.dot(weights.to(values.dtype), values, out * kept[:, None], input_precision="ieee")
        best, total = new_best, total * kept + tl.sum(weights, 1)

    total = tl.maximum(total, 1e-30)
    tl.store(
        Out + (heads[:, None] * splits + split) * WIDTH + columns, out / total[:, None], is_member[:, None] & is_column
    )
    if LogTotals is not None:
        tl.store(LogTotals + heads * splits + split, best + tl.log(total), is_member)
    if is_first:
        written = ((slot // PAGE * kv_heads + head) * PAGE + slot % PAGE) * WIDTH + columns
        tl.store(Keys + written, key, is_column)
        tl.store(Values + written, value, is_column)


@triton.jit(do_not_specialize=["splits"])
def join_kernel(
    Shares: tl.tensor, LogTotals: tl.tensor, Out: tl.tensor, splits: tl.tensor, SPLIT_BLOCK: tl.constexpr,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    head, columns, shares = tl.program_id(0), tl.arange(0, BLOCK), tl.arange(0, SPLIT_BLOCK)
    at = head * splits + shares
    outputs = tl.load(Shares + at[:, None] * WIDTH + columns, (shares < splits)[:, None] & (columns < WIDTH), 0.0)
    log_totals = tl.load(LogTotals + at, shares < splits, HIDDEN)
    weights = tl.exp(log_totals - tl.max(log_totals))
    tl.store(Out + head * WIDTH + columns, tl.sum(outputs * weights[:, None], 0) / tl.sum(weights), columns < WIDTH)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    params: AttentionParams,
    addresses: Tensor,
    rows: Tensor,
    pages: Tensor,
    page_tokens: int,
) -> Tensor:
    """`flatten_block_tables` describes the tables."""
    count, heads, width = query.shape
    kv_heads = key.shape[1]
    splits = min(MOST_SPLITS, triton.cdiv(WANTED_PROGRAMS, count * kv_heads))
    out = query.new_empty(count, heads * width)
    shares = query.new_empty(count, heads, splits, width, dtype=torch.float32) if splits > 1 else out
    log_totals = query.new_empty(count, heads, splits, dtype=torch.float32) if splits > 1 else None
    # tl.dot takes no side below 16.
    group_block, block = (max(16, triton.next_power_of_2(size)) for size in (heads // kv_heads, width))
    attend_kernel[(count, kv_heads, splits)](
        *(query, key, value, value.stride(0), addresses, rows, pages, shares, log_totals, params.scale),
        *(params.window, params.soft_cap, heads // kv_heads, group_block, width, block, page_tokens),
        num_stages=3 if block * query.element_size() <= 256 else 1,
    )
    if splits > 1:
        join_kernel[(count * heads,)](shares, log_totals, out, splits, MOST_SPLITS, width, block, num_warps=2)
    return out
