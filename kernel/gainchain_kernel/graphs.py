"""Replays small passes as CUDA graphs, since launching their kernels takes longer than running them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import pulse

# A capture costs a few passes, so it waits until a size comes again. The first use also compiles and checks kernels.
STEPS_BEFORE_CAPTURE = 1
MOST_GRAPHS = 128


@dataclass
class Entry:
    buffers: list[Tensor]
    uses: int = 0
    graph: Any = None
    output: Any = None


class Graphs:
    """They share their memory, so one's output must be used before another is replayed.

    On the CPU a step reads the same fixed buffers, and is run afresh.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.clear()

    def clear(self) -> None:
        self.entries: dict[Hashable, Entry] = {}
        self.gradients: list[Tensor] = []
        """One set for all the graphs of training, which would otherwise each hold their own."""
        # A pool ends with its last graph, and can't be used again.
        self.pool: Any = torch.cuda.graph_pool_handle() if self.stream else None

    def count(self) -> int:
        """Of those that have been captured."""
        return sum(entry.uses > STEPS_BEFORE_CAPTURE for entry in self.entries.values())

    @contextmanager
    def _own_stream(self) -> Iterator[None]:
        """Libraries set themselves up for a stream on first use, so the uses before a capture run on its stream too."""
        assert self.stream
        self.stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            torch.cuda.current_stream().wait_stream(self.stream)

    def _capture(self, step: Callable[..., Any], entry: Entry) -> None:
        # Not by torch.cuda.graph, which would first give all cached memory back to the driver.
        graph = torch.cuda.CUDAGraph()
        with self._own_stream():
            # Relaxed, or the calls of other threads, such as NCCL's watchdog, would spoil it.
            graph.capture_begin(self.pool, capture_error_mode="relaxed")
            try:
                entry.output = step(*entry.buffers)
            finally:
                graph.capture_end()
        entry.graph = graph

    def run(self, key: Hashable, step: Callable[..., Any], inputs: Sequence[Tensor], sizes: Sequence[int] = ()) -> Any:
        """`step` gets the inputs at the start of buffers of `sizes`, which by default are their own.

        It must depend only on `key`, on those buffers and on tensors that stay in place.
        """
        sizes = tuple(sizes or map(len, inputs))
        if (key, sizes) not in self.entries:
            if len(self.entries) == MOST_GRAPHS:
                self.entries, self.pool = {}, self.pool and torch.cuda.graph_pool_handle()
            buffers = [
                torch.zeros(size, dtype=like.dtype, device=self.device)
                for like, size in zip(inputs, sizes, strict=True)
            ]
            self.entries[key, sizes] = Entry(buffers)
        entry = self.entries[key, sizes]
        for buffer, values in zip(entry.buffers, inputs, strict=True):
            buffer[: len(values)].copy_(
                values.pin_memory() if self.stream and values.is_cpu else values, non_blocking=True
            )
        if self.stream is None:
            output = step(*entry.buffers)
        elif entry.uses < STEPS_BEFORE_CAPTURE:
            with self._own_stream():
                output = step(*entry.buffers)
        else:
            if entry.graph is None:
                self._capture(step, entry)
            entry.graph.replay()
            output = entry.output
        entry.uses += 1
        # A replay runs none of the layers' Python, which is where other passes show that they are alive.
        pulse.advance()
        return output
