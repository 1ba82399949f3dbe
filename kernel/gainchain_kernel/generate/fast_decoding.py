"""Fast weights while decoding: every row's are applied in one call a layer, and updated only as a chunk closes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..layers.fast_state import FastState, Updates
from ..layers.fast_weights import FastWeights
from ..ops.dispatch import kernels, signature_of, triton_module

# A step's tensor stays alive for as long as any row refers to it, so rows copy their parts out this often.
MOST_RECENT = 64


@dataclass
class FastTrack:
    """One sample's fast weights, by layer, and the tokens of its open chunk."""

    states: dict[int, FastState]
    filled: int
    recent: list[Tensor] = field(default_factory=list)
    """For each token that the states lack, the activations and targets of all layers, end to end."""

    @staticmethod
    def after(states: dict[int, FastState]) -> "FastTrack":
        return FastTrack(
            dict(states), sum(len(activations) for activations, _ in next(iter(states.values())).open_chunk)
        )

    def settle(self, widths: Sequence[int]) -> None:
        parts = torch.stack(self.recent).split(list(widths), 1) if self.recent else ()
        for layer, activations, targets in zip(sorted(self.states), parts[::2], parts[1::2], strict=False):
            state = self.states[layer]
            self.states[layer] = FastState(state.updates, (*state.open_chunk, (activations, targets)))
        self.recent = []


def table_entry(updates: Updates) -> tuple[int, ...]:
    matrix = 0 if updates.matrix is None else updates.matrix.data_ptr()
    if updates.factors is None:
        return matrix, 0, 0, 0
    values, activations = updates.factors
    return matrix, values.data_ptr(), activations.data_ptr(), len(values)


class FastStep:
    """The fast weights of one step's rows."""

    def __init__(self, tracks: Sequence[FastTrack], chunk: int) -> None:
        self.tracks = tracks
        self.layers = sorted(tracks[0].states)
        self.full = [track for track in tracks if track.filled == chunk]
        self.chunk = chunk
        self.open_layers = set(self.layers)
        self.table: Tensor | None = None
        """`entries` on the device, where a kernel is to read them."""
        self.inputs: list[Tensor] = []

    def close_chunks(self, fast: FastWeights, layer: int) -> None:
        """A full chunk is applied once a token follows it. Under FSDP, only a layer's pass has its weights."""
        for track in self.full if layer in self.open_layers else ():
            track.states[layer] = fast.closed(track.states[layer])
        self.open_layers.discard(layer)

    def entries(self, padding: int) -> list[int]:
        rows = [[table_entry(track.states[layer].updates) for track in self.tracks] for layer in self.layers]
        return [number for layer in rows for entry in (*layer, *[(0, 0, 0, 0)] * padding) for number in entry]

    def __call__(self, fast: FastWeights, layer: int, activations: Tensor, targets: Tensor) -> Tensor:
        self.close_chunks(fast, layer)
        self.inputs += activations, targets
        width = targets.shape[1]

        def by_twin() -> Tensor:
            additions = activations.new_zeros(len(activations), width)
            for row, track in enumerate(self.tracks):
                additions[row] = track.states[layer].updates.times(activations[row : row + 1], width)[0]
            return additions

        def by_kernel() -> Tensor:
            assert self.table is not None
            table = self.table.view(len(self.layers), -1)[self.layers.index(layer)]
            additions: Tensor = triton_module("fast_weights").additions(table, activations, width)
            return additions

        if self.table is None:
            return by_twin()
        signature = signature_of(activations), self.kinds()
        return by_kernel() if kernels.passes("fast_weights", signature, by_kernel, by_twin) else by_twin()

    def kinds(self) -> tuple[bool, bool]:
        """Whether any row has a matrix, and any factors. The kernel is checked again when one first does."""
        updates = [track.states[self.layers[0]].updates for track in self.tracks]
        return any(row.matrix is not None for row in updates), any(row.factors is not None for row in updates)

    def record(self, inputs: Tensor, widths: Sequence[int]) -> None:
        """`inputs` has `self.inputs` side by side. It is copied, since a graph writes to it again."""
        for track, token in zip(self.tracks, inputs.clone(), strict=False):
            track.recent.append(token)
            track.filled = track.filled % self.chunk + 1
            if track.filled == self.chunk or len(track.recent) == MOST_RECENT:
                track.settle(widths)
