"""One pass of decoding, for a new token in each row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy
import torch
from torch import Tensor

from ..layers.fast_weights import FastWeights
from ..layers.packing import KVCache, Pack
from ..models.model import Model
from ..ops.kv_pages import BlockTable, PagePool, bucket
from ..ops.paged_attention import PagedAttention, PagedKernel, flatten_block_tables
from ..ops.transfers import HostCopy, to_device
from .fast_decoding import FastStep, FastTrack
from .sampler import Sample, draw_tokens, extend

PAGE_TOKENS, COMMON_PAGE_TOKENS = 64, 256
LEAST_TABLE = 2**16


def padded_rows(count: int) -> int:
    """Few rows cost the same, since a step is bound by reading the weights. So they share fewer graphs."""
    return bucket(count) if count > 16 else 1 << (count - 1).bit_length()


class DecodeRunner:
    def __init__(self, model: Model) -> None:
        self.model, self.own = model, PagePool(PAGE_TOKENS)
        # The twin pads a pool's pages to one number of readers: all rows, a prompt's samples, or one row.
        self.pools = (
            [self.own] if model.can_be_captured() else [PagePool(COMMON_PAGE_TOKENS), PagePool(PAGE_TOKENS), self.own]
        )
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
            rows = [sample.block_tables for sample in samples]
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
        rows = [*(sample.block_tables for sample in samples), *[[]] * (count - len(samples))]
        if fast and model.ttt and fast.full:
            with model.hardware.autocast():
                for layer in fast.layers:
                    fast.close_chunks(FastWeights.of(model.mlp(layer), model.ttt), layer)
        by_row, entries = flatten_block_tables(rows)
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


@dataclass
class Writing:
    """One prompt's samples that haven't ended."""

    samples: list[Sample]
    prompt_room: int
    block_table: BlockTable | None = None


@dataclass
class InFlight:
    """A step whose tokens the device has picked, or will, and the host hasn't seen."""

    rows: dict[Sample, int]
    tokens: Tensor
    on_host: HostCopy


class Batch:
    def __init__(self, stepper: DecodeRunner) -> None:
        self.stepper = stepper
        self.writings: list[Writing] = []
        self.in_flight: InFlight | None = None

    def rooms(self) -> list[int]:
        """The most tokens that each prompt may yet hold."""
        return [
            writing.prompt_room + sum(sample.decoding["maxNewTokens"] for sample in writing.samples)
            for writing in self.writings
        ]

    def admit(
        self,
        samples: Sequence[list[Sample]],
        memories: Sequence[KVCache],
        first: Tensor,
        common: Sequence[BlockTable],
        pieces: int,
    ) -> None:
        """All are by prompt, but `common`, which stands for a cartridge and the first `pieces` of every prompt."""
        prompts = [prompt for prompt, branches in enumerate(samples) for _ in branches]
        rows = to_device(torch.tensor(prompts, dtype=torch.long), first.device)
        extend([sample for branches in samples for sample in branches], first[rows])
        for branches, memory in zip(samples, memories, strict=True):
            if live := [sample for sample in branches if sample.goes_on]:
                self._add(live, memory.onward(), common, pieces)
        for pool in self.stepper.pools:
            pool.flush()

    def _add(self, samples: list[Sample], read: KVCache, common: Sequence[BlockTable], pieces: int) -> None:
        stepper, start = self.stepper, KVCache(read.past[:pieces]).start
        writing = Writing(samples, read.start - start)
        if len(samples) == 1:
            samples[0].block_tables = [*common, stepper.own.store(start, read.past[pieces:])]
        else:
            writing.block_table = stepper.prompts.store(start, read.past[pieces:])
            for sample in samples:
                sample.block_tables = [*common, writing.block_table, BlockTable(stepper.own, read.start)]
        for sample in samples if read.fast else ():
            sample.fast = FastTrack.after({layer: state for (layer, _), state in read.fast.items()})
        self.writings.append(writing)

    def step(self) -> None:
        """Where it can, it launches a step before it waits for the last one, so the device never waits for the host.

        A sample that turns out to have ended has then had one step too many, whose token is dropped.
        """
        samples = [sample for writing in self.writings for sample in writing.samples]
        if self.stepper.model.can_be_captured() and all(sample.is_plain for sample in samples):
            last = self.in_flight
            ahead = last.rows if last else {}
            samples = [each for each in samples if len(each.tokens) + (each in ahead) < each.decoding["maxNewTokens"]]
            launched = self._launch(samples) if samples else None
            self._land()
            self.in_flight = launched
        elif self.in_flight:
            self._land()
        else:
            extend(samples, self._logits(samples).log_softmax(-1, dtype=torch.float32))
        self.release_ended()

    def _logits(self, samples: list[Sample]) -> Tensor:
        last, device = self.in_flight, self.stepper.model.hardware.device
        if last and list(last.rows) == samples:
            tokens = last.tokens
        else:
            tokens = to_device(torch.tensor([sample.tokens[-1] for sample in samples]), device)
            if last:
                rows = to_device(torch.tensor([last.rows.get(sample, -1) for sample in samples]), device)
                tokens = last.tokens[rows].where(rows >= 0, tokens)
        for sample in samples:
            sample.block_tables[-1].lengthen(1)
        return self.stepper.logits(samples, tokens)

    def _launch(self, samples: list[Sample]) -> InFlight:
        tokens = draw_tokens(samples, self._logits(samples))
        return InFlight({sample: row for row, sample in enumerate(samples)}, tokens, HostCopy.of(tokens))

    def _land(self) -> None:
        if self.in_flight:
            for sample, token in zip(self.in_flight.rows, self.in_flight.on_host.read().tolist(), strict=True):
                if sample.goes_on:
                    sample.tokens.append(token)
        self.in_flight = None

    def release_ended(self) -> None:
        for writing in self.writings:
            for sample in writing.samples:
                if not sample.goes_on:
                    sample.block_tables[-1].release()
                    sample.fast = None
            writing.samples = [sample for sample in writing.samples if sample.goes_on]
            if writing.block_table and not writing.samples:
                writing.block_table.release()
        self.writings = [writing for writing in self.writings if writing.samples]
