"""The calls that score and generate."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import torch

from ..generate.decode_runner import count_common_chunks
from ..generate.prefix_cache import added_lengths, chunk_conversation, chunk_rows, chunking_of, pack_tails
from ..generate.request import Request
from ..generate.scheduler import Limits, Scheduler
from ..generate.structured_output import Schemas
from ..layers.packing import Pack, as_indices
from ..protocol.messages import Adapters, DecodeRequest, Prompt, Row, SamplingParams
from ..train.loss import PackTargets, target_log_probabilities, top_log_probabilities
from .core import EngineCore, Switches

# A token in the KV cache takes far less memory than one in a pass, so a batch holds this many passes' worth.
CPU_PASSES = 16
GPU_PASSES = 4
# Reserved for a served sample. Most end long before their limit, which is often the whole context.
EXPECTED_TOKENS = 256


class InferenceCalls(EngineCore):
    def _tail_packs(
        self, rows: list[Row], positions: list[Sequence[int]], budget: int, switches: Switches
    ) -> Iterator[tuple[slice, list[int], Pack]]:
        """Prefills the rows' chunks and packs their tails. A row's offset turns its positions into the pack's."""
        first_wanted = [min(row_positions, default=0) for row_positions in positions]
        chunked = chunk_rows(self.model, rows, first_wanted, self._cache_key(switches))
        for part in self._micro_batches(added_lengths(chunked), budget):
            kv_caches = [self.prefix_cache.prefill(self.model, row, self.progress) for row in chunked[part]]
            pack = pack_tails(chunked[part], kv_caches, self.hardware.device)
            ends = accumulate(pack.lengths)
            yield part, [end - len(row.tokens) for row, end in zip(chunked[part], ends, strict=False)], pack

    @torch.no_grad()
    def score(
        self, rows: list[Row], budget: int, fast_weights: bool, adapters: Adapters, prefix: bool = True
    ) -> list["array[float]"]:
        scores: list[array[float]] = []
        positions = [row["targets"]["positions"] if row.get("targets") else [0] for row in rows]
        with self._passes(switches := Switches(fast_weights, adapters, prefix)):
            for part, offsets, pack in self._tail_packs(rows, positions, budget, switches):
                targets = PackTargets.of(rows[part], offsets)
                hidden = self.model.hidden_states(pack, targets.wanted, self.progress)
                picked = target_log_probabilities(self.model, hidden, targets)
                scores += (array("f", row.tolist()) for row in picked.split(targets.counts))
        return scores

    @torch.no_grad()
    def score_top(
        self, rows: list[Row], count: int, budget: int, fast_weights: bool, adapters: Adapters, prefix: bool = True
    ) -> list[dict[str, Any]]:
        results = []
        positions = [row["positions"] for row in rows]
        with self._passes(switches := Switches(fast_weights, adapters, prefix)):
            for part, offsets, pack in self._tail_packs(rows, positions, budget, switches):
                wanted = [offset + at for row, offset in zip(positions[part], offsets, strict=True) for at in row]
                hidden = self.model.hidden_states(pack, as_indices(wanted), self.progress)
                columns = int("next" in rows[0])
                following = [token for row in rows[part] for token in row.get("next", ())]
                given = torch.tensor(following, dtype=torch.long).view(len(wanted), columns)
                sizes = [len(row) * (columns + count) for row in positions[part]]
                best = top_log_probabilities(self.model, hidden, count, given)
                top = (values.flatten().split(sizes) for values in best)
                for scores, tokens in zip(*top, strict=True):
                    results.append({"tokens": array("i", tokens.tolist()), "logprobs": array("f", scores.tolist())})
        return results

    def _limits(self, budget: int) -> Limits:
        passes = GPU_PASSES if self.hardware.is_gpu else CPU_PASSES
        return Limits(min(budget, self.most_tokens), min(budget * passes, self.most_tokens))

    @torch.no_grad()
    def sample(
        self,
        prompts: list[Prompt],
        decoding: SamplingParams,
        budget: int,
        fast_weights: bool,
        adapters: Adapters,
        prefix: bool = True,
    ) -> list[dict[str, Any]]:
        """Runs a scheduler on these prompts alone, so that its batches, and so their rounding, depend only on them."""
        model = self.model
        cache_key = self._cache_key(switches := Switches(fast_weights, adapters, prefix))
        if all(prompt.get("continues") for prompt in prompts):
            rows = [chunk_conversation(model, prompt, decoding, cache_key) for prompt in prompts]
        else:
            rows = chunk_rows(model, prompts, [len(prompt["tokens"]) - 1 for prompt in prompts], cache_key)
        scheduler = Scheduler(model, self.prefix_cache, self.progress, decoding["given"], count_common_chunks(rows))
        given_tokens = sum(map(len, decoding["given"]))
        for index, (prompt, row, length) in enumerate(zip(prompts, rows, added_lengths(rows), strict=True)):
            tokens = length + given_tokens
            scheduler.add(Request(index, prompt, decoding, self.schemas, row, tokens, decoding["maxNewTokens"]))
        # Unpacked prompts share no pass, so holding more than one would only take memory.
        limits = self._limits(budget) if model.supports_packing else Limits(0, 0)
        try:
            with self._passes(switches):
                return scheduler.run_to_end(limits)
        finally:
            self._note_batch(scheduler.reservations if scheduler.has_requests else [])

    @torch.no_grad()
    def decode(
        self, admit: list[DecodeRequest], drop: list[tuple[int, int | None]], budget: int
    ) -> list[dict[str, Any]]:
        """Runs the current slot's scheduler for a few steps. It stays open until its requests have finished."""
        # New adapters add nothing before they are trained, so the untrained slot is quicker without them.
        switches = Switches(adapters=self._slot is not None or bool(self.model.inherited))
        # Taken out meanwhile, so that a call which fails leaves no request half-way.
        scheduler = self.schedulers.pop(self._slot, None) or Scheduler(self.model, self.prefix_cache, self.progress)
        for prompt in admit:
            params = prompt["decoding"]
            row = chunk_conversation(self.model, prompt, params, (*self._cache_key(switches), prompt.get("cacheSalt")))
            reserved_tokens = min(EXPECTED_TOKENS, params["maxNewTokens"])
            scheduler.add(Request(prompt["id"], prompt, params, self.schemas, row, len(row.tail), reserved_tokens))
        for request_id, branch in drop:
            scheduler.abort(request_id, branch)
        # About one chunk between two decode steps, so that a long prompt stalls no reply.
        limits = replace(self._limits(budget), prefill_tokens=min(chunking_of(self.model).stride, budget))
        with self._passes(switches):
            deltas = scheduler.run_burst(limits)
        if scheduler.has_requests:
            self.schedulers[self._slot] = scheduler
        return deltas

    def read_vocabulary(self, definition: str, end_token: int) -> None:
        self.schemas = Schemas(definition, end_token)

    def check_schema(self, schema: str) -> None:
        assert self.schemas
        self.schemas.matcher(schema)
