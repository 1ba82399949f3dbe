"""The calls that change what a phase trains."""

from array import array

import torch

from . import carrying, head
from .block import Kept
from .engine_core import EngineCore
from .requests import RidgeWrite, Row


class TrainingCalls(EngineCore):
    def forward_backward(self, rows: list[Row], budget: int, kept: list[int]) -> "array[float]":
        """`budget` is the most tokens in one pass, and `kept` has each layer's `Kept`."""
        # A step follows, and until then training has more use for the memory.
        self._forget()
        losses, levels = array("d"), [Kept(min(level, self.most_kept)) for level in kept]
        with self._passes(True, True):
            for batch, pack in self._packs(rows, budget):
                targets, self.latest_kept = head.PackTargets.of(batch), max(levels)
                hidden = self.model.hidden_states(pack, targets.wanted, self.progress, levels)
                losses.extend(head.backward_loss(self.model, hidden, targets))
                # Its graph's small nodes lie all over the heap, and would cut up the room that the next pass needs.
                del hidden
        if self.ridge:
            self.ridge.add_loss(sum(losses))
        return losses

    def discard_gradients(self) -> None:
        self.optimiser.discard_gradients()
        if self.ridge:
            self.ridge.discard()

    def optim_step(self, rates: dict[str, float], weight_decay: float, clip: float | None) -> "array[float]":
        self._forget()
        # In an array because JSON has no NaN.
        return array("d", [self.optimiser.step(rates, weight_decay, clip)])

    def ridge_step(self, write: RidgeWrite | None) -> "array[float]":
        self._forget()
        assert self.ridge
        self.optimiser.discard_gradients()
        return array("d", [self.ridge.step(write)])

    @torch.no_grad()
    def read_fast_weights(self, rows: list[Row], budget: int) -> list[None]:
        with self._passes(True, True):
            self.left = carrying.left_by(self.model, (pack for _, pack in self._packs(rows, budget)), self.progress)
        return [None] * len(rows)

    def keep_fast_weights(self, scale: float, fold: bool) -> None:
        """Apart from the reading, which one rank may fail or leave alone."""
        self._forget()
        carrying.keep(self.model, self.left, scale, fold, self.group)
