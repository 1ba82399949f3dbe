"""Attention over a pack. Each document attends to itself alone, so none can see another."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..ops.attention_backends import (
    AttentionParams,
    Ragged,
    attend_batch,
    attend_ragged,
    attend_row,
    padded_length,
    suits_flash,
)
from .packing import KVCache, Pack, Span

# On an H100 cuDNN is faster than flash attention, but it takes only rows of one length. Rows that are padded to it are
# also copied, which only longer ones repay, and rows that go one at a time must each fill the GPU.
BATCH_FROM_TOKENS = 1024
PADDED_FROM_TOKENS = 3072
ALONE_FROM_TOKENS = 4096
LEAST_USEFUL_SHARE = 0.85
# Each branch gets a copy of its prompt's keys.
MOST_COPIED_KEYS = 2**17

Past = list[tuple[Tensor, Tensor]]
"""One layer's keys and values, by chunk."""


def past_of(span: Span, layer: int, cartridge: Past) -> Past:
    return [*cartridge, *(chunk[layer] for chunk in (span.kv_cache or KVCache()).past)]


def write_kv_caches(pack: Pack, layer: int, key: Tensor, value: Tensor) -> None:
    if not any(span.kv_cache and span.kv_cache.latest is not None for span in pack.spans):
        return
    # Values are a view of the projection's whole output, which they would keep alive.
    parts = key.contiguous().split(pack.lengths), value.contiguous().split(pack.lengths)
    for span, keys, values in zip(pack.spans, *parts, strict=True):
        if span.kv_cache and span.kv_cache.latest is not None:
            # A chunk that follows earlier documents is cached, and must not keep their keys alive.
            span.kv_cache.latest[layer] = (keys, values) if span.follows is None else (keys.clone(), values.clone())


def suits_batch(lengths: Sequence[int]) -> bool:
    padded = padded_length(lengths)
    if min(lengths) == padded:
        return padded >= BATCH_FROM_TOKENS
    useful = sum(length**2 for length in lengths) / (len(lengths) * padded**2)
    return padded >= PADDED_FROM_TOKENS and useful >= LEAST_USEFUL_SHARE


def attend_together(
    pack: Pack, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams, cartridge: Past
) -> Tensor | None:
    """One call for the whole pack, unless its branches would copy too much or its rows are long enough to go alone."""
    runs = [(past_of(span, layer, cartridge), count) for span in pack.spans for _, count in span.runs]
    lengths = [count for _, count in runs]
    key_lengths = [count + sum(len(keys) for keys, _ in past) for past, count in runs]
    if key_lengths != lengths:
        if len(runs) > len(pack.spans) and sum(key_lengths) > MOST_COPIED_KEYS:
            return None
        with_latest = zip(runs, key.split(lengths), value.split(lengths), strict=True)
        chunks = [chunk for (past, _), *latest in with_latest for chunk in (*past, latest)]
        key, value = map(torch.cat, zip(*chunks, strict=True))
    elif lengths and (params.window is None or params.window >= max(lengths)):
        if suits_batch(lengths):
            return attend_batch(query, key, value, params.scale, lengths)
        if sum(length**2 for length in lengths) >= ALONE_FROM_TOKENS * len(query):
            rows = zip(*(part.split(lengths) for part in (query, key, value)), strict=True)
            return torch.cat([attend_alone(q, k, v, params) for q, k, v in rows])
    pack.ragged = pack.ragged or Ragged.of(lengths, key_lengths, query.device)
    return attend_ragged(query, key, value, params, pack.ragged)


def attend_alone(query: Tensor, key: Tensor, value: Tensor, params: AttentionParams) -> Tensor:
    lengths = [len(query)]
    if len(query) >= PADDED_FROM_TOKENS:
        return attend_batch(query, key, value, params.scale, lengths)
    return attend_ragged(query, key, value, params, Ragged.of(lengths, lengths, query.device))


def packed_attention(
    pack: Pack, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams
) -> Tensor:
    """From tensors of [tokens, heads, width] to one of [tokens, heads * the values' width]."""
    if pack.paged:
        return pack.paged(layer, query, key, value, params)
    if pack.recorded is not None:
        pack.recorded[layer] = key, value
    cartridge = [pack.cartridge.at(layer, value.dtype)] if pack.cartridge else []
    write_kv_caches(pack, layer, key, value)
    if suits_flash(query, value, params):
        attended = attend_together(pack, layer, query, key, value, params, cartridge)
        if attended is not None:
            return attended.flatten(1)
    outputs = []
    parts = ((part,) if len(pack.spans) == 1 else part.split(pack.lengths) for part in (query, key, value))
    for span, queries, keys, values in zip(pack.spans, *parts, strict=True):
        if past := past_of(span, layer, cartridge):
            keys, values = map(torch.cat, zip(*past, (keys, values), strict=True))
        outputs.append(attend_row(queries, keys, values, params, span.branches).flatten(1))
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs)
