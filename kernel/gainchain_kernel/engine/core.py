"""What every kind of call works with: the loaded model, its phase, its caches and the limits on memory."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count, groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..checkpoint.loading import Source
from ..distributed.group import Group
from ..distributed.hardware import Hardware, why_no_gpu
from ..generate.prefix_cache import PrefixCache
from ..generate.scheduler import Scheduler
from ..generate.structured_output import Schemas
from ..layers.packing import lead_length, micro_batches
from ..models.decoder_layer import RecomputePolicy
from ..models.inherited_adapters import as_phase_began
from ..models.model import Model
from ..protocol.messages import Adapters, CancelledError, Progress, Row, no_progress
from ..train.join import join_uneven_passes
from ..train.optimiser import Optimiser
from ..train.ridge import Ridge
from ..train.slots import Slots

# The calls that have collectives on any model, and those that have them on a sharded one.
REDUCING = {"optim_step", "ridge_step", "keep_fast_weights"}
GATHERING = {
    *("forward_backward", "score", "score_top", "sample", "read_fast_weights", "begin_phase", "relative_change"),
    *("blend", "save_state", "export_changes", "export_weights", "export_adapter"),
}


class Switches(NamedTuple):
    """Which parts of the model a call runs with."""

    fast_weights: bool = True
    adapters: Adapters = True
    cartridge: bool = True


class EngineCore:
    hardware: Hardware
    source: Source
    model: Model
    optimiser: Optimiser
    prefix_cache: PrefixCache

    def __init__(self, group: Group) -> None:
        self.group = group
        self.ridge: Ridge | None = None
        self.schemas: Schemas | None = None
        self.slots: Slots | None = None
        self.schedulers: dict[str | None, Scheduler] = {}
        """Each slot's scheduler, while it has a server's requests."""
        self.weight_versions: dict[str | None, int] = defaultdict(count().__next__)
        """Each slot's weight version, used in prefix-cache keys. A dropped entry comes back with a new number."""
        self.fast_weight_sums: dict[int, Tensor] = {}
        self.report: Progress = no_progress
        self.is_cancelled: Callable[[], bool] = lambda: False
        # Limits that running out of memory has set, whatever a call asks for.
        self.most_tokens = 2**31
        self.loosest_policy = RecomputePolicy.NONE
        self.may_graph_training = True
        self._note_batch([])

    def has_collectives(self, method: str) -> bool:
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
        self.prefix_cache = PrefixCache(self.hardware)
        free = [rank["free"] for rank in self.group.all_gather({"free": self.hardware.free_bytes()})]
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

    def _cache_key(self, switches: Switches) -> tuple[object, ...]:
        """All that a cached chunk depends on besides its tokens."""
        return *switches, self.weight_versions[self._slot]

    def _invalidate(self) -> None:
        """Drops what was computed from the current weights. Every call that changes the model begins with this."""
        if hasattr(self, "model"):
            self.model.invalidate()
        self._drop_caches()

    def _drop_caches(self) -> None:
        self.weight_versions.pop(self._slot, None)
        self.schedulers.pop(self._slot, None)
        # Other slots' chunks stay valid, and this slot's are now under a key that no call will ask for.
        if not self.slots:
            self.prefix_cache.clear()

    @contextmanager
    def _passes(self, switches: Switches) -> Iterator[None]:
        """Every call makes its forward and backward passes within this."""
        fast_weights, adapters, cartridge = switches
        self.model.switch(fast_weights=fast_weights, adapters=bool(adapters), cartridge=cartridge)
        with ExitStack() as contexts:
            if not adapters:
                contexts.enter_context(as_phase_began(self.model, self.group))
            if adapters == "teacher":
                if not (hasattr(self, "optimiser") and self.optimiser.teacher):
                    raise ValueError("the phase has no teacher")
                contexts.enter_context(self.optimiser.teacher.in_place())
            if adapters is not True:
                # Both of those put other values in the adapters' place, and later put them back.
                self.model.invalidate()
                contexts.callback(self.model.invalidate)
            if self.model.is_sharded:
                contexts.enter_context(join_uneven_passes(self.model, self.group, self.is_cancelled))
            yield

    def _note_batch(self, lengths: Sequence[int]) -> None:
        """Tells `reduce_memory` what was running, should memory run out."""
        self.latest_batch = lengths
        self.latest_policy = RecomputePolicy.FULL

    def _micro_batches(self, lengths: Sequence[int], budget: int) -> Iterator[slice]:
        batches: Sequence[Sequence[int]] = micro_batches(lengths, min(budget, self.most_tokens))
        if not self.model.supports_packing:
            # Rows of one length need no padding to go side by side.
            batches = [list(equal) for batch in batches for _, equal in groupby(batch, lengths.__getitem__)]
        for batch in batches:
            part = slice(batch[0], batch[-1] + 1)
            self._note_batch(lengths[part])
            yield part
        self._note_batch([])

    def _row_batches(self, rows: list[Row], budget: int) -> Iterator[list[Row]]:
        for part in self._micro_batches([len(row["tokens"]) + lead_length(row) for row in rows], budget):
            yield rows[part]

    def reduce_memory(self) -> str | None:
        """Gives up one thing after an out-of-memory error, and names it. Returns None if nothing is left."""
        has_shrunk = self.prefix_cache.shrink()
        self.prefix_cache.clear()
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
        if len(self.latest_batch) > 1:
            self.most_tokens = sum(self.latest_batch) // 2
            return f"micro-batches of {self.most_tokens} tokens"
        if self.latest_policy == RecomputePolicy.FULL:
            return None
        policy = self.loosest_policy = self.latest_policy = RecomputePolicy(self.latest_policy - 1)
        return "every layer recomputed" if policy == RecomputePolicy.FULL else "all but attention recomputed"

    def peak_memory(self) -> int:
        return self.hardware.peak_bytes()
