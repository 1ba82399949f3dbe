"""Several documents laid end to end in one pass, with no padding, and each one's KV cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy
import torch
from torch import Tensor

from ..ops.attention_backends import AttentionParams, Ragged
from ..ops.copies import to_device
from ..ops.kv_pages import KeysAndValues, tokens_in
from ..protocol.messages import Lead, Row
from .cartridge import Cartridge
from .fast_state import FastState

PROMPT = -1


@dataclass
class KVCache:
    """One document's keys, values and fast weights, from the passes so far."""

    past: tuple[KeysAndValues, ...] = ()
    """A chunk from each earlier pass."""
    fast: dict[tuple[int, int], FastState] = field(default_factory=dict)
    """By layer and branch."""
    latest: KeysAndValues | None = None
    """If set, the next pass writes its chunk here."""

    @property
    def length(self) -> int:
        return sum(map(tokens_in, self.past))

    def fork(self) -> "KVCache":
        """A copy for a later pass to extend. No tensor is copied."""
        return KVCache((*self.past, self.latest) if self.latest else self.past, dict(self.fast))


@dataclass
class Span:
    """The tokens of one document in a pass."""

    runs: list[tuple[int, int]]
    """Branch and token count, in order. A document read from its start has the one branch PROMPT."""
    kv_cache: KVCache | None = None
    branches: Tensor | None = None
    """For tokens behind a prompt: a row with each one's branch, and a row with its index in that branch."""
    follows: int | None = None
    """The span whose fast weights this one starts from. It lies later in the pack."""
    fresh: bool = False
    """Whether the document goes without the fast weights that the checkpoint carries."""

    @property
    def length(self) -> int:
        return sum(count for _, count in self.runs)


@dataclass
class Pack:
    tokens: Tensor
    positions: Tensor
    spans: list[Span]
    cartridge: Cartridge | None = None
    carried: dict[int, Tensor] = field(default_factory=dict)
    """The model sets `cartridge` and `carried`, if they are switched on. `positions` don't count the cartridge."""
    recorded: KeysAndValues | None = None
    """If set, gets each layer's keys and values."""
    fast_weight_sums: dict[int, Tensor] | None = None
    """If set, each document's final fast weights are added to it, by layer."""
    paged: Callable[[int, Tensor, Tensor, Tensor, AttentionParams], Tensor] | None = None
    """In a step of decoding, the attention of all its rows."""
    fast_step: Callable[[Any, int, Tensor, Tensor], Tensor] | None = None
    """In a step of decoding, what the rows' fast weights add in a layer."""
    ragged: Ragged | None = None
    """Made once for all layers."""

    @property
    def lengths(self) -> list[int]:
        return [span.length for span in self.spans]


def pack_documents(
    documents: Sequence[Sequence[int]],
    device: torch.device,
    kv_caches: Sequence[KVCache | None] = (),
    leads: Sequence[Lead] = (),
) -> Pack:
    """The leads' earlier documents are packed last, so that they don't move the documents that they precede."""
    laid = list(documents)
    spans = [Span([(PROMPT, len(tokens))], kv_caches[i] if kv_caches else None) for i, tokens in enumerate(documents)]
    for index, lead in enumerate(leads):
        span = spans[index]
        for tokens in reversed(lead.get("earlier", [])):
            span.follows = len(spans)
            span = Span([(PROMPT, len(tokens))])
            laid.append(tokens)
            spans.append(span)
        span.fresh = lead.get("fresh", False)
    positions = [torch.arange(span.length) + (span.kv_cache.length if span.kv_cache else 0) for span in spans]
    joined = torch.cat([as_indices(tokens) for tokens in laid])
    return Pack(to_device(joined, device), to_device(torch.cat(positions), device), spans)


def pack_rows(rows: Sequence[Row], device: torch.device) -> Pack:
    return pack_documents([row["tokens"] for row in rows], device, leads=rows)


def as_indices(values: Sequence[int]) -> Tensor:
    """By way of numpy, which reads the controller's arrays as buffers. torch would go through them one by one."""
    return torch.from_numpy(numpy.asarray(values, dtype=numpy.int64))


def lead_length(lead: Lead) -> int:
    return sum(map(len, lead.get("earlier", [])))


def pack_branches(kv_caches: Sequence[KVCache], branches: Sequence[Sequence[int]], device: torch.device) -> Pack:
    """The same branches behind each memory."""
    runs = [(branch, len(tokens)) for branch, tokens in enumerate(branches)]
    places = torch.tensor([(branch, place) for branch, count in runs for place in range(count)], device=device).T
    return Pack(
        torch.tensor([token for tokens in branches for token in tokens] * len(kv_caches), device=device),
        torch.cat([places[1] + kv_cache.length for kv_cache in kv_caches]),
        [Span(runs, kv_cache, places) for kv_cache in kv_caches],
    )


def micro_batches(lengths: Sequence[int], budget: int) -> list[range]:
    """Consecutive rows of at most `budget` tokens together. A longer row goes alone."""
    batches = []
    start = total = 0
    for index, length in enumerate(lengths):
        if index > start and total + length > budget:
            batches.append(range(start, index))
            start = index
            total = 0
        total += length
    return [*batches, range(start, len(lengths))] if lengths else []
