"""Writes into down projections in closed form, in the optimiser's place. See docs/methods.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..distributed.group import Group
from ..distributed.sharding import local, local_rows
from ..models.model import Model
from ..ops.matmul import summed_over_tokens
from ..protocol import heartbeat
from ..protocol.messages import RidgeWrite

LEAST_DAMPING = 0.01
"""As a share of the mean of G's diagonal."""
REACH = 2.5
"""How many times their loss the tokens would lose if a layer could give each just what it asks for."""
MOST_PROMISED = 1.0
"""The share of the rows' loss that a write may remove, to first order. It binds when the rows are few."""


@dataclass
class Sums:
    """Sums over tokens, so that neither the tokens' order nor the number of processes matters."""

    gram: Tensor
    """G, the sum of z zᵀ."""
    tokens: Tensor
    """`gram` and `tokens` last the whole phase, so that later writes spare earlier ones. A write resets the rest."""
    asked: Tensor
    """B, the sum of g zᵀ."""
    steepness: Tensor
    """The sum of ‖g‖²."""
    loss: Tensor

    def solved(self, damping: float) -> Tensor:
        """Scaled by the loss and its gradient alone, since the sizes of activations mean little across models."""
        if self.steepness == 0:
            return torch.zeros_like(self.asked)
        damped = self.gram.double()
        # Damping by a share of G alone would vanish for few rows, so most of it is fixed, in units of a token's ‖z‖².
        damped.diagonal().add_(damped.trace() * (damping / self.tokens + LEAST_DAMPING / len(damped)))
        fitted: Tensor = torch.linalg.solve(damped, self.asked.double(), left=False)
        return (fitted * self.loss / self.steepness).float()


class Tap(torch.autograd.Function):
    """Passes a projection's output on, and shows `listen` its gradient. Unlike a hook, it survives recomputation."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, inputs: Tensor, listen: Callable[..., None]) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.listen = listen
        # No view, since some models add to it in place.
        return output.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (inputs,) = ctx.saved_tensors
        ctx.listen(inputs.flatten(0, -2), gradient.flatten(0, -2))
        return gradient, None, None


class Ridge:
    def __init__(self, model: Model, layers: list[int], group: Group) -> None:
        self.group = group
        self.device = model.hardware.device
        self.projections = {layer: model.down_projection(layer) for layer in layers}
        self.sums: dict[int, Sums] = {}
        self.pending: dict[int, Sums] = {}
        """This rank's sums since the last step. Like gradients, they are no part of a saved state."""
        for layer in layers:
            model.down_module(layer).register_forward_hook(partial(self._tapped, layer))

    def _tapped(self, layer: int, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Any:
        return Tap.apply(output, inputs[0].detach(), partial(self._add, layer)) if output.requires_grad else None

    def _pending(self, layer: int) -> Sums:
        if layer not in self.pending:
            outputs, inputs = self.projections[layer].weight.shape
            matrix = partial(torch.zeros, device=self.device)
            number = partial(torch.zeros, 1, dtype=torch.float64, device=self.device)
            self.pending[layer] = Sums(matrix(inputs, inputs), number(), matrix(outputs, inputs), number(), number())
        return self.pending[layer]

    def _add(self, layer: int, inputs: Tensor, gradient: Tensor) -> None:
        sums = self._pending(layer)
        # A token that no target depends on asks for nothing, not even to be left as it is.
        counts = gradient.any(dim=1)
        counted = inputs.to(gradient.dtype) * counts[:, None]
        sums.gram += summed_over_tokens(counted, counted)
        sums.tokens += counts.sum()
        sums.asked -= summed_over_tokens(gradient, counted)
        sums.steepness += torch.linalg.vector_norm(gradient, dim=1, dtype=torch.float32).square().sum()

    def add_loss(self, loss: float) -> None:
        for layer in self.projections:
            self._pending(layer).loss += loss

    def discard(self) -> None:
        self.pending = {}

    @torch.no_grad()
    def step(self, write: RidgeWrite | None) -> float:
        """Adds what is pending to the sums, and returns its gradient's norm. Changes nothing unless that is finite."""
        added = {layer: self._pending(layer) for layer in self.projections}
        self.discard()
        for part in (part for sums in added.values() for part in vars(sums).values()):
            self.group.all_reduce(part)
        norm = nn.utils.get_total_norm([sums.asked for sums in added.values()]).item()
        if not math.isfinite(norm):
            return norm
        for layer, sums in added.items():
            for name, part in vars(self.sums[layer]).items() if layer in self.sums else ():
                vars(sums)[name].add_(part)
        self.sums = added
        if write:
            self._write(write)
        return norm

    def _write(self, write: RidgeWrite) -> None:
        changes = {}
        for layer, sums in self.sums.items():
            # The layers' writes overlap in part, so together they go as far as the square root of their number.
            changes[layer] = sums.solved(write["damping"]) * (REACH / math.sqrt(len(self.sums)))
            heartbeat.advance()
        promised = sum(float((change * self.sums[layer].asked).sum()) for layer, change in changes.items())
        allowed = MOST_PROMISED * float(next(iter(self.sums.values())).loss)
        share = write["rate"] * (allowed / promised if promised > allowed else 1)
        for layer, change in changes.items():
            weight = self.projections[layer].weight
            sums = self.sums[layer]
            local(weight).add_(change[local_rows(weight, self.group)], alpha=share)
            for spent in (sums.asked, sums.steepness, sums.loss):
                spent.zero_()
