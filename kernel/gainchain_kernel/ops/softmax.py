"""What a loss needs of its logits, without a float32 copy of them on a GPU."""

import torch
from torch import Tensor

from .dispatch import with_kernel


@with_kernel("softmax")
def weighted_softmax(logits: Tensor, row_weights: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Each row's log-sum-exp and, given weights of [rows, 1], its probabilities times its weight."""
    probabilities = logits.softmax(-1, dtype=torch.float32)
    log_totals = logits.amax(-1) - probabilities.amax(-1).log()
    return log_totals, None if row_weights is None else probabilities.mul_(row_weights).to(logits.dtype)
