"""Where the rows of a call are cut into pieces, which are read one at a time and may be cached.

How a row is cut affects its rounding. So the cuts depend on the call's rows alone and never on what is cached, and a
restarted kernel gives the same bits.
"""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import torch
from torch import Tensor

from ..distributed.hardware import Hardware
from ..layers.packing import KVCache, Pack, lead_length, pack_documents
from ..models.model import Model
from ..protocol.messages import Lead, Progress, Prompt

# Cuts are at multiples of this, so that two calls cut a system prompt alike though their rows part a token apart.
GRAIN = 16


@dataclass(frozen=True)
class Chunking:
    stride: int
    """Every row is cut at each multiple of this, since a later call may begin as it does."""
    worth: int
    """Rows are also cut where they part, if that saves this many tokens, which is about what a pass costs."""


CPU_CHUNKING, GPU_CHUNKING = Chunking(256, 64), Chunking(2048, 1024)


def common_length(first: Sequence[int], second: Sequence[int], known: int) -> int:
    while known + GRAIN <= len(first) and first[known : known + GRAIN] == second[known : known + GRAIN]:
        known += GRAIN
    return known


def find_cuts(rows: Sequence[list[int]], chunking: Chunking) -> list[list[int]]:
    """Each row's cuts, in order. The last may be at the row's end."""
    found: list[list[int]] = [[] for _ in rows]
    groups = [(sorted(range(len(rows)), key=rows.__getitem__), 0, [0])] if rows else []
    while groups:
        members, known, cuts = groups.pop()
        common = common_length(rows[members[0]], rows[members[-1]], known)
        cuts = [*cuts, *range((cuts[-1] // chunking.stride + 1) * chunking.stride, common + 1, chunking.stride)]
        if (len(members) - 1) * (common - cuts[-1]) >= chunking.worth:
            cuts.append(common)
        following = [(rows[member][common : common + GRAIN], member) for member in members]
        for tokens, pairs in groupby(following, key=lambda pair: pair[0]):
            group = [member for _, member in pairs]
            if len(tokens) == GRAIN:
                groups.append((group, common, cuts))
                continue
            for member in group:
                found[member] = cuts[1:]
    return found


def turn_cuts(tokens: Sequence[int], end_of_turn: int, chunking: Chunking) -> list[int]:
    """For a conversation. Each cut depends only on the tokens before it, so its next request begins with them all."""
    cuts = [0]
    for end, token in enumerate(tokens[:-1], 1):
        if end - cuts[-1] >= (chunking.worth if token == end_of_turn else chunking.stride):
            cuts.append(end)
    return cuts[1:]


CPU_BYTES, GPU_SHARE = 2**30, 0.1


@dataclass(frozen=True)
class ChunkedRow:
    tokens: Sequence[int]
    lead: Lead
    cuts: list[int]
    names: list[bytes]
    """For each piece, a digest of all that it depends on besides the weights."""

    @property
    def start(self) -> int:
        """Of the rest, which is read together with other rows'."""
        return self.cuts[-1] if self.cuts else 0

    def pieces_shared_with(self, other: "ChunkedRow") -> int:
        return sum(own == theirs for own, theirs in zip(self.names, other.names, strict=False))

    def length_after(self, pieces: int) -> int:
        return len(self.tokens) - self.cuts[pieces - 1] if pieces else len(self.tokens) + lead_length(self.lead)


def digest(before: bytes, tokens: Sequence[int]) -> bytes:
    return hashlib.sha256(before + array("i", tokens).tobytes()).digest()


def chunking_of(model: Model) -> Chunking:
    return GPU_CHUNKING if model.hardware.is_gpu else CPU_CHUNKING


def origin_of(lead: Lead, switches: Sequence[object]) -> bytes:
    origin = digest(repr(switches).encode(), [lead.get("fresh", False)])
    for earlier in lead.get("earlier", []):
        origin = digest(b"earlier" + origin, earlier)
    return origin


def named(tokens: Sequence[int], lead: Lead, cuts: list[int], origin: bytes) -> ChunkedRow:
    names = [origin]
    for first, end in pairwise([0, *cuts]):
        names.append(digest(names[-1], tokens[first:end]))
    return ChunkedRow(tokens, lead, cuts, names[1:])


def chunk_rows(
    model: Model, rows: Sequence[tuple[Sequence[int], Lead]], first_wanted: Sequence[int], switches: Sequence[object]
) -> list[ChunkedRow]:
    """A piece gives no hidden states, so a row is cut only up to the first position whose state is wanted."""
    by_origin: dict[bytes, list[int]] = {}
    for index, (_, lead) in enumerate(rows):
        by_origin.setdefault(origin_of(lead, switches), []).append(index)
    found = {}
    for origin, members in by_origin.items():
        starts = [list(rows[index][0][: first_wanted[index]]) for index in members]
        for index, cuts in zip(members, find_cuts(starts, chunking_of(model)), strict=True):
            found[index] = named(*rows[index], cuts, origin)
    return [found[index] for index in range(len(rows))]


def chunk_conversation(model: Model, prompt: Prompt, end_of_turn: int, switches: Sequence[object]) -> ChunkedRow:
    cuts = turn_cuts(prompt["tokens"], end_of_turn, chunking_of(model))
    return named(prompt["tokens"], prompt, cuts, origin_of(prompt, switches))


def added_lengths(rows: Sequence[ChunkedRow]) -> list[int]:
    """The tokens that each row adds to a pass which holds the row before it."""
    shared = [0, *(row.pieces_shared_with(before) for before, row in pairwise(rows))]
    return [row.length_after(pieces) for row, pieces in zip(rows, shared, strict=False)]


def size_of(memory: KVCache) -> int:
    tensors: list[Tensor] = [part for pair in (memory.keys or {}).values() for part in pair]
    for state in memory.fast.values():
        matrix, factors = state.updates.matrix, state.updates.factors
        tensors += [*([] if matrix is None else [matrix]), *(factors or ()), *sum(state.open_chunk, ())]
    return sum(tensor.nbytes for tensor in tensors)


class PrefixCache:
    """The latest row's pieces stay whatever their size, and those of others as far as they fit."""

    def __init__(self, hardware: Hardware) -> None:
        gpu_bytes = hardware.is_gpu and torch.cuda.get_device_properties(hardware.device).total_memory
        self.most_bytes = GPU_SHARE * gpu_bytes or CPU_BYTES
        self.pieces: OrderedDict[bytes, KVCache] = OrderedDict()
        self.bytes = self.latest_pieces = 0

    def clear(self) -> None:
        self.pieces.clear()
        self.bytes = self.latest_pieces = 0

    def shrink(self) -> bool:
        """Keeps only the latest row's from now on, and says whether it held more."""
        if len(self.pieces) <= self.latest_pieces:
            return False
        self.most_bytes = 0
        return True

    def _use(self, pieces: dict[bytes, KVCache]) -> None:
        # From the last, so that no piece outlives one before it, which it would keep in memory.
        for name, piece in reversed(pieces.items()):
            if name not in self.pieces:
                self.bytes += size_of(self.pieces.setdefault(name, piece))
            self.pieces.move_to_end(name)
        self.latest_pieces = len(pieces)
        while self.bytes > self.most_bytes and len(self.pieces) > len(pieces):
            self.bytes -= size_of(self.pieces.popitem(last=False)[1])

    def reading(self, model: Model, row: ChunkedRow, progress: Progress) -> Iterator[tuple[KVCache, int]]:
        """Yields what has been read after each piece, and how many tokens it had to compute for that one.

        Each piece has a pass to itself, so that what is cached is, to the bit, what would be computed. Other rows may
        be read between two of them.
        """
        memory, device = KVCache(), model.hardware.device
        held: dict[bytes, KVCache] = {}
        for name, (first, end) in zip(row.names, pairwise([0, *row.cuts]), strict=True):
            is_cached = name in self.pieces
            if is_cached:
                progress(end - first)
            else:
                memory.keys = {}
                pack = pack_documents([row.tokens[first:end]], device, [memory], [] if first else [row.lead])
                model.hidden_states(pack, torch.zeros(1, dtype=torch.long), progress)
            held[name] = self.pieces.get(name, memory)
            if not is_cached or len(held) == len(row.names):
                self._use(held)
            memory = held[name].onward()
            yield memory, 0 if is_cached else end - first

    def read(self, model: Model, row: ChunkedRow, progress: Progress) -> KVCache:
        return [KVCache(), *(memory for memory, _ in self.reading(model, row, progress))][-1]


def pack_rests(rows: Sequence[ChunkedRow], memories: Sequence[KVCache | None], device: torch.device) -> Pack:
    leads: list[Lead] = [{} if row.cuts else row.lead for row in rows]
    return pack_documents([row.tokens[row.start :] for row in rows], device, memories, leads)
