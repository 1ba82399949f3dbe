"""The weighted loss and its backward pass, and log-probabilities, computed a block of logits at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..layers.packing import Pack, as_indices, lead_length, pack_rows
from ..models.decoder_layer import RecomputePolicy
from ..models.model import Model
from ..ops.attention_backends import Ragged, suits_flash
from ..ops.copies import HostCopy, to_device
from ..ops.elementwise import weighted_softmax
from ..ops.kv_pages import bucket
from ..protocol.messages import Progress, Row

CPU_BLOCK = 128
GPU_BLOCK = 1024
# Above this the GPU takes longer over a pass than the host does to launch it.
MOST_GRAPH_TOKENS = 1024
TOKEN_STEP = 128
LEAST_ROWS = 8
LEAST_TARGETS = 128


class BlockTargets(NamedTuple):
    """Pairs of a row of logits and a token. A pair that is repeated, as padding, has the same weight each time."""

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
    """Sorted by row. A row is an index into `wanted`."""
    places: Tensor
    """For each target as it was given, its place in `merged`."""
    weights: Tensor
    counts: list[int]

    @staticmethod
    def of(rows: Sequence[Row], offsets: Sequence[int] = ()) -> "PackTargets":
        """`offsets` turn each row's positions into the pack's indices. Without them, the rows lie there whole."""
        positions = []
        tokens = []
        weights = []
        offsets = offsets or list(accumulate((len(row["tokens"]) for row in rows), initial=0))
        for row, offset in zip(rows, offsets, strict=False):
            if targets := row.get("targets"):
                at = as_indices(targets["positions"])
                chosen = targets["tokens"]
                weight = torch.from_numpy(numpy.asarray(targets.get("weights", [1] * len(at)), numpy.float32))
            else:
                at = torch.arange(len(row["tokens"]) - 1)
                chosen = row["tokens"][1:]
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


def target_log_probabilities(model: Model, hidden: Tensor, targets: PackTargets) -> Tensor:
    size = block_size(model)
    picked = [hidden.new_empty(0, dtype=torch.float32)]
    for block, (rows, tokens, _, _) in zip(hidden.split(size), targets.blocks(size, hidden.device), strict=False):
        logits = model.logits(block)
        picked.append(logits[rows, tokens] - weighted_softmax(logits, None)[0][rows])
    return torch.cat(picked).cpu()[targets.places]


def loss_gradient(model: Model, hidden: Tensor, targets: BlockTargets) -> tuple[Tensor, Tensor]:
    """The targets' log-probabilities, and the gradient of the loss at `hidden`. A trained head gets one too."""
    rows, tokens, weights, row_weights = targets
    block = hidden.detach().requires_grad_()
    logits = model.logits(block)
    with torch.no_grad():
        log_totals, gradient = weighted_softmax(logits.detach(), row_weights[:, None])
        assert gradient is not None
        picked = logits[rows, tokens] - log_totals[rows]
        # In float32, since at a likely token the two terms nearly cancel.
        gradient[rows, tokens] = (picked.exp() * row_weights[rows] - weights).to(gradient.dtype)
    logits.backward(gradient)
    assert block.grad is not None
    return picked, block.grad


def top_log_probabilities(model: Model, hidden: Tensor, count: int, given: Tensor) -> tuple[Tensor, Tensor]:
    """Each position's likeliest tokens come after its row of `given`, which may have no columns."""
    values, tokens = [], []
    size = block_size(model)
    for block, first in zip(hidden.split(size), to_device(given, hidden.device).split(size), strict=True):
        scores = model.log_probabilities(block)
        tokens.append(torch.cat([first, scores.topk(count).indices], 1))
        values.append(scores.gather(1, tokens[-1]))
    return torch.cat(values).cpu(), torch.cat(tokens).cpu()


