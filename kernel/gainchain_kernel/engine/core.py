"""What every kind of call works with: the loaded model, its phase, and the passes over it."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count, groupby
from typing import Any

import torch

from ..checkpoint.loading import Source
from ..distributed.group import Group
from ..distributed.hardware import Hardware, why_no_gpu
from ..generate.prefix_cache import PrefixCache
from ..generate.streams import Streams
from ..generate.structured_output import Schemas
from ..layers.packing import lead_length, micro_batches
from ..models.decoder_layer import RecomputePolicy
from ..models.inherited_adapters import as_phase_began
from ..models.model import Model
from ..protocol.messages import Adapters, CancelledError, Progress, Row
from ..train.join import join_uneven_passes
from ..train.optimiser import Optimiser
from ..train.ridge import Ridge
from ..train.slots import Slots


class EngineCore:
    hardware: Hardware
    source: Source
    model: Model
    optimiser: Optimiser
    cache: PrefixCache

    def __init__(self, group: Group) -> None:
        self.group = group
        self.ridge: Ridge | None = None
        self.schemas: Schemas | None = None
        self.slots: Slots | None = None
        self.streams: dict[str | None, Streams] = {}
        self.versions: dict[str | None, int] = {}
        """By slot, a number that no other values of any slot have had."""
        self.unused_versions = count()
        self.left: dict[int, torch.Tensor] = {}
        self.report: Progress = lambda _: None
        self.is_cancelled: Callable[[], bool] = lambda: False
        # Limits that running out of memory has set, whatever a call asks for.
        self.most_tokens, self.most_kept = 2**31, RecomputePolicy.KEEP_ALL
        self.may_graph_training = True
        self.latest_micro_batch: Sequence[int] = []
        self.latest_kept = RecomputePolicy.KEEP_INPUT

    def moves_in_step(self, method: str) -> bool:
        """Whether the ranks exchange tensors within this call, so that none may leave it alone."""
        is_sharded = hasattr(self, "model") and self.model.is_sharded
        return self.group.size > 1 and (method in REDUCING or (is_sharded and method in GATHERING))

    def progress(self, tokens: float) -> None:
        self.report(tokens)
        if not self.model.is_sharded and self.is_cancelled():
            raise CancelledError

    def configure(self, device: str, precision: str, compilation: str, matmul: str | None = None) -> dict[str, Any]:
        """Takes the CPU unless every rank can use its GPU. The controller decides whether that will do."""
        no_gpu = None if device == "cpu" else why_no_gpu(self.group)
        chosen = "cpu" if device == "cpu" or no_gpu else "cuda"
        self.hardware = Hardware.choose(chosen, precision, compilation, matmul, self.group.local_rank)
        self.cache = PrefixCache(self.hardware)
        free = [rank["free"] for rank in self.group.exchange({"free": self.hardware.free_bytes()})]
        self.group.use_device(self.hardware.device)
        return {
            **self.hardware.describe(),
            "processes": self.group.size,
            "freeBytes": min(free) if self.hardware.is_gpu else None,
            "noGpu": no_gpu,
        }

    @property
    def _slot(self) -> str | None:
        return self.slots.name if self.slots else None

    def _keyed(self, switches: tuple[object, ...]) -> tuple[object, ...]:
        """All that a cached piece depends on besides its tokens."""
        if self._slot not in self.versions:
            self.versions[self._slot] = next(self.unused_versions)
        return (*switches, self.versions[self._slot])

    def _forget(self) -> None:
        """Drops what was computed with the model as it is. Every call that changes the model begins with this."""
        if hasattr(self, "model"):
            self.model.is_stale = True
        self._drop_caches()

    def _drop_caches(self) -> None:
        self.versions.pop(self._slot, None)
        self.streams.pop(self._slot, None)
        # Other slots' pieces still hold, and this one's can no longer be found.
        if not self.slots:
            self.cache.clear()

    @contextmanager
    def _passes(self, fast_weights: bool, adapters: Adapters, prefix: bool = True) -> Iterator[None]:
        self.model.switch(fast_weights=fast_weights, adapters=bool(adapters), prefix=prefix)
        with ExitStack() as held:
            if not adapters:
                held.enter_context(as_phase_began(self.model, self.group))
            if adapters == "teacher":
                if not (hasattr(self, "optimiser") and self.optimiser.teacher):
                    raise ValueError("the phase has no teacher")
                held.enter_context(self.optimiser.teacher.in_place())
            if adapters is not True:
                # Both put other values in the adapters' place.
                self.model.is_stale = True
                held.callback(setattr, self.model, "is_stale", True)
            if self.model.is_sharded:
                held.enter_context(join_uneven_passes(self.model, self.group, self.is_cancelled))
            yield

    def _micro_batches(self, lengths: Sequence[int], budget: int) -> Iterator[slice]:
        batches: Sequence[Sequence[int]] = micro_batches(lengths, min(budget, self.most_tokens))
        if not self.model.supports_packing:
            # Rows of one length need no padding to go side by side.
            batches = [list(equal) for batch in batches for _, equal in groupby(batch, lengths.__getitem__)]
        for batch in batches:
            part = slice(batch[0], batch[-1] + 1)
            self.latest_micro_batch, self.latest_kept = lengths[part], RecomputePolicy.KEEP_INPUT
            yield part
        self.latest_micro_batch, self.latest_kept = [], RecomputePolicy.KEEP_INPUT

    def _row_batches(self, rows: list[Row], budget: int) -> Iterator[list[Row]]:
        for part in self._micro_batches([len(row["tokens"]) + lead_length(row) for row in rows], budget):
            yield rows[part]

    def reduce_memory(self) -> str | None:
        has_shrunk = self.cache.shrink()
        self.cache.clear()
        had_training_graphs = hasattr(self, "model") and bool(self.model.graphs.gradients)
        if hasattr(self, "model"):
            self.model.graphs.clear()
        gc.collect()
        torch.cuda.empty_cache()
        if had_training_graphs:
            self.may_graph_training = False
            return "no CUDA graphs in training"
        if has_shrunk:
            return "only the latest prompt cached"
        if len(self.latest_micro_batch) > 1:
            self.most_tokens = sum(self.latest_micro_batch) // 2
            return f"micro-batches of {self.most_tokens} tokens"
        if self.latest_kept == RecomputePolicy.KEEP_INPUT:
            return None
        self.most_kept = self.latest_kept = RecomputePolicy(self.latest_kept - 1)
        return (
            "all but attention recomputed"
            if self.most_kept == RecomputePolicy.KEEP_ATTENTION
            else "every layer recomputed"
        )

    def peak_memory(self) -> int:
        return self.hardware.peak_bytes()


REDUCING = {"optim_step", "ridge_step", "keep_fast_weights"}
GATHERING = {
    "forward_backward",
    "score",
    "score_top",
    "sample",
    "read_fast_weights",
    "begin_phase",
    "relative_change",
    "blend",
    "save_state",
    "export_changes",
    "export_weights",
    "export_adapter",
}
