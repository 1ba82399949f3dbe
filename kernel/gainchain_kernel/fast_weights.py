"""In-Place TTT: what reading a document adds to an MLP's down projection. See docs/methods.md."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from .requests import TttConfig

KERNEL_WIDTH = 5


@dataclass(frozen=True)
class Updates:
    """The sum of the updates so far, kept apart from the slow weight, in which bf16 would round it away."""

    matrix: Tensor | None = None
    factors: tuple[Tensor, Tensor] | None = None
    """The latest ones as (values, activations), until multiplying them out makes them smaller."""

    def plus(self, values: Tensor, activations: Tensor) -> "Updates":
        if self.factors is not None:
            values, activations = torch.cat((self.factors[0], values)), torch.cat((self.factors[1], activations))
        if values.numel() + activations.numel() < values.shape[1] * activations.shape[1]:
            return Updates(self.matrix, (values, activations))
        product = (values.T @ activations).float()
        return Updates(product if self.matrix is None else self.matrix + product)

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
        return FastState(self.updates, (*earlier, (activations.clone(), targets.clone())))


@dataclass(frozen=True)
class FastWeights:
    config: TttConfig
    kernel: Tensor
    projection: Tensor | None

    def values(self, activations: Tensor, targets: Tensor) -> Tensor:
        """For a whole chunk, the V of its update VᵀZ."""
        count, reach = len(targets), KERNEL_WIDTH // 2
        padded = pad(targets.to(activations.dtype), (0, 0, reach, reach))
        taps = (self.config["rate"] * self.kernel[:, 0].T).to(activations.dtype).contiguous()
        values = padded[:count] * taps[0]
        for tap in range(1, KERNEL_WIDTH):
            values = torch.addcmul(values, padded[tap : tap + count], taps[tap])
        if self.projection is not None:
            values = values @ self.projection
        if (cap := self.config["updateCap"]) is None:
            return values
        size = torch.linalg.matrix_norm(values.T @ activations, dtype=torch.float32)
        capped: Tensor = values * (cap / size.clamp(min=cap))
        return capped

    def read(self, state: FastState, activations: Tensor, targets: Tensor) -> tuple[Tensor, FastState]:
        """Returns what to add to the slow weight's output for these tokens, and the state after them."""
        chunk, count = self.config["chunk"], len(activations)
        updates, open_chunk = state.updates, state.open_chunk
        filled = sum(len(piece) for piece, _ in open_chunk)
        cuts = sorted({0, *range(chunk - filled, count, chunk), count})
        sizes = [end - start for start, end in pairwise(cuts)]
        outputs = []
        for piece in zip(activations.split(sizes), targets.split(sizes), strict=True):
            # A full chunk is applied only once a token follows it, so a row's last chunk costs nothing.
            if filled == chunk:
                whole = open_chunk[0] if len(open_chunk) == 1 else tuple(map(torch.cat, zip(*open_chunk, strict=True)))
                updates, open_chunk, filled = updates.plus(self.values(*whole), whole[0]), (), 0
            outputs.append(updates.times(piece[0], targets.shape[1]))
            open_chunk, filled = (*open_chunk, piece), filled + len(piece[0])
        return torch.cat(outputs), FastState(updates, open_chunk)
