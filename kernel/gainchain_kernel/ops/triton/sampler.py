"""Finds the score at which a row's running total reaches the draw by bisection, so nothing is sorted or waited for."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# Scores this many temperatures below the best have less than 1e-7 of the mass between them.
REACH = tl.constexpr(30.0)


@triton.jit
def load_block(Scores: tl.tensor, start: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    tokens = start + tl.arange(0, BLOCK)
    return tl.load(Scores + tokens, tokens < WIDTH, -float("inf")).to(tl.float32)


@triton.jit
def split_at(
    Scores: tl.tensor, threshold: tl.tensor, best: tl.tensor, sharpness: tl.tensor, WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """The mass of the scores above the threshold, the least of those, and the greatest of the rest."""
    mass = tl.zeros([BLOCK], tl.float32)
    least, greatest = tl.full([BLOCK], float("inf"), tl.float32), tl.full([BLOCK], -float("inf"), tl.float32)
    for start in tl.range(0, WIDTH, BLOCK, num_stages=3):
        scores = load_block(Scores, start, WIDTH, BLOCK)
        is_above = scores > threshold
        mass += tl.where(is_above, tl.exp((scores - best) * sharpness), 0.0)
        least = tl.where(is_above, tl.minimum(least, scores), least)
        greatest = tl.where(is_above, greatest, tl.maximum(greatest, scores))
    return tl.sum(mass), tl.min(least), tl.max(greatest)


@triton.jit
def locate(
    Scores: tl.tensor, target: tl.tensor, best: tl.tensor, sharpness: tl.tensor, WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """The score at which the running total reaches `target`, how many of its ties that takes, and the total there."""
    low, high, above = best - REACH / sharpness, best, 0.0
    while low < high:
        middle = (low + high) / 2
        mass, least, greatest = split_at(Scores, tl.where(middle < high, middle, low), best, sharpness, WIDTH, BLOCK)
        if mass >= target:
            low = least
        else:
            high, above = greatest, mass
    each = tl.exp((high - best) * sharpness)
    ties = tl.clamp(tl.ceil((target - above) / each), 1.0, WIDTH)
    return high, ties.to(tl.int32), above + ties * each


@triton.jit
def sampler_kernel(
    Scores: tl.tensor, Settings: tl.tensor, Tokens: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    Scores += row * WIDTH
    draw, temperature = tl.load(Settings + 3 * row), tl.load(Settings + 3 * row + 1)
    top_p = tl.load(Settings + 3 * row + 2)
    greatest, first = tl.full([BLOCK], -float("inf"), tl.float32), tl.zeros([BLOCK], tl.int32)
    for start in tl.range(0, WIDTH, BLOCK, num_stages=3):
        scores = load_block(Scores, start, WIDTH, BLOCK)
        greatest, first = tl.maximum(greatest, scores), tl.where(scores > greatest, start, first)
    best = tl.max(greatest)
    token = tl.min(tl.where(greatest == best, first + tl.arange(0, BLOCK), WIDTH - 1))
    if temperature > 0:
        sharpness = 1 / temperature
        total = split_at(Scores, -float("inf"), best, sharpness, WIDTH, BLOCK)[0]
        if top_p < 1:
            total = tl.minimum(total, locate(Scores, top_p * total, best, sharpness, WIDTH, BLOCK)[2])
        score, ties, _ = locate(Scores, draw * total, best, sharpness, WIDTH, BLOCK)
        last_tie = -1
        for start in range(0, WIDTH, BLOCK):
            is_tied = load_block(Scores, start, WIDTH, BLOCK) == score
            count = tl.sum(is_tied.to(tl.int32))
            if count > 0 and ties > 0:
                is_taken = is_tied & (tl.cumsum(is_tied.to(tl.int32)) <= ties)
                last_tie = tl.max(tl.where(is_taken, start + tl.arange(0, BLOCK), -1))
            ties -= count
        token = tl.where(last_tie >= 0, last_tie, token)
    tl.store(Tokens + row, token)


def sample_tokens(scores: Tensor, settings: Tensor) -> Tensor:
    rows, width = scores.shape
    scores = scores.contiguous()
    tokens = scores.new_empty(rows, dtype=torch.long)
    block = min(8192, triton.next_power_of_2(width))
    sampler_kernel[(rows,)](scores, settings, tokens, width, block, num_warps=16)
    return tokens
