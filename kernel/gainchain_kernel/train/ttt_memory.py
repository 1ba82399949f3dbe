"""Fast weights as a memory: carried on from documents, or started so that they recall which token came next."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..distributed.group import Group
from ..distributed.sharding import local, local_rows
from ..layers.packing import Pack, pack_documents
from ..models.model import Model
from ..protocol.messages import Progress, no_progress


def sum_fast_weights(model: Model, packs: Iterable[Pack], progress: Progress) -> dict[int, Tensor]:
    """Sums, by layer, the fast-weight updates of this rank's documents, each of which is read afresh."""
    assert model.ttt
    device = model.hardware.device
    sums = {
        layer: torch.zeros(model.down_projection(layer).weight.shape, device=device) for layer in model.ttt["layers"]
    }
    for pack in packs:
        pack.fast_weight_sums = sums
        model.hidden_states(pack, torch.zeros(1, dtype=torch.long), progress)
    return sums


def keep_fast_weights(model: Model, sums: dict[int, Tensor], scale: float, fold: bool, group: Group) -> None:
    carried = {layer: group.all_reduce(matrix) * scale for layer, matrix in sums.items()}
    for layer, matrix in carried.items() if fold else ():
        weight = model.down_projection(layer).weight
        local(weight).add_(matrix[local_rows(weight, group)])
    model.carried.fast_weights = {} if fold else carried


# For `start_recalling`: the next token less the one before, so that what all tokens have in common cancels.
RECALL_TAPS = torch.tensor([0.0, -1.0, 0.0, 1.0, 0.0])
# Shares the scale between K and P, so that one learning rate suits both.
PROJECTION = 0.25
# So small that the trial's updates change nothing that it measures.
TRIAL_SCALE = 1e-6
# At this fast rate, a row read again has the MLPs' outputs moved by this share of their size, over all layers.
USUAL_RATE = 3
SHARE = 0.25


def typical_norm(rows: Tensor) -> float:
    return float(torch.linalg.vector_norm(rows.float(), dim=-1).median())


@torch.no_grad()
def start_recalling(model: Model, layers: list[int], tokens: Sequence[int], group: Group) -> None:
    """Activations differ a hundredfold between layers and models, so each layer's K is scaled on `tokens`."""
    assert model.ttt
    hooked: dict[int, tuple[Tensor, Tensor]] = {}

    def note(layer: int, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        hooked[layer] = inputs[0], output

    def weight_of(layer: int, name: str) -> Any:
        return model.network.get_parameter(f"{model.mlp_name(layer)}.{name}.weight")

    for layer in layers:
        local(weight_of(layer, "ttt_conv")).copy_(RECALL_TAPS * TRIAL_SCALE)
        if model.ttt["projection"]:
            projection = weight_of(layer, "ttt_proj")
            local(projection).copy_(torch.eye(len(projection))[local_rows(projection, group)] * PROJECTION)
    hooks = [model.down_module(layer).register_forward_hook(partial(note, layer)) for layer in layers]
    updates = sum_fast_weights(model, [pack_documents([tokens], model.hardware.device)], no_progress)
    for hook in hooks:
        hook.remove()
    for layer, (activations, output) in hooked.items():
        moved = typical_norm(activations.float() @ updates[layer].T) * USUAL_RATE / model.ttt["rate"]
        if moved > 0:
            local(weight_of(layer, "ttt_conv")).mul_(SHARE / len(layers) * typical_norm(output) / moved)