def training_pass(
    model: Model, rows: Sequence[Row], policies: Sequence[RecomputePolicy], progress: Progress
) -> list[float]:
    """Adds the gradient of the weighted negative log-likelihood, and returns each row's part of it.

    The losses are known after the forward pass, so on a GPU it returns while the backward pass runs.
    """
    targets = PackTargets.of(rows)
    device = model.hardware.device
    size = block_size(model)
    hidden = model.hidden_states(pack_rows(rows, device), targets.wanted, progress, policies)
    # Each block's logits are differentiated and freed at once. The layers get all blocks' gradients in one pass.
    gradient = torch.empty_like(hidden)
    picked = [hidden.new_empty(0, dtype=torch.float32)]
    for index, block in enumerate(targets.blocks(size, device)):
        part = slice(index * size, (index + 1) * size)
        log_probabilities, gradient[part] = loss_gradient(model, hidden[part], block)
        picked.append(log_probabilities)
    on_host = HostCopy.of(torch.cat(picked))
    if hidden.requires_grad:
        hidden.backward(gradient)
    return targets.losses(on_host.read())


def suits_graph(model: Model, rows: Sequence[Row], policies: Sequence[RecomputePolicy], budget: int) -> bool:
    """Fast weights and cartridges follow each row's length, and `ridge` accumulates outside the gradients."""
    if not (model.can_be_captured() and model.fuses_all_that_trains) or model.ttt or model.carried.cartridge:
        return False
    assert model.family
    block = model.stack.blocks[0]
    config = model.family.config
    query, value = (
        model.fused[0].matrix.new_empty(0, heads, block.layer.self_attn.head_dim)
        for heads in (config.num_attention_heads, config.num_key_value_heads)
    )
    return (
        0 < sum(len(row["tokens"]) for row in rows) <= min(budget, MOST_GRAPH_TOKENS)
        and not any(map(lead_length, rows))
        and all(policy == RecomputePolicy.NONE for policy in policies)
        and not any(projection.trained_weights for projection in model.fused)
        and suits_flash(query, value, block.attention_params)
    )


def graphed_training_pass(model: Model, rows: Sequence[Row], trained: Sequence[Tensor]) -> list[float]:
    """`training_pass` as a CUDA graph. Tokens are padded by a row with no target, and targets by repeating the last."""
    targets = PackTargets.of(rows)
    if not len(targets.wanted):
        return [0.0] * len(rows)
    lengths = [len(row["tokens"]) for row in rows]
    size = -(-sum(lengths) // TOKEN_STEP) * TOKEN_STEP
    lengths.append(size - sum(lengths))
    lengths += [0] * (max(LEAST_ROWS, bucket(len(lengths))) - len(lengths))
    logit_rows, pairs = (max(LEAST_TARGETS, bucket(len(part))) for part in (targets.wanted, targets.merged.rows))
    repeated = torch.arange(pairs).clamp(max=len(targets.merged.rows) - 1)
    inputs = [
        pad(torch.cat([as_indices(row["tokens"]) for row in rows]), (0, lengths[len(rows)])),
        torch.cat([torch.arange(length) for length in lengths]),
        torch.tensor(list(accumulate(lengths, initial=0)), dtype=torch.int32),
        pad(targets.wanted, (0, logit_rows - len(targets.wanted))),
        *(part[repeated] for part in targets.merged[:3]),
        pad(targets.merged.row_weights, (0, logit_rows - len(targets.wanted))),
    ]
    gradients = model.graphs.gradients = model.graphs.gradients or [torch.empty_like(tensor) for tensor in trained]
    on_host = HostCopy(torch.empty(pairs, device=model.hardware.device))

    def step(tokens: Tensor, positions: Tensor, starts: Tensor, wanted: Tensor, *block: Tensor) -> tuple[Any, ...]:
        pack = Pack(tokens, positions, [], ragged=Ragged(starts, starts, size, size))
        hidden = model.hidden_states(pack, wanted)
        picked, gradient = loss_gradient(model, hidden, BlockTargets(*block))
        on_host.fill(picked)
        torch._foreach_copy_(gradients, torch.autograd.grad(hidden, trained, gradient))
        # The last layer's gradient too, for the comparison of a first replay with a plain pass.
        return on_host, gradients[-1]

    picked: HostCopy = model.graphs.run("training", model.graph_key(), step, inputs)[0]
    if trained[0].grad is None:
        for tensor, gradient in zip(trained, torch._foreach_mul(gradients, 1), strict=True):
            tensor.grad = gradient
    else:
        torch._foreach_add_([tensor.grad for tensor in trained if tensor.grad is not None], gradients)
    return targets.losses(picked.read())
