"""The calls that change what a phase trains, and that choose whose copy of it is in the model."""

from array import array

import torch

from ..distributed.hardware import release_freed_memory
from ..layers.packing import pack_rows
from ..models.decoder_layer import RecomputePolicy
from ..protocol.messages import RidgeWrite, Row
from ..train.loss import graphed_training_pass, suits_graph, training_pass
from ..train.slots import Slots
from ..train.ttt_memory import keep_fast_weights, sum_fast_weights
from .core import EngineCore, Switches


class TrainingCalls(EngineCore):
    def forward_backward(self, rows: list[Row], budget: int, kept: list[int]) -> "array[float]":
        """`budget` is the most tokens in one pass, and `kept` has each layer's `RecomputePolicy`."""
        # An optimiser step follows, and until then training has more use for the memory.
        self._drop_caches()
        policies = [RecomputePolicy(min(level, self.loosest_policy)) for level in kept]
        losses = array("d")
        with self._passes(Switches()):
            if self.may_graph_training and suits_graph(self.model, rows, policies, min(budget, self.most_tokens)):
                return array("d", graphed_training_pass(self.model, rows, list(self.optimiser.tensors.values())))
            for batch in self._row_batches(rows, budget):
                self.latest_policy = max(policies)
                losses.extend(training_pass(self.model, batch, policies, self.progress))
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
        self._invalidate()
        norm = self.optimiser.step(rates, weight_decay, clip, ttt_step_limit)
        # Launched before waiting for the norm, so that the next pass finds it done.
        self.model.refresh()
        # In an array because JSON has no NaN.
        return array("d", [norm.read().item()])

    def ridge_step(self, write: RidgeWrite | None) -> "array[float]":
        self._invalidate()
        assert self.ridge
        self.optimiser.discard_gradients()
        return array("d", [self.ridge.step(write)])

    @torch.no_grad()
    def read_fast_weights(self, rows: list[Row], budget: int) -> list[None]:
        with self._passes(Switches()):
            packs = (pack_rows(batch, self.hardware.device) for batch in self._row_batches(rows, budget))
            self.fast_weight_sums = sum_fast_weights(self.model, packs, self.progress)
        return [None] * len(rows)

    def keep_fast_weights(self, scale: float, fold: bool) -> None:
        """A separate call, because this all-reduce needs every rank, and reading can fail on one."""
        self._invalidate()
        keep_fast_weights(self.model, self.fast_weight_sums, scale, fold, self.group)

    def use_slot(self, name: str | None) -> None:
        self.slots = self.slots or Slots(self.optimiser, self.ridge)
        self.optimiser = self.slots.use(name)
        self.model.slot = self.slots.by_name[name].serial
        self.model.invalidate()

    def drop_slot(self, name: str) -> None:
        self.use_slot(None)
        assert self.slots
        for by_slot in (self.slots.by_name, self.schedulers, self.weight_versions):
            by_slot.pop(name, None)
        release_freed_memory()
