"""The calls that score and sample."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import torch

from ..generate.prefix_cache import added_lengths, chunk_conversation, chunk_rows, pack_rests
from ..generate.sampler import Sample, samples_of
from ..generate.scheduler import CPU_PASSES, GPU_PASSES, Limits, sample_packed
from ..generate.structured_output import Schemas
from ..generate.unpacked_runner import sample_unpacked
from ..layers.packing import Pack
from ..models.decoder_layer import RecomputePolicy
from ..models.transformers_backend import TransformersModel
from ..protocol.messages import Adapters, Prompt, Row, SamplingParams
from ..train.loss import PackTargets, target_log_probabilities, top_log_probabilities
from .core import EngineCore


class InferenceCalls(EngineCore):
    def _cut_packs(
        self, rows: list[Row], positions: list[Sequence[int]], budget: int, switches: tuple[object, ...]
    ) -> Iterator[tuple[slice, list[int], Pack]]:
        """Packs of what follows the rows' cached starts, with the index in the pack that each row would begin at."""
        # Only keys and values are cached, and they are not all that a model which can't be packed remembers.
        first_wanted = [min(own, default=0) if self.model.supports_packing else 0 for own in positions]
        cut = chunk_rows(self.model, [(row["tokens"], row) for row in rows], first_wanted, self._keyed(switches))
        for part in self._micro_batches(added_lengths(cut), budget):
            memories = [self.cache.read(self.model, row, self.progress) if row.cuts else None for row in cut[part]]
            pack = pack_rests(cut[part], memories, self.hardware.device)
            offsets = accumulate(pack.lengths, initial=0)
            yield part, [offset - row.start for row, offset in zip(cut[part], offsets, strict=False)], pack

    @torch.no_grad()
    def score(
        self, rows: list[Row], budget: int, fast_weights: bool, adapters: Adapters, prefix: bool = True
    ) -> list["array[float]"]:
        scores: list[array[float]] = []
        positions = [row["targets"]["positions"] if row.get("targets") else [0] for row in rows]
        with self._passes(*(switches := (fast_weights, adapters, prefix))):
            for part, offsets, pack in self._cut_packs(rows, positions, budget, switches):
                targets = PackTargets.of(rows[part], offsets)
                hidden = self.model.hidden_states(pack, targets.wanted, self.progress)
                picked = target_log_probabilities(self.model, hidden, targets)
                scores += (array("f", row.tolist()) for row in picked.split(targets.counts))
        return scores

    @torch.no_grad()
    def score_top(
        self, rows: list[Row], count: int, budget: int, fast_weights: bool, adapters: Adapters, prefix: bool = True
    ) -> list[dict[str, Any]]:
        results, positions = [], [row["positions"] for row in rows]
        with self._passes(*(switches := (fast_weights, adapters, prefix))):
            for part, offsets, pack in self._cut_packs(rows, positions, budget, switches):
                wanted = [offset + at for own, offset in zip(positions[part], offsets, strict=True) for at in own]
                hidden = self.model.hidden_states(pack, torch.tensor(wanted, dtype=torch.long), self.progress)
                counts = list(map(len, positions[part]))
                scores, tokens = (own.split(counts) for own in top_log_probabilities(self.model, hidden, count))
                for row_scores, row_tokens in zip(scores, tokens, strict=True):
                    flat_tokens, flat_scores = row_tokens.flatten().tolist(), row_scores.flatten().tolist()
                    results.append({"tokens": array("i", flat_tokens), "logprobs": array("f", flat_scores)})
        return results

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
        def begun(row: int) -> list[Sample]:
            return samples_of(prompts[row], decoding, self.schemas)

        if isinstance(model := self.model, TransformersModel) and not model.supports_packing:
            with self._passes(fast_weights, adapters, prefix):
                return [
                    sample_unpacked(model, prompt, begun(row), decoding["given"], self.progress)
                    for row, prompt in enumerate(prompts)
                ]

        def note(held: list[int]) -> None:
            self.latest_micro_batch, self.latest_kept = held, RecomputePolicy.KEEP_INPUT

        room = budget * (GPU_PASSES if self.hardware.is_gpu else CPU_PASSES)
        limits = Limits(min(budget, self.most_tokens), min(room, self.most_tokens), note)
        with self._passes(*(switches := (fast_weights, adapters, prefix))):
            ends, keyed = [len(prompt["tokens"]) - 1 for prompt in prompts], self._keyed(switches)
            if all(prompt.get("continues") for prompt in prompts):
                rows = [chunk_conversation(self.model, prompt, decoding["stopTokens"][0], keyed) for prompt in prompts]
            else:
                rows = chunk_rows(self.model, [(prompt["tokens"], prompt) for prompt in prompts], ends, keyed)
            results = sample_packed(self.model, self.cache, rows, begun, decoding, limits, self.progress)
        note([])
        return results

    def read_vocabulary(self, definition: str, end_token: int) -> None:
        self.schemas = Schemas(definition, end_token)

    def check_schema(self, schema: str) -> None:
        assert self.schemas
        self.schemas.matcher(schema)
