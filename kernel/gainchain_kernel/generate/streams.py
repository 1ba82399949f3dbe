"""Decoding that stays open between calls, for a server: prompts come and go, each with settings of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..layers.packing import KVCache
from ..models.model import Model
from ..models.transformers_backend import TransformersModel
from ..ops.kv_pages import BlockTable
from ..protocol.messages import DecodeRequest, Progress
from .decode_runner import Batch, DecodeRunner
from .prefix_cache import ChunkedRow, PrefixCache, chunk_conversation
from .sampler import Sample
from .scheduler import MOST_ROWS, read_rests, store_common
from .unpacked_runner import Branches, Writer

EXPECTED_TOKENS = 256
"""The room that is set aside for a sample. Most end long before their limit, which is often the whole context."""


@dataclass
class DecodeStream:
    prompt: DecodeRequest
    samples: list[Sample]
    row: ChunkedRow
    reading: Iterator[tuple[KVCache, int]]
    memory: KVCache = field(default_factory=KVCache)
    computed: int = 0
    """Of the prompt's tokens. The others were cached."""
    writer: Writer | None = None
    told: dict[int, int] = field(default_factory=dict)
    """By branch, how many tokens the controller has."""

    @property
    def has_begun(self) -> bool:
        return bool(self.samples[0].tokens)

    @property
    def room(self) -> int:
        return len(self.row.tokens) + sum(max(EXPECTED_TOKENS, len(own.tokens)) for own in self.samples)

    def news(self) -> Iterator[dict[str, Any]]:
        for sample in self.samples:
            told, self.told[sample.branch] = self.told.get(sample.branch, 0), len(sample.tokens)
            if told < len(sample.tokens):
                yield {
                    "id": self.prompt["id"],
                    "sample": sample.branch,
                    "tokens": sample.tokens[told:],
                    "logprobs": sample.logprobs[told:],
                    "hasEnded": not sample.goes_on,
                    "computed": self.computed,
                }


class Streams:
    def __init__(self, model: Model, cache: PrefixCache, switches: tuple[object, ...], progress: Progress) -> None:
        self.model, self.cache, self.switches, self.progress = model, cache, switches, progress
        self.batch = Batch(DecodeRunner(model))
        self.cartridge: list[BlockTable] | None = None
        self.open: dict[int, DecodeStream] = {}

    def admit(self, prompt: DecodeRequest, samples: list[Sample]) -> None:
        switches = (*self.switches, prompt.get("cacheSalt"))
        row = chunk_conversation(self.model, prompt, prompt["decoding"]["stopTokens"][0], switches)
        self.open[prompt["id"]] = DecodeStream(prompt, samples, row, self.cache.reading(self.model, row, self.progress))

    def drop(self, identifier: int, branch: int | None) -> None:
        """A whole prompt, or one of its samples. It may have ended already."""
        if identifier not in self.open:
            return
        for sample in self.open[identifier].samples:
            sample.is_dropped |= branch in (None, sample.branch)
        if branch is None:
            del self.open[identifier]
        self.batch.release_ended()

    def _with_room(self, held_tokens: int) -> Iterator[DecodeStream]:
        """Waiting prompts in order, as many as fit the batch. One always fits an empty batch."""
        held = [own for own in self.open.values() if own.has_begun]
        for stream in [own for own in self.open.values() if not own.has_begun]:
            held.append(stream)
            is_full = sum(own.room for own in held) > held_tokens or sum(len(own.samples) for own in held) > MOST_ROWS
            if is_full and len(held) > 1:
                return
            yield stream

    def _read(self, waiting: Iterator[DecodeStream], budget: int) -> list[DecodeStream]:
        """Those that are read up to their rests within about `budget` tokens, so that a long prompt stalls no reply."""
        ready: list[DecodeStream] = []
        for stream in waiting:
            for memory, computed in stream.reading:
                stream.memory = memory
                stream.computed += computed
                budget -= computed
                if budget <= 0:
                    return ready
            ready.append(stream)
            stream.computed += (rest := len(stream.row.tokens) - stream.row.start)
            if (budget := budget - rest) <= 0:
                break
        return ready

    def _begin(self, ready: Sequence[DecodeStream]) -> None:
        memories = [stream.memory for stream in ready]
        pack, first = read_rests(self.model, [stream.row for stream in ready], memories, self.progress)
        if self.cartridge is None:
            self.cartridge = store_common(self.batch.stepper, pack, memories[0], 0)
        self.batch.admit([stream.samples for stream in ready], memories, first, self.cartridge, 0)
        for stream in ready:
            stream.memory = KVCache()

    def _step_apart(self, model: TransformersModel, waiting: DecodeStream | None) -> None:
        """A model that can't be packed reads each prompt whole, and writes for one at a time."""
        for stream in self.open.values():
            if stream.writer and stream.writer.live():
                stream.writer.step()
        if waiting:
            branches = Branches(model, waiting.prompt, self.progress)
            waiting.writer = Writer(branches, waiting.samples, [])
            waiting.computed = len(waiting.row.tokens)

    def advance(self, pass_tokens: int, held_tokens: int) -> list[dict[str, Any]]:
        """Reads some of what waits, and adds a token to every sample."""
        waiting = self._with_room(held_tokens)
        if isinstance(self.model, TransformersModel) and not self.model.supports_packing:
            self._step_apart(self.model, next(waiting, None))
        else:
            if ready := self._read(waiting, pass_tokens):
                self._begin(ready)
            if self.batch.writings:
                self.batch.step()
        news = [own for stream in self.open.values() for own in stream.news()]
        self.open = {
            identifier: stream
            for identifier, stream in self.open.items()
            if not stream.has_begun or any(sample.goes_on for sample in stream.samples)
        }
        return news
