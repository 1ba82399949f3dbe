"""Continuous batching, for a chain's calls and a server's requests alike: admission, chunked prefill and decoding."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..layers.packing import KVCache
from ..models.model import Model
from ..models.transformers_backend import TransformersModel
from ..protocol.messages import Progress
from .decode_runner import DecodeRunner
from .prefix_cache import PrefixCache
from .request import Request
from .unpacked_runner import UnpackedRunner

MOST_ROWS = 256
# A request or an abort that reaches the server during a burst of steps waits for its end.
BURST_STEPS = 8
BURST_SECONDS = 0.02


@dataclass(frozen=True)
class Limits:
    pass_tokens: int
    """In one prefill pass."""
    batch_tokens: int
    """In the KV cache of all running requests."""
    prefill_tokens: float = math.inf
    """Computed between two decode steps. Cached tokens are free, so a finite limit lets the cache affect batching."""


class Scheduler:
    def __init__(
        self,
        model: Model,
        prefix_cache: PrefixCache,
        progress: Progress,
        given: Sequence[list[int]] = (),
        common_chunks: int = 0,
    ) -> None:
        """The `given` continuations are scored after every prompt, and all prompts begin with `common_chunks`."""
        self.prefix_cache = prefix_cache
        self.progress = progress
        self.common_chunks = common_chunks
        self.runner: DecodeRunner | UnpackedRunner
        if isinstance(model, TransformersModel) and not model.supports_packing:
            self.runner = UnpackedRunner(model, given, progress)
        else:
            self.runner = DecodeRunner(model, given, common_chunks, progress)
        self.waiting: dict[int, Request] = {}
        self.running: dict[int, Request] = {}
        self.reservations: list[int] = []
        """The tokens reserved for each request that is running or being prefilled."""

    @property
    def has_requests(self) -> bool:
        return bool(self.waiting or self.running)

    def add(self, request: Request) -> None:
        request.unread_chunks = self.prefix_cache.prefill_by_chunk(self.runner.model, request.row, self.progress)
        self.waiting[request.id] = request

    def abort(self, request_id: int, branch: int | None) -> None:
        """A whole request, or one of its samples. It may have finished already."""
        if request := self.running.get(request_id) or self.waiting.get(request_id):
            for sample in request.samples:
                sample.is_aborted |= branch in (None, sample.branch)
        if branch is None:
            self.waiting.pop(request_id, None)
        self._take_finished()

    def run_to_end(self, limits: Limits) -> list[dict[str, Any]]:
        """Returns the requests' outputs, in the order of their ids."""
        outputs = {}
        while self.has_requests:
            outputs.update({request.id: request.output() for request in self._step(limits)})
        return [outputs[request_id] for request_id in sorted(outputs)]

    def run_burst(self, limits: Limits) -> list[dict[str, Any]]:
        """Runs a few steps and returns their deltas. A request's first token and its end are returned at once."""
        deadline = time.monotonic() + BURST_SECONDS
        for _ in range(BURST_STEPS):
            had_waiting = bool(self.waiting)
            finished = self._step(limits)
            if had_waiting or finished or not self.running or time.monotonic() > deadline:
                break
        return [delta for request in (*finished, *self.running.values()) for delta in request.take_deltas()]

    def _step(self, limits: Limits) -> list[Request]:
        """Prefills what it can, and then decodes a token of every sample. Returns the requests that have finished."""
        finished = []
        budget = limits.prefill_tokens
        while budget > 0 and (admitted := self._admit(limits)):
            budget = self._prefill(admitted, budget)
            finished += self._take_finished()
        if self.running:
            self.runner.decode(self.running.values())
            # Progress is counted in prompt tokens, so this only checks for cancellation.
            self.progress(0)
        return finished + self._take_finished()

    def _admit(self, limits: Limits) -> list[Request]:
        """Waiting requests in order, as many as fit one pass and the batch. One always fits an empty batch."""
        self.reservations = [self._reservation(request) for request in self.running.values()]
        rows = sum(len(request.live_samples) for request in self.running.values())
        admitted: list[Request] = []
        pass_tokens = 0
        for request in self.waiting.values():
            rows += request.params["samples"]
            pass_tokens += request.prefill_tokens
            tokens = request.row.length_after(self.common_chunks) + request.params["samples"] * request.reserved_tokens
            fits_pass = not admitted or pass_tokens <= limits.pass_tokens
            fits_batch = rows <= MOST_ROWS and sum(self.reservations) + tokens <= limits.batch_tokens
            if self.reservations and not (fits_pass and fits_batch):
                break
            self.reservations.append(tokens)
            admitted.append(request)
        return admitted

    def _reservation(self, running: Request) -> int:
        prompt_tokens = len(running.row.tokens) - running.row.end_of(self.common_chunks)
        return prompt_tokens + sum(max(running.reserved_tokens, len(sample.tokens)) for sample in running.live_samples)

    def _prefill(self, admitted: list[Request], budget: float) -> float:
        """Computes about `budget` tokens and returns what is left of it. A request that is cut short goes on waiting.

        Each chunk has a pass to itself. The prompts' tails share one, which gives their first tokens.
        """
        ready = []
        for request in admitted:
            while budget > 0 and (chunk := next(request.unread_chunks, None)):
                request.kv_cache, computed_tokens = chunk
                request.computed_tokens += computed_tokens
                budget -= computed_tokens
            if budget <= 0:
                break
            ready.append(request)
            request.computed_tokens += len(request.row.tail)
            budget -= len(request.row.tail)
        if ready:
            self.runner.prefill(ready)
        for request in ready:
            request.kv_cache = KVCache()
            self.running[request.id] = self.waiting.pop(request.id)
        return budget

    def _take_finished(self) -> list[Request]:
        finished = [request for request in self.running.values() if self.runner.release_ended(request)]
        return [self.running.pop(request.id) for request in finished]
