"""Picks each row's next token, by inverting its distribution, likeliest token first, at the row's uniform draw."""

import torch
from torch import Tensor

from .dispatch import with_kernel

LIKELIEST = 256


def inverted(probabilities: Tensor, draws: Tensor, top_p: float) -> Tensor:
    ranked, order = probabilities.sort(descending=True, stable=True)
    running = ranked.cumsum(-1)
    last = (running < top_p).sum(-1, keepdim=True).clamp(max=running.shape[-1] - 1)
    return order.gather(-1, torch.searchsorted(running, draws * running.gather(-1, last)).minimum(last))[:, 0]


def among_likeliest(probabilities: Tensor, draws: Tensor, top_p: float) -> Tensor:
    """What `inverted` gives, or -1 for a row where the likeliest tokens don't settle that."""
    # By token first, so that ties fall as in a stable sort of them all.
    tokens = probabilities.topk(LIKELIEST, sorted=False).indices.sort().values
    ranked, order = probabilities.gather(-1, tokens).sort(descending=True, stable=True)
    running = ranked.cumsum(-1)
    last = (running < top_p).sum(-1, keepdim=True).clamp(max=LIKELIEST - 1)
    total = running.gather(-1, last) if top_p < 1 else torch.ones_like(draws)
    place = torch.searchsorted(running, draws * total).minimum(last)
    # The last of them may be tied with tokens that were left out.
    is_settled = (ranked.gather(-1, place) > ranked[:, -1:]) & (total >= top_p)
    return tokens.gather(-1, order.gather(-1, place)).where(is_settled, -1)[:, 0]


def choose(scores: Tensor, draws: Tensor, temperature: float, top_p: float) -> Tensor:
    if temperature == 0:
        return scores.argmax(-1)
    probabilities = (scores.float() / temperature).softmax(-1)
    if probabilities.shape[-1] <= LIKELIEST:
        return inverted(probabilities, draws, top_p)
    chosen = among_likeliest(probabilities, draws, top_p)
    if (unsettled := chosen < 0).any():
        chosen[unsettled] = inverted(probabilities[unsettled], draws[unsettled], top_p)
    return chosen


def peaked_example(scores: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
    """Among a real row's unlikely tokens, rounding alone would move a draw to a neighbour."""
    example = 8 * torch.randn(4, scores.shape[1], generator=torch.Generator().manual_seed(0))
    settings = torch.tensor([[0.5, 0, 1], [0.83, 1, 1], [0.91, 1.5, 0.9], [0.37, 0.7, 0.95]])
    return example.to(scores), settings.to(scores.device)


@with_kernel("sampler", peaked_example)
def sample_tokens(scores: Tensor, settings: Tensor) -> Tensor:
    """`settings` has each row's draw, temperature and top-p. Rows that sample alike are chosen for together."""
    alike: dict[tuple[float, float], list[int]] = {}
    for row, (_, temperature, top_p) in enumerate(settings.tolist()):
        alike.setdefault((temperature, top_p), []).append(row)
    tokens = scores.new_empty(len(scores), dtype=torch.long)
    for shared, rows in alike.items():
        tokens[rows] = choose(scores if len(alike) == 1 else scores[rows], settings[rows, :1], *shared)
    return tokens
