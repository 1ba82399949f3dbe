"""The primitives of the engine contract, which src/engines/contract.ts documents."""

import gc
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch

from . import decoding as decoder
from . import head
from .attach import attach
from .export import export_adapter, export_weights
from .hardware import Hardware
from .model import Model
from .optimiser import Optimiser
from .packing import Pack, micro_batches, pack_documents
from .requests import Decoding, PhaseSetup, Progress, Prompt, Row, TttConfig

CPU_MICRO_BATCH_TOKENS, GPU_MICRO_BATCH_TOKENS = 1024, 16384


class Engine:
    hardware: Hardware
    model: Model
    optimiser: Optimiser

    def __init__(self) -> None:
        self.progress: Progress = lambda _: None
        self.micro_batch_tokens = 0
        self.recompute_all = False
        self.latest_micro_batch: Sequence[int] = []
        self.could_recompute_more = False

    def configure(self, device: str, precision: str, micro_batch_tokens: int | None, recompute: str) -> dict[str, Any]:
        self.hardware = Hardware.choose(device, precision)
        default = GPU_MICRO_BATCH_TOKENS if self.hardware.is_gpu else CPU_MICRO_BATCH_TOKENS
        self.micro_batch_tokens = micro_batch_tokens or default
        self.recompute_all = recompute == "all"
        return self.hardware.describe()

    def load(self, folder: str, ttt: TttConfig | None) -> None:
        # Two models may not fit at once.
        for held in ("model", "optimiser"):
            vars(self).pop(held, None)
        gc.collect()
        self.model = Model(Path(folder), ttt, self.hardware)

    def begin_phase(self, setup: PhaseSetup) -> dict[str, int]:
        self.optimiser = Optimiser(attach(self.model, setup))
        return {"trainedValues": sum(tensor.numel() for tensor in self.optimiser.tensors.values())}

    def _micro_batches(self, lengths: Sequence[int]) -> Iterator[slice]:
        for batch in micro_batches(lengths, self.micro_batch_tokens):
            part = slice(batch.start, batch.stop)
            self.latest_micro_batch, self.could_recompute_more = lengths[part], False
            yield part
        self.latest_micro_batch, self.could_recompute_more = [], False

    def _packs(self, rows: list[Row]) -> Iterator[tuple[list[Row], Pack]]:
        for part in self._micro_batches([len(row["tokens"]) for row in rows]):
            yield rows[part], pack_documents([row["tokens"] for row in rows[part]], self.hardware.device)

    def _layers_to_recompute(self, tokens: int) -> int:
        layers = len(self.model.layers)
        kept = 0 if self.recompute_all else self.hardware.activation_budget() // self.model.activation_bytes(tokens)
        self.could_recompute_more = kept > 0
        return max(0, layers - kept)

    def forward_backward(self, rows: list[Row]) -> "array[float]":
        self.model.switch(fast_weights=True, adapters=True)
        losses = array("d")
        for batch, pack in self._packs(rows):
            targets = head.PackTargets.of(batch)
            recomputed = self._layers_to_recompute(len(pack.tokens))
            hidden = self.model.hidden_states(pack, targets.wanted, self.progress, recomputed)
            losses.extend(head.backward_loss(self.model, hidden, targets))
        return losses

    def discard_gradients(self) -> None:
        self.optimiser.discard_gradients()

    def optim_step(self, rates: dict[str, float], weight_decay: float, clip: float | None) -> "array[float]":
        # In an array because JSON has no NaN.
        return array("d", [self.optimiser.step(rates, weight_decay, clip)])

    @torch.no_grad()
    def score(self, rows: list[Row], fast_weights: bool, adapters: bool) -> list["array[float]"]:
        self.model.switch(fast_weights=fast_weights, adapters=adapters)
        scores: list[array[float]] = []
        for batch, pack in self._packs(rows):
            targets = head.PackTargets.of(batch)
            hidden = self.model.hidden_states(pack, targets.wanted, self.progress)
            picked = head.target_log_probabilities(self.model, hidden, targets)
            scores += (array("f", row.tolist()) for row in picked.split(targets.counts))
        return scores

    @torch.no_grad()
    def score_top(self, rows: list[Row], count: int, fast_weights: bool, adapters: bool) -> list[dict[str, Any]]:
        self.model.switch(fast_weights=fast_weights, adapters=adapters)
        results = []
        for batch, pack in self._packs(rows):
            starts = accumulate(pack.lengths, initial=0)
            wanted = [start + at for row, start in zip(batch, starts, strict=False) for at in row["positions"]]
            hidden = self.model.hidden_states(pack, torch.tensor(wanted, dtype=torch.long), self.progress)
            counts = [len(row["positions"]) for row in batch]
            scores, tokens = (part.split(counts) for part in head.top_log_probabilities(self.model, hidden, count))
            for row_scores, row_tokens in zip(scores, tokens, strict=True):
                flat_tokens, flat_scores = row_tokens.flatten().tolist(), row_scores.flatten().tolist()
                results.append({"tokens": array("i", flat_tokens), "logprobs": array("f", flat_scores)})
        return results

    @torch.no_grad()
    def sample(
        self, prompts: list[Prompt], decoding: Decoding, fast_weights: bool, adapters: bool
    ) -> list[dict[str, Any]]:
        self.model.switch(fast_weights=fast_weights, adapters=adapters)
        results = []
        for part in self._micro_batches([decoder.room_needed(prompt, decoding) for prompt in prompts]):
            results += decoder.sample(self.model, prompts[part], decoding, self.progress)
        return results

    def reduce_memory(self) -> str | None:
        gc.collect()
        torch.cuda.empty_cache()
        if len(self.latest_micro_batch) > 1:
            self.micro_batch_tokens = sum(self.latest_micro_batch) // 2
            return f"micro-batches of {self.micro_batch_tokens} tokens"
        if self.could_recompute_more:
            self.recompute_all, self.could_recompute_more = True, False
            return "every layer recomputed"
        return None

    def save_state(self, path: str) -> None:
        self.optimiser.save(Path(path))

    def load_state(self, path: str) -> None:
        self.optimiser.load(Path(path))

    def export_weights(self, folder: str, dtype: str) -> dict[str, Any]:
        return export_weights(self.model, Path(folder), dtype, self.progress)

    def export_adapter(self, path: str) -> None:
        export_adapter(self.model, Path(path))
