"""Rounds float32 weights to bfloat16 without bias, so that updates below half a unit survive on average."""

from functools import cache

import torch
from torch import Tensor

# A prime, so that the pattern doesn't line up with a matrix's columns.
DITHER_PERIOD = 65521


@cache
def dither(device: torch.device) -> Tensor:
    """Fixed, so that a value at one index always rounds the same way: in training, in evaluation and on disk."""
    order = torch.randperm(2**16, generator=torch.Generator().manual_seed(0), dtype=torch.int32)
    return order[:DITHER_PERIOD].to(device)


def round_unbiased(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """A value that bfloat16 holds exactly stays as it is. Other pairs of types round to nearest."""
    if (weight.dtype, dtype) != (torch.float32, torch.bfloat16):
        return weight.detach().to(dtype)
    bits = weight.detach().contiguous().view(torch.int32).flatten()
    noise = dither(weight.device).repeat(-(-len(bits) // DITHER_PERIOD))[: len(bits)]
    return noise.add_(bits).bitwise_and_(-(2**16)).view(torch.float32).to(dtype).view(weight.shape)
