"""Cuts rows into prefill chunks, and caches the chunks' keys and values for other rows and later calls.

How a row is cut affects its rounding. So the cuts depend on the call's rows alone and never on what is cached, and a
restarted kernel gives the same bits.
"""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ..distributed.hardware import Hardware
from ..layers.packing import KVCache, Pack, lead_length, pack_documents
from ..models.model import Model
from ..protocol.messages import Lead, Progress, Prompt, Row, SamplingParams

# Cuts are at multiples of this, so that two calls cut a system prompt alike though their rows part a token apart.
GRAIN = 16
CPU_BYTES = 2**30
GPU_SHARE = 0.1


class Chunking(NamedTuple):
    stride: int
    """Every row is cut at each multiple of this, since a later call may share its prefix."""
    least_saving: int
    """Rows are also cut where they part, if that saves this many tokens, which is about what a pass costs."""


CPU_CHUNKING = Chunking(256, 64)
GPU_CHUNKING = Chunking(2048, 1024)


def chunking_of(model: Model) -> Chunking:
    return GPU_CHUNKING if model.hardware.is_gpu else CPU_CHUNKING


def common_length(first: Sequence[int], second: Sequence[int], known: int) -> int:
    while known + GRAIN <= len(first) and first[known : known + GRAIN] == second[known : known + GRAIN]:
        known += GRAIN
    return known


