"""Runs the scheduler's batch on a model that supports packing: over a paged KV cache, as CUDA graphs if it can."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from ..layers.cartridge import Cartridge
from ..layers.fast_weights import FastWeights
from ..layers.packing import KVCache, Pack, as_indices, pack_branches
from ..models.model import Model
from ..ops.copies import HostCopy, to_device
from ..ops.kv_pages import BlockTable, PagePool, bucket, tokens_in
from ..ops.paged_attention import PagedAttention, PagedKernel, flatten_block_tables
from ..protocol.messages import Progress
from .fast_decoding import FastStep, FastTrack
from .prefix_cache import ChunkedRow, pack_tails
from .request import Request
from .sampler import Sample, append_tokens, draw_tokens

PAGE_TOKENS = 64
COMMON_PAGE_TOKENS = 256
LEAST_TABLE = 2**16


class StepOutput(NamedTuple):
    logits: Tensor
    fast_inputs: Tensor | None = None
    """For each row, the activations and targets of all TTT layers, side by side."""
    fast_widths: Sequence[int] = ()


class InFlight(NamedTuple):
    """A step whose tokens the device has picked, or will, and the host hasn't seen."""

    rows: dict[Sample, int]
    tokens: Tensor
    on_host: HostCopy


def padded_rows(count: int) -> int:
    """A step of few rows is bound by reading the weights, so padding is free there and saves graphs."""
    return bucket(count) if count > 16 else 1 << (count - 1).bit_length()


def count_common_chunks(rows: Sequence[ChunkedRow]) -> int:
    """Zero unless they fill a page, since a step would spend more on the padding than it saves."""
    chunks = min(map(rows[0].chunks_shared_with, rows)) if len(rows) > 1 else 0
    return chunks if chunks and rows[0].end_of(chunks) >= COMMON_PAGE_TOKENS else 0


