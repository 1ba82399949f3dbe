"""The forward and backward pass of one micro-batch. A small one is padded, and replayed as a CUDA graph."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .attending import Ragged, suits_flash
from .block import Kept
from .head import BlockTargets, PackTargets, block_size, loss_gradient
from .model import Model
from .packing import Pack, as_indices, lead_length, pack_rows
from .pages import bucket
from .requests import Progress, Row
from .transfers import HostCopy

# Above this the GPU takes longer over a pass than the host does to launch it.
MOST_GRAPH_TOKENS = 1024
TOKEN_STEP, LEAST_ROWS, LEAST_TARGETS = 128, 8, 128


def training_pass(model: Model, rows: Sequence[Row], kept: Sequence[Kept], progress: Progress) -> list[float]:
    """Adds the gradient of the weighted negative log-likelihood, and returns each row's part of it.

    The losses are known after the forward pass, so on a GPU it returns while the backward pass runs.
    """
    targets = PackTargets.of(rows)
    device, size = model.hardware.device, block_size(model)
    hidden = model.hidden_states(pack_rows(rows, device), targets.wanted, progress, kept)
    # Each block's logits are differentiated and freed at once. The layers get all blocks' gradients in one pass.
    gradient, picked = torch.empty_like(hidden), [hidden.new_empty(0, dtype=torch.float32)]
    for index, block in enumerate(targets.blocks(size, device)):
        part = slice(index * size, (index + 1) * size)
        log_probabilities, gradient[part] = loss_gradient(model, hidden[part], block)
        picked.append(log_probabilities)
    on_host = HostCopy.of(torch.cat(picked))
    if hidden.requires_grad:
        hidden.backward(gradient)
    return targets.losses(on_host.read())


def suits_graph(model: Model, rows: Sequence[Row], kept: Sequence[Kept], budget: int) -> bool:
    """Fast weights and cartridges follow each row's length, and `ridge` adds to sums of its own."""
    if not (model.can_be_captured() and model.fuses_all_that_trains) or model.ttt or model.kept.prefix:
        return False
    assert model.family
    block, config = model.stack.blocks[0], model.family.config
    query, value = (
        model.fused[0].matrix.new_empty(0, heads, block.layer.self_attn.head_dim)
        for heads in (config.num_attention_heads, config.num_key_value_heads)
    )
    return (
        0 < sum(len(row["tokens"]) for row in rows) <= min(budget, MOST_GRAPH_TOKENS)
        and not any(map(lead_length, rows))
        and all(level == Kept.ALL for level in kept)
        and not any(projection.trained_weights for projection in model.fused)
        and suits_flash(query, value, block.rule)
    )


def graphed_training_pass(model: Model, rows: Sequence[Row], trained: Sequence[Tensor]) -> list[float]:
    """The same as a graph. Tokens are padded by a further row that has no target, and targets by repeating the last."""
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
        hidden = model.hidden_states(pack, wanted, lambda _: None)
        picked, gradient = loss_gradient(model, hidden, BlockTargets(*block))
        on_host.fill(picked)
        torch._foreach_copy_(gradients, torch.autograd.grad(hidden, trained, gradient))
        # The last layer's too, for the comparison of a first replay with a plain pass.
        return on_host, gradients[-1]

    picked: HostCopy = model.graphs.run("training", model.graph_key(), step, inputs)[0]
    if trained[0].grad is None:
        for tensor, gradient in zip(trained, torch._foreach_mul(gradients, 1), strict=True):
            tensor.grad = gradient
    else:
        torch._foreach_add_([tensor.grad for tensor in trained if tensor.grad is not None], gradients)
    return targets.losses(picked.read())
