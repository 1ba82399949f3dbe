"""In-Place TTT: what reading a document adds to an MLP's down projection. See docs/methods.md."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from .requests import TttConfig

KERNEL_WIDTH = 5


@dataclass(frozen=True)
class FastState:
    """Never changed in place, so the branches of a prompt can share one."""

    delta: Tensor | None = None
    """The sum of the updates so far, kept apart from the slow weight, in which bf16 would round it away."""
    open_chunk: tuple[tuple[Tensor, Tensor], ...] = ()
    """Pieces of (activations, targets) read since the last update."""

    def compact(self) -> "FastState":
        """Copies the newest piece, which would otherwise keep its whole pass's activations alive."""
        *earlier, (activations, targets) = self.open_chunk
        return FastState(self.delta, (*earlier, (activations.clone(), targets.clone())))


@dataclass(frozen=True)
class FastWeights:
    config: TttConfig
    kernel: Tensor
    projection: Tensor | None

    def update(self, activations: Tensor, targets: Tensor) -> Tensor:
        count, reach = len(targets), KERNEL_WIDTH // 2
        padded = pad(targets.to(activations.dtype), (0, 0, reach, reach))
        taps = self.kernel[:, 0].T.to(activations.dtype).contiguous()
        values = padded[:count] * taps[0]
        for tap in range(1, KERNEL_WIDTH):
            values = torch.addcmul(values, padded[tap : tap + count], taps[tap])
        if self.projection is not None:
            values = values @ self.projection
        update = ((self.config["rate"] * values).T @ activations).float()
        if (cap := self.config["updateCap"]) is not None:
            update = update * (cap / torch.linalg.matrix_norm(update).clamp(min=cap))
        return update

    def read(self, state: FastState, activations: Tensor, targets: Tensor) -> tuple[Tensor, FastState]:
        """Returns what to add to the slow weight's output for these tokens, and the state after them."""
        chunk, count = self.config["chunk"], len(activations)
        delta, open_chunk = state.delta, state.open_chunk
        filled = sum(len(piece) for piece, _ in open_chunk)
        cuts = sorted({0, *range(chunk - filled, count, chunk), count})
        sizes = [end - start for start, end in pairwise(cuts)]
        outputs = []
        for piece in zip(activations.split(sizes), targets.split(sizes), strict=True):
            # A full chunk is applied only once a token follows it, so a row's last chunk costs nothing.
            if filled == chunk:
                whole = open_chunk[0] if len(open_chunk) == 1 else map(torch.cat, zip(*open_chunk, strict=True))
                update = self.update(*whole)
                delta, open_chunk, filled = update if delta is None else delta + update, (), 0
            outputs.append(piece[0].new_zeros(piece[1].shape) if delta is None else linear(piece[0], delta))
            open_chunk, filled = (*open_chunk, piece), filled + len(piece[0])
        return torch.cat(outputs), FastState(delta, open_chunk)