class DecodeRunner:
    def __init__(self, model: Model, given: Sequence[list[int]], common_chunks: int, progress: Progress) -> None:
        self.model = model
        self.given = given
        self.common_chunks = common_chunks
        self.progress = progress
        self.common_pool = self.prompt_pool = self.sample_pool = PagePool(PAGE_TOKENS)
        if not model.can_be_captured():
            # The torch twin pads a pool's pages to one number of readers: all rows, a prompt's samples, or one row.
            self.common_pool = PagePool(COMMON_PAGE_TOKENS)
            self.prompt_pool = PagePool(PAGE_TOKENS)
        self.pools = list(dict.fromkeys((self.common_pool, self.prompt_pool, self.sample_pool)))
        # For rows of padding to write to.
        self.sample_pool.take(1)
        self.common_tables: list[BlockTable] | None = None
        self.prompt_tables: dict[Request, BlockTable] = {}
        self.in_flight: InFlight | None = None

    def prefill(self, requests: Sequence[Request]) -> None:
        """Computes the prompts' tails in one pass, draws each sample's first token, and pages their KV caches."""
        model = self.model
        kv_caches = [request.kv_cache for request in requests]
        for kv_cache in kv_caches:
            kv_cache.latest = {}
        pack = pack_tails([request.row for request in requests], kv_caches, model.hardware.device)
        ends = torch.tensor(list(accumulate(pack.lengths[: len(requests)]))) - 1
        first_scores = model.log_probabilities(model.hidden_states(pack, ends, self.progress))
        if self.given:
            for request, scores in zip(requests, self._score_given(kv_caches, first_scores).tolist(), strict=True):
                request.given_scores = scores
        if self.common_tables is None:
            self.common_tables = self._store_common(pack.cartridge, kv_caches[0])
        rows = torch.tensor([row for row, request in enumerate(requests) for _ in request.samples], dtype=torch.long)
        samples = [sample for request in requests for sample in request.samples]
        append_tokens(samples, first_scores[to_device(rows, model.hardware.device)])
        for request in requests:
            request.live_samples = [sample for sample in request.samples if sample.is_live]
            if request.live_samples:
                self._store_prompt(request, self.common_tables)
        for pool in self.pools:
            pool.flush()

    def _score_given(self, kv_caches: Sequence[KVCache], first_scores: Tensor) -> Tensor:
        """Each given continuation's log-probability after each prompt."""
        model = self.model
        totals = first_scores[:, [tokens[0] for tokens in self.given]]
        if longer := {index: tokens for index, tokens in enumerate(self.given) if len(tokens) > 1}:
            branches = [tokens[:-1] for tokens in longer.values()]
            pack = pack_branches([kv_cache.fork() for kv_cache in kv_caches], branches, model.hardware.device)
            hidden = model.hidden_states(pack, None, lambda _: self.progress(0))
            following = [token for tokens in longer.values() for token in tokens[1:]] * len(kv_caches)
            picked = model.log_probabilities(hidden)[range(len(following)), following].view(len(kv_caches), -1)
            for index, part in zip(longer, picked.split(list(map(len, branches)), dim=1), strict=True):
                totals[:, index] += part.sum(1)
        return totals

    def _store_common(self, cartridge: Cartridge | None, kv_cache: KVCache) -> list[BlockTable]:
        """The cartridge and the common chunks are stored once for all rows. The cartridge's positions are negative."""
        dtype = self.model.hardware.dtype
        before = [{layer: cartridge.at(layer, dtype) for layer in cartridge.layers}] if cartridge else []
        chunks = [*before, *kv_cache.past[: self.common_chunks]]
        return [self.common_pool.store(-sum(map(tokens_in, before)), chunks)] if chunks else []

    def _store_prompt(self, request: Request, common_tables: list[BlockTable]) -> None:
        kv_cache = request.kv_cache.fork()
        start = request.row.end_of(self.common_chunks)
        chunks = kv_cache.past[self.common_chunks :]
        samples = request.live_samples
        if len(samples) == 1:
            samples[0].block_tables = [*common_tables, self.sample_pool.store(start, chunks)]
        else:
            prompt_table = self.prompt_tables[request] = self.prompt_pool.store(start, chunks)
            for sample in samples:
                sample.block_tables = [*common_tables, prompt_table, BlockTable(self.sample_pool, kv_cache.length)]
        for sample in samples if kv_cache.fast else ():
            sample.fast = FastTrack.after({layer: state for (layer, _), state in kv_cache.fast.items()})

    def release_ended(self, request: Request) -> bool:
        """Frees the pages of samples that have ended, and returns whether the request has finished."""
        for sample in request.live_samples:
            if not sample.is_live:
                sample.block_tables[-1].release()
                sample.fast = None
        request.live_samples = [sample for sample in request.live_samples if sample.is_live]
        if not request.live_samples and request in self.prompt_tables:
            self.prompt_tables.pop(request).release()
        return not request.live_samples

    def decode(self, requests: Iterable[Request]) -> None:
        """Where it can, it launches a step before it waits for the last one, so the device never waits for the host.

        A sample that turns out to have ended has then had one step too many, whose token is dropped.
        """
        samples = [sample for request in requests for sample in request.live_samples]
        if self.model.can_be_captured() and all(sample.is_plain for sample in samples):
            ahead = self.in_flight.rows if self.in_flight else {}
            unfilled = [sample for sample in samples if sample.tokens_left > (sample in ahead)]
            launched = self._launch(unfilled) if unfilled else None
            self._collect()
            self.in_flight = launched
        elif self.in_flight:
            self._collect()
        else:
            append_tokens(samples, self._logits(samples).log_softmax(-1, dtype=torch.float32))

    def _launch(self, samples: list[Sample]) -> InFlight:
        tokens = draw_tokens(samples, self._logits(samples))
        return InFlight({sample: row for row, sample in enumerate(samples)}, tokens, HostCopy.of(tokens))

    def _collect(self) -> None:
        if self.in_flight:
            for sample, token in zip(self.in_flight.rows, self.in_flight.on_host.read().tolist(), strict=True):
                if sample.is_live:
                    sample.tokens.append(token)
        self.in_flight = None

    def _last_tokens(self, samples: list[Sample]) -> Tensor:
        """The tokens of a step in flight are taken on the device, since the host hasn't seen them."""
        if self.in_flight and list(self.in_flight.rows) == samples:
            return self.in_flight.tokens
        device = self.model.hardware.device
        tokens = to_device(torch.tensor([sample.tokens[-1] for sample in samples]), device)
        if self.in_flight is None:
            return tokens
        rows = to_device(torch.tensor([self.in_flight.rows.get(sample, -1) for sample in samples]), device)
        return self.in_flight.tokens[rows].where(rows >= 0, tokens)

    def _logits(self, samples: list[Sample]) -> Tensor:
        tokens = self._last_tokens(samples)
        rows = [sample.block_tables for sample in samples]
        for tables in rows:
            tables[-1].lengthen(1)
        ttt = self.model.active_ttt
        fast = FastStep([sample.fast for sample in samples if sample.fast], ttt["chunk"]) if ttt else None
        if self.model.can_be_captured():
            output = self._forward_as_graph(rows, tokens, fast)
        else:
            positions = to_device(torch.tensor([tables[-1].last_place()[0] for tables in rows]), tokens.device)
            paged = PagedAttention(self.pools, rows, positions)
            output = self._forward(Pack(tokens, positions, [], paged=paged, fast_step=fast), fast)
        if fast and output.fast_inputs is not None:
            fast.record(output.fast_inputs, output.fast_widths)
        return output.logits[: len(samples)]

    def _forward(self, pack: Pack, fast: FastStep | None) -> StepOutput:
        if fast:
            fast.inputs = []
        logits = self.model.logits(self.model.hidden_states(pack, None))
        if fast is None:
            return StepOutput(logits)
        inputs = torch.cat([part.to(fast.inputs[0].dtype) for part in fast.inputs], 1)
        return StepOutput(logits, inputs, [part.shape[1] for part in fast.inputs])

    def _forward_as_graph(self, rows: list[list[BlockTable]], tokens: Tensor, fast: FastStep | None) -> StepOutput:
        """All that changes between steps goes to the device in one table, so that a graph can be replayed."""
        model = self.model
        padding = padded_rows(len(rows)) - len(rows)
        rows = rows + [[]] * padding
        if fast and model.ttt and fast.full:
            with model.hardware.autocast():
                for layer in fast.layers:
                    fast.close_chunks(FastWeights.of(model.mlp(layer), model.ttt), layer)
        by_row, entries = flatten_block_tables(rows)
        fixed = [self.sample_pool.addresses(), by_row, fast.entries(padding) if fast else []]
        table = as_indices([*fixed[0], *fixed[1], *fixed[2], *entries])
        capacity = max(LEAST_TABLE, 1 << len(table).bit_length())

        def step(tokens: Tensor, table: Tensor) -> StepOutput:
            addresses, by_row, fast_table, entries = table.split([*map(len, fixed), capacity - sum(map(len, fixed))])
            if fast:
                fast.table = fast_table
            paged = PagedKernel(self.sample_pool, rows, addresses, by_row, entries)
            return self._forward(Pack(tokens, by_row[::4], [], paged=paged, fast_step=fast), fast)

        key = model.graph_key(), model.cartridge_on, fast and fast.kinds()
        return model.graphs.run("decoding", key, step, [tokens, table], [len(rows), capacity])
