"""Rounds float32 weights to 16 bits without bias, so that updates below half a unit survive on average."""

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


def dither_for(values: Tensor) -> Tensor:
    return dither(values.device).repeat(-(-len(values) // DITHER_PERIOD))[: len(values)]


def round_to_float16(values: Tensor) -> Tensor:
    """Picks between the two neighbouring values, since a float16 isn't the upper half of a float32."""
    nearest = values.half()
    outwards = torch.where(values.abs() > nearest.abs(), 1, -1).to(torch.int16)
    other = (nearest.view(torch.int16) + outwards).view(torch.float16)
    chance = (values - nearest) / (other.float() - nearest)
    return torch.where(dither_for(values) < chance * 2**16, other, nearest)


def round_unbiased(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """A value that `dtype` holds exactly stays as it is. One that isn't in float32 rounds to nearest."""
    if (weight.dtype, dtype) == (torch.float32, torch.float16):
        return round_to_float16(weight.detach().flatten()).view(weight.shape)
    if (weight.dtype, dtype) != (torch.float32, torch.bfloat16):
        return weight.detach().to(dtype)
    bits = weight.detach().contiguous().view(torch.int32).flatten()
    return dither_for(bits).add_(bits).bitwise_and_(-(2**16)).view(torch.float32).to(dtype).view(weight.shape)
