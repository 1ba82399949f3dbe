"""One program for each token. It holds the first and the second halves of all its heads as two tiles."""

from collections.abc import Sequence
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ..elementwise import Norm, Rotation
from ..operand import Layout, Operand
from .operand import destination, quantise_stored_row


@triton.constexpr_function
def padded(size: int) -> int:
    return 1 << (size - 1).bit_length()


@triton.jit
def tile(HEADS: tl.constexpr, HALF: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    heads, columns = tl.arange(0, padded(HEADS))[:, None], tl.arange(0, padded(HALF))[None, :]
    return heads * 2 * HALF + columns, (heads < HEADS) & (columns < HALF)


@triton.jit
def load_halves(Heads: tl.tensor, HEADS: tl.constexpr, HALF: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    offsets, is_inside = tile(HEADS, HALF)
    first, second = tl.load(Heads + offsets, is_inside, 0.0), tl.load(Heads + HALF + offsets, is_inside, 0.0)
    return first.to(tl.float32), second.to(tl.float32)


@triton.jit
def store_halves(
    Heads: tl.tensor, first: tl.tensor, second: tl.tensor, HEADS: tl.constexpr, HALF: tl.constexpr
) -> tl.tensor:
    """Returns the largest magnitude."""
    offsets, is_inside = tile(HEADS, HALF)
    tl.store(Heads + offsets, first, is_inside)
    tl.store(Heads + HALF + offsets, second, is_inside)
    return tl.max(tl.maximum(tl.abs(first), tl.abs(second)))


@triton.jit
def inverse_rms(first: tl.tensor, second: tl.tensor, epsilon: tl.tensor, HALF: tl.constexpr) -> tl.tensor:
    return tl.rsqrt(tl.sum(first * first + second * second, 1, keep_dims=True) / (2 * HALF) + epsilon)


@triton.jit
def rotate_heads(
    Heads: tl.tensor, Weight: tl.tensor, epsilon: tl.tensor, offset: tl.tensor, Cosine: tl.tensor, Sine: tl.tensor,
    Out: tl.tensor, HEADS: tl.constexpr, HALF: tl.constexpr,
) -> None:  # fmt: skip
    first, second = load_halves(Heads, HEADS, HALF)
    cosine, sine = load_halves(Cosine, 1, HALF)[0], load_halves(Sine, 1, HALF)[0]
    if Weight is not None:
        first_gain, second_gain = load_halves(Weight, 1, HALF)
        scale = inverse_rms(first, second, epsilon, HALF)
        first, second = first * scale * (first_gain + offset), second * scale * (second_gain + offset)
    store_halves(Out, first * cosine - second * sine, second * cosine + first * sine, HEADS, HALF)


@triton.jit
def forward_kernel(
    Query: tl.tensor, query_stride: tl.tensor, Key: tl.tensor, key_stride: tl.tensor, QueryWeight: tl.tensor,
    KeyWeight: tl.tensor, epsilon: tl.tensor, offset: tl.tensor, Cosine: tl.tensor, Sine: tl.tensor,
    QueryOut: tl.tensor, KeyOut: tl.tensor, HEADS: tl.constexpr, KV_HEADS: tl.constexpr, HALF: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    Cosine, Sine = Cosine + row * 2 * HALF, Sine + row * 2 * HALF
    QueryOut, KeyOut = QueryOut + row * HEADS * 2 * HALF, KeyOut + row * KV_HEADS * 2 * HALF
    if tl.program_id(1) == 0:
        rotate_heads(Query + row * query_stride, QueryWeight, epsilon, offset, Cosine, Sine, QueryOut, HEADS, HALF)
    else:
        rotate_heads(Key + row * key_stride, KeyWeight, epsilon, offset, Cosine, Sine, KeyOut, KV_HEADS, HALF)


@triton.jit
def rotate_heads_back(
    Gradient: tl.tensor, Heads: tl.tensor, heads_at: tl.tensor, Weight: tl.tensor, epsilon: tl.tensor,
    offset: tl.tensor, cosine: tl.tensor, sine: tl.tensor, Out: tl.tensor, HEADS: tl.constexpr, HALF: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    of_first, of_second = load_halves(Gradient, HEADS, HALF)
    of_first, of_second = of_first * cosine + of_second * sine, of_second * cosine - of_first * sine
    if Weight is not None:
        first_gain, second_gain = load_halves(Weight, 1, HALF)
        of_first, of_second = of_first * (first_gain + offset), of_second * (second_gain + offset)
        first, second = load_halves(Heads + heads_at, HEADS, HALF)
        scale = inverse_rms(first, second, epsilon, HALF)
        along = tl.sum(of_first * first + of_second * second, 1, keep_dims=True) * scale * scale / (2 * HALF)
        of_first, of_second = (of_first - first * along) * scale, (of_second - second * along) * scale
    return store_halves(Out, of_first, of_second, HEADS, HALF)


@triton.jit
def backward_kernel(
    OfQuery: tl.tensor, OfKey: tl.tensor, OfValue: tl.tensor, Query: tl.tensor, query_stride: tl.tensor, Key: tl.tensor,
    key_stride: tl.tensor, QueryWeight: tl.tensor, KeyWeight: tl.tensor, epsilon: tl.tensor, offset: tl.tensor,
    Cosine: tl.tensor, Sine: tl.tensor, Out: tl.tensor, OutFp8: tl.tensor, OutScale: tl.tensor, out_stride: tl.tensor,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, HALF: tl.constexpr,
) -> None:  # fmt: skip
    QUERIES: tl.constexpr = HEADS * 2 * HALF
    KEYS: tl.constexpr = KV_HEADS * 2 * HALF
    row = tl.program_id(0).to(tl.int64)
    Row = Out + row * out_stride
    cosine, sine = load_halves(Cosine + row * 2 * HALF, 1, HALF)[0], load_halves(Sine + row * 2 * HALF, 1, HALF)[0]
    first, second = load_halves(OfValue + row * KEYS, KV_HEADS, HALF)
    in_queries = rotate_heads_back(
        OfQuery + row * QUERIES, Query, row * query_stride, QueryWeight, epsilon, offset, cosine, sine, Row, HEADS, HALF
    )
    in_keys = rotate_heads_back(
        OfKey + row * KEYS,
        Key,
        row * key_stride,
        KeyWeight,
        epsilon,
        offset,
        cosine,
        sine,
        Row + QUERIES,
        KV_HEADS,
        HALF,
    )
    in_values = store_halves(Row + QUERIES + KEYS, first, second, KV_HEADS, HALF)
    if OutFp8 is not None:
        largest = tl.maximum(in_queries, tl.maximum(in_keys, in_values))
        quantise_stored_row(Out, OutFp8, OutScale, out_stride, row, largest, QUERIES + 2 * KEYS, 2048)


def sources(heads: Sequence[Tensor], norms: Sequence[Norm], rotation: Rotation) -> list[Any]:
    strided: list[Any] = [argument for part in heads for argument in (part, part.stride(0))]
    strided = strided or [None, 0, None, 0]
    weights = [norms[0].weight, *norms[1]] if norms else [None, None, 0.0, 0.0]
    return [*strided, *weights, rotation.cosine.contiguous(), rotation.sine.contiguous()]


def rotate(heads: Sequence[Tensor], norms: Sequence[Norm], rotation: Rotation) -> list[Tensor]:
    tokens, query_heads, width = heads[0].shape
    key_heads = heads[1].shape[1]
    rotated = [part.new_empty(part.shape) for part in heads]
    forward_kernel[(tokens, 2)](*sources(heads, norms, rotation), *rotated, query_heads, key_heads, width // 2)
    return rotated


def rotate_backward(
    gradients: Sequence[Tensor],
    heads: Sequence[Tensor],
    norms: Sequence[Norm],
    rotation: Rotation,
    layout: Layout | None,
) -> Operand:
    tokens, query_heads, width = gradients[0].shape
    key_heads = gradients[1].shape[1]
    operand = Operand.empty(gradients[0], [part.shape[1] * width for part in gradients], layout)
    arguments = (*map(Tensor.contiguous, gradients), *sources(heads, norms, rotation), *destination(operand))
    backward_kernel[(tokens,)](*arguments, query_heads, key_heads, width // 2, num_warps=8)
    return operand
