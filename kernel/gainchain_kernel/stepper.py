"""One pass of decoding, for a new token in each row."""

from collections.abc import Sequence

import numpy
import torch
from torch import Tensor

from .fast_decoding import FastStep
from .fast_weights import FastWeights
from .model import Model
from .ops.paged_attention import PagedAttention, PagedKernel, block_tables
from .packing import Pack
from .pages import Pool, bucket
from .samples import Sample
from .transfers import to_device

PAGE_TOKENS, COMMON_PAGE_TOKENS = 64, 256
LEAST_TABLE = 2**16


def padded_rows(count: int) -> int:
    """Few rows cost the same, since a step is bound by reading the weights. So they share fewer graphs."""
    return bucket(count) if count > 16 else 1 << (count - 1).bit_length()


class Stepper:
    def __init__(self, model: Model) -> None:
        self.model, self.own = model, Pool(PAGE_TOKENS)
        # The twin pads a pool's pages to one number of readers: all rows, a prompt's samples, or one row.
        self.pools = [self.own] if model.can_be_captured() else [Pool(COMMON_PAGE_TOKENS), Pool(PAGE_TOKENS), self.own]
        self.common, self.prompts = self.pools[:2] if len(self.pools) > 1 else (self.own, self.own)
        # For rows of padding to write to.
        self.own.take(1)

    def logits(self, samples: Sequence[Sample], tokens: Tensor) -> Tensor:
        """After `tokens`, for which each sample's last stretch has just been lengthened."""
        model, ttt = self.model, self.model.active_ttt
        fast = FastStep([sample.fast for sample in samples if sample.fast], ttt["chunk"]) if ttt else None
        if model.can_be_captured():
            logits, read, widths = self._by_graph(samples, tokens, fast)
        else:
            rows = [sample.stretches for sample in samples]
            positions = to_device(torch.tensor([row[-1].last_place()[0] for row in rows]), model.hardware.device)
            paged = PagedAttention(self.pools, rows, positions)
            logits, read, widths = self._pass(Pack(tokens, positions, [], paged=paged, fast_step=fast), fast)
        if fast and read is not None:
            fast.record(read, widths)
        return logits[: len(samples)]

    def _pass(self, pack: Pack, fast: FastStep | None) -> tuple[Tensor, Tensor | None, list[int]]:
        if fast:
            fast.read = []
        hidden = self.model.hidden_states(pack, None, lambda _: None)
        with self.model.hardware.autocast():
            logits = self.model.logits(hidden)
        if fast is None:
            return logits, None, []
        return (
            logits,
            torch.cat([part.to(fast.read[0].dtype) for part in fast.read], 1),
            [part.shape[1] for part in fast.read],
        )

    def _by_graph(
        self, samples: Sequence[Sample], tokens: Tensor, fast: FastStep | None
    ) -> tuple[Tensor, Tensor | None, list[int]]:
        model, count = self.model, padded_rows(len(samples))
        rows = [*(sample.stretches for sample in samples), *[[]] * (count - len(samples))]
        if fast and model.ttt and fast.full:
            with model.hardware.autocast():
                for layer in fast.layers:
                    fast.close_chunks(FastWeights.of(model.mlp(layer), model.ttt), layer)
        by_row, entries = block_tables(rows)
        fixed = [self.own.addresses(), by_row, fast.entries(count - len(samples)) if fast else []]
        table = torch.from_numpy(numpy.array([*fixed[0], *fixed[1], *fixed[2], *entries], dtype=numpy.int64))
        capacity = max(LEAST_TABLE, 1 << len(table).bit_length())

        def step(tokens: Tensor, table: Tensor) -> tuple[Tensor, Tensor | None, list[int]]:
            addresses, by_row, fast_table, entries = table.split([*map(len, fixed), capacity - sum(map(len, fixed))])
            if fast:
                fast.table = fast_table
            paged = PagedKernel(self.own, rows, addresses, by_row, entries)
            return self._pass(Pack(tokens, by_row[::4], [], paged=paged, fast_step=fast), fast)

        key = model.graph_key(), model.prefix_on, fast and fast.kinds()
        outputs: tuple[Tensor, Tensor | None, list[int]] = model.graphs.run(
            "decoding", key, step, [tokens, table], [count, capacity]
        )
        return outputs