def find_cuts(rows: Sequence[list[int]], chunking: Chunking) -> list[list[int]]:
    """Each row's cuts, in order. The last may be at the row's end."""
    cuts_by_row: list[list[int]] = [[] for _ in rows]
    groups = [(sorted(range(len(rows)), key=rows.__getitem__), 0, [0])] if rows else []
    while groups:
        members, known, cuts = groups.pop()
        common = common_length(rows[members[0]], rows[members[-1]], known)
        cuts = [*cuts, *range((cuts[-1] // chunking.stride + 1) * chunking.stride, common + 1, chunking.stride)]
        if (len(members) - 1) * (common - cuts[-1]) >= chunking.least_saving:
            cuts.append(common)
        following = [(rows[member][common : common + GRAIN], member) for member in members]
        for tokens, pairs in groupby(following, key=lambda pair: pair[0]):
            group = [member for _, member in pairs]
            if len(tokens) == GRAIN:
                groups.append((group, common, cuts))
                continue
            for member in group:
                cuts_by_row[member] = cuts[1:]
    return cuts_by_row


def turn_cuts(tokens: Sequence[int], end_of_turn: int, chunking: Chunking) -> list[int]:
    """Each cut depends only on the tokens before it, so a conversation's next request has all the same cuts."""
    cuts = [0]
    for end, token in enumerate(tokens[:-1], 1):
        if end - cuts[-1] >= (chunking.least_saving if token == end_of_turn else chunking.stride):
            cuts.append(end)
    return cuts[1:]


def hash_tokens(parent: bytes, tokens: Sequence[int]) -> bytes:
    return hashlib.sha256(parent + array("i", tokens).tobytes()).digest()


def root_hash(lead: Lead, cache_key: Sequence[object]) -> bytes:
    root = hash_tokens(repr(cache_key).encode(), [lead.get("fresh", False)])
    for earlier in lead.get("earlier", []):
        root = hash_tokens(b"earlier" + root, earlier)
    return root


class ChunkedRow:
    """Chunks that may be cached, and then a tail that is computed together with other rows' tails."""

    def __init__(self, row: Row | Prompt, cuts: list[int], root: bytes) -> None:
        self.tokens = row["tokens"]
        self.lead: Lead = row
        self.cuts = cuts
        self.tail = self.tokens[self.end_of(len(cuts)) :]
        chunks = (self.tokens[start:end] for start, end in pairwise([0, *cuts]))
        self.hashes = list(accumulate(chunks, hash_tokens, initial=root))[1:]

    def end_of(self, chunks: int) -> int:
        return self.cuts[chunks - 1] if chunks else 0

    def length_after(self, chunks: int) -> int:
        """Earlier documents are computed with the first chunk."""
        return len(self.tokens) - self.end_of(chunks) + (0 if chunks else lead_length(self.lead))

    def chunks_shared_with(self, other: "ChunkedRow") -> int:
        return sum(left == right for left, right in zip(self.hashes, other.hashes, strict=False))


def chunk_rows(
    model: Model, rows: Sequence[Row | Prompt], first_wanted: Sequence[int], cache_key: Sequence[object]
) -> list[ChunkedRow]:
    """A chunk gives no hidden states, so a row is cut only up to the first position whose state is wanted."""
    if not model.supports_packing:
        # Only keys and values are cached, and such a model remembers more than those.
        first_wanted = [0] * len(rows)
    by_root: dict[bytes, list[int]] = {}
    for index, row in enumerate(rows):
        by_root.setdefault(root_hash(row, cache_key), []).append(index)
    chunked = {}
    for root, members in by_root.items():
        prefixes = [list(rows[index]["tokens"][: first_wanted[index]]) for index in members]
        for index, cuts in zip(members, find_cuts(prefixes, chunking_of(model)), strict=True):
            chunked[index] = ChunkedRow(rows[index], cuts, root)
    return [chunked[index] for index in range(len(rows))]


def chunk_conversation(model: Model, prompt: Prompt, params: SamplingParams, cache_key: Sequence[object]) -> ChunkedRow:
    cuts = turn_cuts(prompt["tokens"], params["stopTokens"][0], chunking_of(model)) if model.supports_packing else []
    return ChunkedRow(prompt, cuts, root_hash(prompt, cache_key))


def added_lengths(rows: Sequence[ChunkedRow]) -> list[int]:
    """The tokens that each row adds to a pass which holds the row before it."""
    shared = [0, *(row.chunks_shared_with(before) for before, row in pairwise(rows))]
    return [row.length_after(chunks) for row, chunks in zip(rows, shared, strict=False)]


def pack_tails(rows: Sequence[ChunkedRow], kv_caches: Sequence[KVCache | None], device: torch.device) -> Pack:
    leads: list[Lead] = [{} if row.cuts else row.lead for row in rows]
    return pack_documents([row.tail for row in rows], device, kv_caches, leads)


def bytes_of(chunk: KVCache) -> int:
    tensors: list[Tensor] = [part for pair in (chunk.latest or {}).values() for part in pair]
    for state in chunk.fast.values():
        updates = state.updates
        tensors += [*([] if updates.matrix is None else [updates.matrix]), *(updates.factors or ())]
        tensors += sum(state.open_chunk, ())
    return sum(tensor.nbytes for tensor in tensors)


class PrefixCache:
    """An LRU cache. The latest row's chunks stay whatever their size, and other rows' as far as they fit."""

    def __init__(self, hardware: Hardware) -> None:
        gpu_bytes = hardware.is_gpu and torch.cuda.get_device_properties(hardware.device).total_memory
        self.most_bytes = GPU_SHARE * gpu_bytes or CPU_BYTES
        self.clear()

    def clear(self) -> None:
        self.chunks: OrderedDict[bytes, KVCache] = OrderedDict()
        self.bytes = self.latest_row_chunks = 0

    def shrink(self) -> bool:
        """Keeps only the latest row's chunks from now on, and returns whether it held more."""
        if len(self.chunks) <= self.latest_row_chunks:
            return False
        self.most_bytes = 0
        return True

    def _touch(self, row_chunks: dict[bytes, KVCache]) -> None:
        # Last chunk first, so that no chunk outlives an earlier one, which it would keep in memory.
        for key, chunk in reversed(row_chunks.items()):
            if key not in self.chunks:
                self.bytes += bytes_of(self.chunks.setdefault(key, chunk))
            self.chunks.move_to_end(key)
        self.latest_row_chunks = len(row_chunks)
        while self.bytes > self.most_bytes and len(self.chunks) > len(row_chunks):
            self.bytes -= bytes_of(self.chunks.popitem(last=False)[1])

    def prefill_by_chunk(self, model: Model, row: ChunkedRow, progress: Progress) -> Iterator[tuple[KVCache, int]]:
        """Yields the row's KV cache after each chunk, and how many tokens were computed for that chunk.

        Each chunk has a pass to itself, so that what is cached is, to the bit, what would be computed.
        """
        kv_cache = KVCache()
        row_chunks: dict[bytes, KVCache] = {}
        for key, (start, end) in zip(row.hashes, pairwise([0, *row.cuts]), strict=True):
            is_cached = key in self.chunks
            if is_cached:
                progress(end - start)
            else:
                kv_cache.latest = {}
                leads = [] if start else [row.lead]
                pack = pack_documents([row.tokens[start:end]], model.hardware.device, [kv_cache], leads)
                model.hidden_states(pack, torch.zeros(1, dtype=torch.long), progress)
            row_chunks[key] = self.chunks.get(key, kv_cache)
            if not is_cached or len(row_chunks) == len(row.hashes):
                self._touch(row_chunks)
            kv_cache = row_chunks[key].fork()
            yield kv_cache, 0 if is_cached else end - start

    def prefill(self, model: Model, row: ChunkedRow, progress: Progress) -> KVCache | None:
        return [None, *(kv_cache for kv_cache, _ in self.prefill_by_chunk(model, row, progress))][-1]
