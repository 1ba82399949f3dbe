"""Replays small passes as CUDA graphs, since launching their kernels takes longer than running them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..protocol import heartbeat
from .copies import pinned_for
from .dispatch import kernels, tensors_in

# A capture costs a few passes, so it waits until a size comes again. The first use also compiles and checks kernels.
STEPS_BEFORE_CAPTURE = 1
MOST_GRAPHS = 128
LEAST_FREE_SHARE = 0.25
# Between a replay and a plain pass. Flash attention's backward pass adds in an order that varies.
TOLERANCE = 0.05

Output = TypeVar("Output")


@dataclass
class GraphEntry:
    buffers: list[Tensor]
    uses: int = 0
    graph: Any = None
    output: Any = None


class CudaGraphs:
    """The graphs share one memory pool, so one's output must be used before another is replayed.

    On the CPU a step reads the same fixed buffers, and is run afresh.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.clear()

    def clear(self) -> None:
        self.entries: dict[Hashable, GraphEntry] = {}
        self.gradients: list[Tensor] = []
        """One set for all the graphs of training, which would otherwise each hold a set."""
        # A pool ends with its last graph, and can't be used again.
        self.pool: Any = torch.cuda.graph_pool_handle() if self.stream else None

    def count(self) -> int:
        """The number of graphs that have been captured."""
        return sum(entry.uses > STEPS_BEFORE_CAPTURE for entry in self.entries.values())

    @contextmanager
    def _side_stream(self) -> Iterator[None]:
        """Libraries set themselves up for a stream on first use, so the uses before a capture run on its stream too."""
        assert self.stream
        self.stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            torch.cuda.current_stream().wait_stream(self.stream)

    def _eagerly(self, step: Callable[..., Any], entry: GraphEntry) -> Any:
        with self._side_stream():
            return step(*entry.buffers)

    def _replayed(self, step: Callable[..., Any], entry: GraphEntry) -> Any:
        if entry.graph is None:
            # The allocator can't give cached memory back during a capture. torch.cuda.graph always does so first,
            # which the next long pass then pays for.
            free, total = torch.cuda.mem_get_info(self.device)
            if free < LEAST_FREE_SHARE * total:
                torch.cuda.empty_cache()
            graph = torch.cuda.CUDAGraph()
            with self._side_stream():
                # Relaxed, or the calls of other threads, such as NCCL's watchdog, would spoil it.
                graph.capture_begin(self.pool, capture_error_mode="relaxed")
                try:
                    entry.output = step(*entry.buffers)
                finally:
                    graph.capture_end()
            entry.graph = graph
        entry.graph.replay()
        return entry.output

    def _replay_is_correct(self, kind: str, step: Callable[..., Any], entry: GraphEntry) -> bool:
        def expected() -> list[Tensor]:
            outputs = list(tensors_in(self._eagerly(step, entry)))
            copies = [output.clone() for output in outputs]
            # A replay may write to the same tensors, and must not pass by leaving them alone.
            for output in outputs:
                output.zero_()
            return copies

        return kernels.trusts(f"{kind} as a CUDA graph", None, lambda: self._replayed(step, entry), expected, TOLERANCE)

    def run(
        self, kind: str, key: Hashable, step: Callable[..., Output], inputs: Sequence[Tensor], sizes: Sequence[int] = ()
    ) -> Output:
        """`step` gets the inputs at the start of buffers of `sizes`, which default to the inputs' lengths.

        `step` may run more than once, and must depend only on `key`, those buffers and tensors that stay in place.
        """
        sizes = tuple(sizes or map(len, inputs))
        if (kind, key, sizes) not in self.entries:
            if len(self.entries) == MOST_GRAPHS:
                self.entries = {}
                self.pool = self.pool and torch.cuda.graph_pool_handle()
            shaped = zip(inputs, sizes, strict=True)
            buffers = [torch.zeros(size, dtype=like.dtype, device=self.device) for like, size in shaped]
            self.entries[kind, key, sizes] = GraphEntry(buffers)
        entry = self.entries[kind, key, sizes]
        for buffer, values in zip(entry.buffers, inputs, strict=True):
            buffer[: len(values)].copy_(pinned_for(values, self.device), non_blocking=True)
        if self.stream is None:
            output = step(*entry.buffers)
        elif entry.uses >= STEPS_BEFORE_CAPTURE and self._replay_is_correct(kind, step, entry):
            output = self._replayed(step, entry)
        else:
            output = self._eagerly(step, entry)
        entry.uses += 1
        # A replay runs none of the layers' Python, which is where other passes show that they are alive.
        heartbeat.advance()
        return output
