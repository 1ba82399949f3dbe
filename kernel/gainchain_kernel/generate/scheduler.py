"""Samples continuations of prompts and scores given ones, all from one reading of each prompt."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ..layers.packing import KVCache, Pack, pack_branches
from ..models.model import Model
from ..ops.kv_pages import BlockTable, tokens_in
from ..protocol.messages import Progress, SamplingParams
from .decode_runner import COMMON_PAGE_TOKENS, Batch, DecodeRunner
from .prefix_cache import ChunkedRow, PrefixCache, added_lengths, pack_rests
from .sampler import Sample

# A token that is only remembered takes far less memory than one in a pass, so a batch holds several passes' worth.
CPU_PASSES, GPU_PASSES = 16, 4
MOST_ROWS = 256


@dataclass(frozen=True)
class Limits:
    pass_tokens: int
    held_tokens: int
    note: Callable[[list[int]], None]
    """Is told each held prompt's tokens, for when memory runs out."""


def score_given(
    model: Model, memories: Sequence[KVCache], first: Tensor, given: list[list[int]], progress: Progress
) -> Tensor:
    totals = first[:, [tokens[0] for tokens in given]]
    if longer := {index: tokens for index, tokens in enumerate(given) if len(tokens) > 1}:
        branches = [tokens[:-1] for tokens in longer.values()]
        pack = pack_branches([memory.onward() for memory in memories], branches, model.hardware.device)
        # Progress is counted in prompt tokens, so here it only listens for cancellation.
        hidden = model.hidden_states(pack, None, lambda _: progress(0))
        following = [token for tokens in longer.values() for token in tokens[1:]] * len(memories)
        picked = model.log_probabilities(hidden)[range(len(following)), following].view(len(memories), -1)
        for index, part in zip(longer, picked.split(list(map(len, branches)), dim=1), strict=True):
            totals[:, index] += part.sum(1)
    return totals.cpu()


def pieces_in_common(rows: Sequence[ChunkedRow]) -> int:
    """None unless they fill a page, since a step would spend more on the padding than it saves."""
    pieces = min(map(rows[0].pieces_shared_with, rows)) if len(rows) > 1 else 0
    return pieces if pieces and rows[0].cuts[pieces - 1] >= COMMON_PAGE_TOKENS else 0


def store_common(stepper: DecodeRunner, pack: Pack, read: KVCache, pieces: int) -> list[BlockTable]:
    """Once for all rows. A cartridge has the positions below zero."""
    prefix, dtype = pack.prefix, stepper.model.hardware.dtype
    cartridge = [{layer: prefix.at(layer, dtype) for layer in prefix.layers}] if prefix else []
    common = [*cartridge, *read.past[:pieces]]
    return [stepper.common.store(-sum(map(tokens_in, cartridge)), common)] if common else []


def read_rests(
    model: Model, rows: Sequence[ChunkedRow], memories: Sequence[KVCache], progress: Progress
) -> tuple[Pack, Tensor]:
    """Adds each row's rest to its memory in one pass, and gives the log-probabilities of what follows."""
    for memory in memories:
        memory.keys = {}
    pack = pack_rests(rows, memories, model.hardware.device)
    ends = torch.tensor(list(accumulate(pack.lengths[: len(memories)]))) - 1
    return pack, model.log_probabilities(model.hidden_states(pack, ends, progress))


def sample_packed(
    model: Model,
    cache: PrefixCache,
    rows: Sequence[ChunkedRow],
    samples_of: Callable[[int], list[Sample]],
    decoding: SamplingParams,
    limits: Limits,
    progress: Progress,
) -> list[dict[str, Any]]:
    batch = Batch(stepper := DecodeRunner(model))
    pieces, common = pieces_in_common(rows), None
    given_tokens = sum(map(len, decoding["given"]))
    costs = [length + given_tokens for length in added_lengths(rows)]
    rooms = [row.length_after(pieces) + decoding["samples"] * decoding["maxNewTokens"] for row in rows]
    results: list[dict[str, Any]] = []

    def end_of_admitted() -> int:
        """Waiting prompts come in order, as many as fit one pass and the batch. One always fits an empty batch."""
        start = end = len(results)
        held, count = batch.rooms(), sum(len(writing.samples) for writing in batch.writings)
        while end < len(rows):
            count += decoding["samples"]
            fits_pass = end == start or sum(costs[start : end + 1]) <= limits.pass_tokens
            if held and not (fits_pass and sum(held) + rooms[end] <= limits.held_tokens and count <= MOST_ROWS):
                break
            held.append(rooms[end])
            end += 1
        limits.note(held)
        return end

    def admit(admitted: slice) -> None:
        nonlocal common
        memories = [cache.read(model, row, progress) for row in rows[admitted]]
        pack, first = read_rests(model, rows[admitted], memories, progress)
        given = score_given(model, memories, first, decoding["given"], progress)
        if common is None:
            common = store_common(stepper, pack, memories[0], pieces)
        samples = [samples_of(row) for row in range(admitted.start, admitted.stop)]
        batch.admit(samples, memories, first, common, pieces)
        for written, scores in zip(samples, given.tolist(), strict=True):
            results.append({"samples": [sample.tokens for sample in written], "given": array("d", scores)})

    while len(results) < len(rows) or batch.writings:
        if (end := end_of_admitted()) > len(results):
            admit(slice(len(results), end))
        else:
            batch.step()
            progress(0)
    return results
