"""Log-probabilities and losses at target positions, a block of positions' logits at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy
import torch
from torch import Tensor

from . import pulse
from .model import Model
from .ops.softmax import weighted_softmax
from .packing import as_indices
from .requests import Row
from .transfers import to_device

CPU_BLOCK, GPU_BLOCK = 128, 1024


class BlockTargets(NamedTuple):
    """Each pair of a row of logits and a token is here once, or again with the same weight."""

    rows: Tensor
    tokens: Tensor
    weights: Tensor
    row_weights: Tensor
    """For each row of logits, the sum of its targets' weights."""


@dataclass(frozen=True)
class PackTargets:
    """The targets of a pack's rows, on the CPU."""

    wanted: Tensor
    """Indices in the pack that have a target, each once."""
    merged: BlockTargets
    """In order of their rows, which are places in `wanted`."""
    places: Tensor
    """For each target as it was given, its place in `merged`."""
    weights: Tensor
    counts: list[int]

    @staticmethod
    def of(rows: Sequence[Row], offsets: Sequence[int] = ()) -> "PackTargets":
        """`offsets` turn each row's positions into the pack's indices. Without them, the rows lie there whole."""
        positions, tokens, weights = [], [], []
        offsets = offsets or list(accumulate((len(row["tokens"]) for row in rows), initial=0))
        for row, offset in zip(rows, offsets, strict=False):
            if given := row.get("targets"):
                at, chosen = as_indices(given["positions"]), given["tokens"]
                weight = torch.from_numpy(numpy.asarray(given.get("weights", [1] * len(at)), numpy.float32))
            else:
                at, chosen = torch.arange(len(row["tokens"]) - 1), row["tokens"][1:]
                weight = torch.full((len(at),), float(row.get("nextTokenWeight", 1)))
            positions.append(at + offset)
            tokens.append(as_indices(chosen))
            weights.append(weight)
        pairs, places = (torch.cat(positions) << 32 | torch.cat(tokens)).unique(return_inverse=True)
        wanted, logit_rows = (pairs >> 32).unique_consecutive(return_inverse=True)
        pair_weights = torch.zeros(len(pairs)).index_add_(0, places, torch.cat(weights))
        row_weights = torch.zeros(len(wanted)).index_add_(0, logit_rows, pair_weights)
        merged = BlockTargets(logit_rows, pairs & (2**32 - 1), pair_weights, row_weights)
        return PackTargets(wanted, merged, places, torch.cat(weights), [len(at) for at in positions])

    def blocks(self, size: int, device: torch.device) -> Iterator[BlockTargets]:
        rows, tokens, weights, row_weights = self.merged
        edges = torch.searchsorted(rows, torch.arange(0, len(row_weights) + size, size)).tolist()
        rows, tokens, weights, row_weights = (
            to_device(part, device) for part in (rows % size, tokens, weights, row_weights)
        )
        for (start, end), totals in zip(pairwise(edges), row_weights.split(size), strict=False):
            yield BlockTargets(rows[start:end], tokens[start:end], weights[start:end], totals)

    def losses(self, log_probabilities: Tensor) -> list[float]:
        """Each row's weighted negative log-likelihood, given the log-probabilities of `merged`."""
        terms = (-self.weights * log_probabilities[self.places]).double()
        return [row.sum().item() for row in terms.split(self.counts)]


def block_size(model: Model) -> int:
    return GPU_BLOCK if model.hardware.is_gpu else CPU_BLOCK


def logits_of(model: Model, hidden: Tensor) -> Tensor:
    pulse.advance()
    with model.hardware.autocast():
        return model.logits(hidden)


def target_log_probabilities(model: Model, hidden: Tensor, targets: PackTargets) -> Tensor:
    size, picked = block_size(model), [hidden.new_empty(0, dtype=torch.float32)]
    for block, (rows, tokens, _, _) in zip(hidden.split(size), targets.blocks(size, hidden.device), strict=False):
        logits = logits_of(model, block)
        picked.append(logits[rows, tokens] - weighted_softmax(logits, None)[0][rows])
    return torch.cat(picked).cpu()[targets.places]


def loss_gradient(model: Model, hidden: Tensor, targets: BlockTargets) -> tuple[Tensor, Tensor]:
    """The targets' log-probabilities, and the gradient of the loss at `hidden`. A head that trains gains its own."""
    rows, tokens, weights, row_weights = targets
    block = hidden.detach().requires_grad_()
    logits = logits_of(model, block)
    with torch.no_grad():
        log_totals, gradient = weighted_softmax(logits.detach(), row_weights[:, None])
        assert gradient is not None
        picked = logits[rows, tokens] - log_totals[rows]
        # In float32, since at a likely token the two terms nearly cancel.
        gradient[rows, tokens] = (picked.exp() * row_weights[rows] - weights).to(gradient.dtype)
    logits.backward(gradient)
    assert block.grad is not None
    return picked, block.grad


def top_log_probabilities(model: Model, hidden: Tensor, count: int) -> tuple[Tensor, Tensor]:
    best = [model.log_probabilities(block).topk(count) for block in hidden.split(block_size(model))]
    return torch.cat([block.values for block in best]).cpu(), torch.cat([block.indices for block in best]).cpu()
