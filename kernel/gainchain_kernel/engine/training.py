"""The calls that change what a phase trains."""

from array import array

import torch

from ..layers.packing import pack_rows
from ..models.decoder_layer import RecomputePolicy
from ..protocol.messages import RidgeWrite, Row
from ..train.loss import graphed_training_pass, suits_graph, training_pass
from ..train.ttt_memory import keep_fast_weights, left_by
from .core import EngineCore


class TrainingCalls(EngineCore):
    def forward_backward(self, rows: list[Row], budget: int, kept: list[int]) -> "array[float]":
        """`budget` is the most tokens in one pass, and `kept` has each layer's `RecomputePolicy`."""
        # A step follows, and until then training has more use for the memory.
        self._drop_caches()
        losses, levels = array("d"), [RecomputePolicy(min(level, self.most_kept)) for level in kept]
        with self._passes(True, True):
            if self.may_graph_training and suits_graph(self.model, rows, levels, min(budget, self.most_tokens)):
                losses.extend(graphed_training_pass(self.model, rows, list(self.optimiser.tensors.values())))
                return losses
            for batch in self._row_batches(rows, budget):
                self.latest_kept = max(levels)
                losses.extend(training_pass(self.model, batch, levels, self.progress))
        if self.ridge:
            self.ridge.add_loss(sum(losses))
        return losses

    def discard_gradients(self) -> None:
        self.optimiser.discard_gradients()
        if self.ridge:
            self.ridge.discard()

    def optim_step(
        self, rates: dict[str, float], weight_decay: float, clip: float | None, ttt_step_limit: float | None = None
    ) -> "array[float]":
        self._forget()
        norm = self.optimiser.step(rates, weight_decay, clip, ttt_step_limit)
        # Before waiting, so that the next pass finds it done.
        self.model.refresh()
        # In an array because JSON has no NaN.
        return array("d", [norm.read().item()])

    def ridge_step(self, write: RidgeWrite | None) -> "array[float]":
        self._forget()
        assert self.ridge
        self.optimiser.discard_gradients()
        return array("d", [self.ridge.step(write)])

    @torch.no_grad()
    def read_fast_weights(self, rows: list[Row], budget: int) -> list[None]:
        with self._passes(True, True):
            packs = (pack_rows(batch, self.hardware.device) for batch in self._row_batches(rows, budget))
            self.left = left_by(self.model, packs, self.progress)
        return [None] * len(rows)

    def keep_fast_weights(self, scale: float, fold: bool) -> None:
        """Apart from the reading, which one rank may fail or leave alone."""
        self._forget()
        keep_fast_weights(self.model, self.left, scale, fold, self.group)
