"""Many small matrices copied into slices of larger ones, in one launch."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from .dispatch import kernels, triton_module


class Copy(NamedTuple):
    source: Tensor
    destination: Tensor
    scale: float


def copy_all(copies: Sequence[Copy]) -> None:
    """The destinations have one type."""
    for dtype in {copy.source.dtype for copy in copies}:
        copy_alike([copy for copy in copies if copy.source.dtype == dtype])


def copy_alike(copies: Sequence[Copy]) -> None:
    def by_kernel(some: Sequence[Copy]) -> list[Tensor]:
        triton_module("copies").copy_alike(some)
        return [copy.destination for copy in some]

    def scaled(copy: Copy) -> Tensor:
        return (copy.source.detach().float() * copy.scale).to(copy.destination.dtype)

    first = copies[:2]
    signature = first[0].source.dtype, first[0].destination.dtype
    if kernels.passes("copy_alike", signature, lambda: by_kernel(first), lambda: list(map(scaled, first))):
        by_kernel(copies)
        return
    for copy in copies:
        copy.destination.copy_(scaled(copy))
