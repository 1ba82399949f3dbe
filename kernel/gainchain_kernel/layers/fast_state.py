"""What a TTT layer remembers of the document that it is reading."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import linear


@dataclass(frozen=True)
class Updates:
    """The sum of the updates so far, kept apart from the slow weight, in which bf16 would round it away."""

    matrix: Tensor | None = None
    factors: tuple[Tensor, Tensor] | None = None
    """The latest updates as (values, activations), until multiplying them out makes them smaller."""

    def plus(self, values: Tensor, activations: Tensor) -> "Updates":
        if self.factors is not None:
            values = torch.cat((self.factors[0], values))
            activations = torch.cat((self.factors[1], activations))
        if values.numel() + activations.numel() < values.shape[1] * activations.shape[1]:
            return Updates(self.matrix, (values, activations))
        product = (values.T @ activations).float()
        return Updates(product if self.matrix is None else self.matrix + product)

    def total(self) -> Tensor:
        product = None if self.factors is None else (self.factors[0].T @ self.factors[1]).float()
        return torch.stack([part for part in (self.matrix, product) if part is not None]).sum(0)

    def times(self, activations: Tensor, width: int) -> Tensor:
        output = (
            activations.new_zeros(len(activations), width) if self.matrix is None else linear(activations, self.matrix)
        )
        if self.factors is None:
            return output
        return torch.addmm(output, linear(activations, self.factors[1]), self.factors[0])


@dataclass(frozen=True)
class FastState:
    """Never changed in place, so the branches of a prompt can share one."""

    updates: Updates = Updates()
    open_chunk: tuple[tuple[Tensor, Tensor], ...] = ()
    """Pieces of (activations, targets) read since the last update."""

    def compact(self) -> "FastState":
        """Copies the newest piece, which would otherwise keep its whole pass's activations alive."""
        *earlier, (activations, targets) = self.open_chunk
        matrix = self.updates.matrix
        factors = self.updates.factors
        # With no earlier piece a chunk has just closed, so the factors are of this pass too.
        if factors is not None and not earlier:
            factors = (factors[0].clone(), factors[1].clone())
        return FastState(Updates(matrix, factors), (*earlier, (activations.clone(), targets.clone())))
