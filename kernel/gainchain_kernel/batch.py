"""The samples that are being written. Prompts join between steps, and each leaves with its last sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .fast_decoding import FastTrack
from .packing import Memory
from .pages import Stretch
from .samples import Sample, draw_tokens, extend
from .stepper import Stepper
from .transfers import HostCopy, to_device


@dataclass
class Writing:
    """One prompt's samples that haven't ended."""

    samples: list[Sample]
    prompt_room: int
    stretch: Stretch | None = None


@dataclass
class InFlight:
    """A step whose tokens the device has picked, or will, and the host hasn't seen."""

    rows: dict[Sample, int]
    tokens: Tensor
    on_host: HostCopy


class Batch:
    def __init__(self, stepper: Stepper) -> None:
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
        memories: Sequence[Memory],
        first: Tensor,
        common: Sequence[Stretch],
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

    def _add(self, samples: list[Sample], read: Memory, common: Sequence[Stretch], pieces: int) -> None:
        stepper, start = self.stepper, Memory(read.past[:pieces]).start
        writing = Writing(samples, read.start - start)
        if len(samples) == 1:
            samples[0].stretches = [*common, stepper.own.store(start, read.past[pieces:])]
        else:
            writing.stretch = stepper.prompts.store(start, read.past[pieces:])
            for sample in samples:
                sample.stretches = [*common, writing.stretch, Stretch(stepper.own, read.start)]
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
            sample.stretches[-1].lengthen(1)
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
                    sample.stretches[-1].release()
                    sample.fast = None
            writing.samples = [sample for sample in writing.samples if sample.goes_on]
            if writing.stretch and not writing.samples:
                writing.stretch.release()
        self.writings = [writing for writing in self.writings if writing.samples]
