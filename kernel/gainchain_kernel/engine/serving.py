"""The calls of a server: decoding that stays open, and a slot for each learner."""

from typing import Any

import torch

from ..distributed.hardware import release_freed_memory
from ..generate.prefix_cache import chunking_of
from ..generate.sampler import samples_of
from ..generate.scheduler import CPU_PASSES, GPU_PASSES
from ..generate.streams import Streams
from ..protocol.messages import DecodeRequest
from ..train.slots import Slots
from .core import EngineCore


class ServingCalls(EngineCore):
    def use_slot(self, name: str | None) -> None:
        self.slots = self.slots or Slots(self.optimiser, self.ridge)
        self.optimiser = self.slots.use(name)
        self.model.slot, self.model.is_stale = self.slots.held[name].serial, True

    def drop_slot(self, name: str) -> None:
        self.use_slot(None)
        assert self.slots
        self.slots.held.pop(name, None)
        self.streams.pop(name, None)
        self.versions.pop(name, None)
        release_freed_memory()

    @torch.no_grad()
    def decode(
        self, admit: list[DecodeRequest], drop: list[tuple[int, int | None]], budget: int
    ) -> list[dict[str, Any]]:
        # New adapters add nothing before they are trained, so the first slot is quicker without them.
        switches = True, self._slot is not None or bool(self.model.inherited), True
        # Taken out meanwhile, so that a call which fails leaves no stream half-way.
        streams = self.streams.pop(self._slot, None)
        streams = streams or Streams(self.model, self.cache, self._keyed(switches), self.progress)
        for prompt in admit:
            streams.admit(prompt, samples_of(prompt, prompt["decoding"], self.schemas))
        for identifier, branch in drop:
            streams.drop(identifier, branch)
        room = budget * (GPU_PASSES if self.hardware.is_gpu else CPU_PASSES)
        with self._passes(*switches):
            news = streams.advance(min(chunking_of(self.model).stride, budget), min(room, self.most_tokens))
        if streams.open:
            self.streams[self._slot] = streams
        return news
