"""In-Place TTT: what reading a document adds to an MLP's down projection. See docs/methods.md."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from ..ops.convolution import Convolution
from ..ops.matmul import UnbiasedCast
from ..protocol.messages import TttConfig
from .fast_state import FastState, Updates
from .packing import PROMPT, Pack


def update_sizes(values: Tensor, activations: Tensor) -> Tensor:
    """Each chunk's squared Frobenius norm of VᵀZ, by way of whichever products are smaller."""
    if 2 * values.shape[1] ** 2 < values.shape[2] * activations.shape[2]:
        return ((values @ values.mT).float() * (activations @ activations.mT)).sum((1, 2))
    return (values.mT @ activations).float().square().sum((1, 2))


@dataclass(frozen=True)
class FastWeights:
    config: TttConfig
    kernel: Tensor
    projection: Tensor | None

    @staticmethod
    def of(mlp: Any, config: TttConfig) -> "FastWeights":
        return FastWeights(config, mlp.ttt_conv.weight, mlp.ttt_proj.weight if config["projection"] else None)

    def values(self, activations: Tensor, targets: Tensor) -> Tensor:
        """For whole chunks, the V of their updates VᵀZ."""
        chunk = self.config["chunk"]
        taps = (self.config["rate"] * self.kernel[:, 0].T).to(activations.dtype)
        values: Tensor = Convolution.apply(targets.to(activations.dtype), taps.contiguous(), chunk).unflatten(
            0, (-1, chunk)
        )
        if self.projection is not None:
            values = values @ UnbiasedCast.apply(self.projection, values.dtype)
        if (cap := self.config["updateCap"]) is not None:
            sizes = update_sizes(values, activations.unflatten(0, (-1, chunk)))
            values = (values * (cap * sizes.clamp(min=cap**2).rsqrt())[:, None, None]).to(activations.dtype)
        return values.flatten(0, 1)

    def read(self, state: FastState, activations: Tensor, targets: Tensor) -> tuple[Tensor, FastState]:
        """Returns what to add to the slow weight's output for these tokens, and the state after them."""
        chunk = self.config["chunk"]
        width = targets.shape[1]
        updates = state.updates
        pieces = (*state.open_chunk, (activations, targets))
        filled = sum(len(piece) for piece, _ in state.open_chunk)
        # A full chunk is applied only once a token follows it, so a row's last chunk costs nothing.
        applied = (filled + len(activations) - 1) // chunk * chunk
        if applied == 0:
            return updates.times(activations, width), FastState(updates, pieces)
        if filled:
            activations, targets = map(torch.cat, zip(*pieces, strict=True))
        values = self.values(activations[:applied], targets[:applied])

        # The scan makes a matrix only after as many tokens as would fill one, so however small the chunks,
        # memory grows with tokens alone. Between two matrices, chunks reach each other as in linear attention.
        stride = chunk * max(1, width * activations.shape[1] // (width + activations.shape[1]) // chunk)
        outputs = []
        value_parts = values.split(stride)
        for index, segment in enumerate(activations.split(stride)):
            output = updates.times(segment, width)
            if index < len(value_parts):
                count = len(value_parts[index])
                sources = segment if count == len(segment) else segment[:count]
                if len(segment) > chunk:
                    chunk_of = torch.arange(len(segment), device=segment.device) // chunk
                    overlaps = linear(segment, sources) * (chunk_of[:, None] > chunk_of[:count])
                    output = torch.addmm(output, overlaps, value_parts[index])
                updates = updates.plus(value_parts[index], sources)
            outputs.append(output)
        additions = torch.cat(outputs)
        state = FastState(updates, ((activations[applied:], targets[applied:]),))
        return (additions[filled:] if filled else additions), state

    def closed(self, state: FastState) -> FastState:
        """At the end of a document, its last chunk counts however short it is."""
        activations, targets = map(torch.cat, zip(*state.open_chunk, strict=True))
        missing = (0, 0, 0, self.config["chunk"] - len(activations))
        values = self.values(pad(activations, missing), pad(targets, missing))
        return FastState(state.updates.plus(values[: len(activations)], activations))


def read_pack(fast: FastWeights, pack: Pack, layer: int, activations: Tensor, targets: Tensor) -> Tensor:
    """A document starts from what the checkpoint carries or an earlier one left, a branch where its prompt ended."""
    if pack.fast_step:
        return pack.fast_step(fast, layer, activations, targets)
    runs = [(place, span, branch) for place, span in enumerate(pack.spans) for branch, _ in span.runs]
    sizes = [count for span in pack.spans for _, count in span.runs]
    parts = ((part,) if len(runs) == 1 else part.split(sizes) for part in (activations, targets))
    additions: list[Tensor] = []
    ended: dict[int, FastState] = {}
    for (place, span, branch), *run in reversed(list(zip(runs, *parts, strict=True))):
        states = span.kv_cache.fast if span.kv_cache else {}
        if span.follows is not None:
            start = fast.closed(ended[span.follows])
        else:
            start = FastState(Updates(None if span.fresh else pack.carried.get(layer)))
        addition, ended[place] = fast.read(states.get((layer, branch)) or states.get((layer, PROMPT)) or start, *run)
        additions.insert(0, addition)
        if span.kv_cache:
            states[layer, branch] = ended[place].compact()
        if pack.fast_weight_sums is not None:
            pack.fast_weight_sums[layer] += fast.closed(ended[place]).updates.total()
    output = additions[0] if len(additions) == 1 else torch.cat(additions)
    if torch.is_grad_enabled() and max(sizes) <= fast.config["chunk"]:
        # Short rows never reach K and P, but FSDP needs every rank to have the same gradients.
        output = output + sum(
            0 * tensor.sum().to(output.dtype) for tensor in (fast.kernel, fast.projection) if tensor is not None
        )
    return output
