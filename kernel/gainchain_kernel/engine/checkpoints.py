"""The calls that load a model, begin a phase on it, and save what the phase trained."""

import gc
from array import array
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..checkpoint.changes import export_changes
from ..checkpoint.describe import describe
from ..checkpoint.export import export_weights
from ..checkpoint.loading import Source, can_stay_resident, finish_loading, read_model, read_network
from ..checkpoint.peft_adapter import export_adapter
from ..checkpoint.placement import Resident, identity_of, place_model
from ..distributed.hardware import DTYPES, release_freed_memory
from ..models.attach import attach, attach_cartridge
from ..protocol.messages import PhaseSetup, TttConfig, no_progress
from ..train.optimiser import Optimiser
from ..train.phase_update import blend, relative_change
from ..train.ridge import Ridge
from ..train.saved_state import load_optimiser, load_ridge, optimiser_entries, ridge_entries
from ..train.ttt_memory import start_recalling
from ..weights.shards import Shards
from ..weights.tensor_file import write_tensors
from .core import EngineCore

# The threads that writing one shard can use.
THREADS_A_SHARD = 3


def source_of(
    folder: str, ttt: TttConfig | None, base: str | None, quantization: str | None, changes: str | None
) -> Source:
    return Source(
        Path(folder), ttt, Path(base) if base else None, quantization is not None, Path(changes) if changes else None
    )


class CheckpointCalls(EngineCore):
    resident: Resident | None = None

    def describe(self, folder: str) -> dict[str, Any]:
        return describe(Path(folder))

    def _read_model(self, sharded: bool) -> None:
        self.slots = None
        self.schedulers.clear()
        self.weight_versions.clear()
        self._invalidate()
        shards = Shards(self.source.base or self.source.folder)
        identity = identity_of(shards, self.hardware)
        # FSDP and quantising put other tensors in the place of the base's.
        may_stay = not sharded and not self.source.quantised
        if self.resident and not (may_stay and self.resident.identity == identity):
            self.resident = None
        # Two models may not fit at once.
        for attribute in ("model", "optimiser"):
            vars(self).pop(attribute, None)
        self.ridge = None
        gc.collect()
        release_freed_memory()
        network = self.resident.network() if self.resident else read_network(shards.folder, self.hardware.dtype)
        if may_stay and not self.resident and can_stay_resident(network, shards):
            self.resident = Resident(network, identity)
        self.model = read_model(self.source, self.hardware, network)

    def load(
        self,
        folder: str,
        ttt: TttConfig | None,
        sharded: bool,
        base: str | None = None,
        quantization: str | None = None,
        changes: str | None = None,
    ) -> None:
        self.source = source_of(folder, ttt, base, quantization, changes)
        self._read_model(sharded)
        finish_loading(self.model, self.source)
        place_model(self.model, self.group if sharded else None)

    def begin_phase(
        self, setup: PhaseSetup, sharded: bool, opening: Sequence[int] = (), merges: bool = False
    ) -> dict[str, int]:
        self._invalidate()
        if sharded or self.model.is_sharded or not self.source.is_whole:
            # FSDP takes a model's tensors as they are when it shards them, and a phase attaches to plain layers.
            self._read_model(sharded)
        inherited = self.model.ttt["layers"] if self.model.ttt else []
        attach(self.model, setup)
        finish_loading(self.model, self.source, merges=merges)
        place_model(self.model, self.group if sharded else None)
        trained = {name: tensor for name, tensor in self.model.network.named_parameters() if tensor.requires_grad}
        if "tttStart" in setup and setup["ttt"]:
            self.model.switch(fast_weights=True, adapters=True)
            new = [layer for layer in setup["ttt"]["layers"] if layer not in inherited]
            start_recalling(self.model, new, opening, self.group)
        if "prefix" in setup:
            trained |= attach_cartridge(self.model, opening)
        self.ridge = Ridge(self.model, setup["ridge"], self.group) if "ridge" in setup else None
        self.optimiser = Optimiser(trained, self.group, setup.get("teacherRate"))
        return {"trainedValues": sum(tensor.numel() for tensor in trained.values())}

    def relative_change(self) -> "array[float]":
        return array("d", [relative_change(self.model, self.optimiser.tensors, self.report)])

    def blend(self, share: float) -> None:
        self._invalidate()
        blend(self.model, self.optimiser.tensors, share, self.group, self.report)

    def _takes_part_in_writing(self) -> bool:
        return self.group.rank == 0 or self.model.is_sharded

    def save_state(self, path: str) -> None:
        if self._takes_part_in_writing():
            entries = ridge_entries(self.ridge) if self.ridge else optimiser_entries(self.optimiser)
            write_tensors(Path(path) if self.group.rank == 0 else None, entries)

    def load_state(self, path: str) -> None:
        self._invalidate()
        if self.ridge:
            load_ridge(self.ridge, Path(path))
        else:
            load_optimiser(self.optimiser, Path(path))

    def export_changes(self, folder: str, file: str, dtype: str) -> dict[str, Any] | None:
        if not self._takes_part_in_writing():
            return None
        if self.group.rank == 0:
            self.model.carried.save(Path(folder))
        path = Path(folder, file) if self.group.rank == 0 else None
        return export_changes(self.model, path, self.source.changes, DTYPES[dtype], self.progress)

    def write_whole(
        self, state: str, ttt: TttConfig | None, base: str, base_dtype: str, folder: str, dtype: str
    ) -> dict[str, Any] | None:
        """Reads only an exact state's files, on the CPU, so that any process writes the same checkpoint."""
        if self.group.rank > 0:
            return None
        # Loaded in its stored type, the base stays memory-mapped.
        hardware = replace(self.hardware, device=torch.device("cpu"), precision=base_dtype, compiles=False)
        model = read_model(source_of(state, ttt, base, None, state), hardware)
        threads = torch.get_num_threads()
        at_once = max(1, min(len(set(model.shards.file_of.values())), threads // THREADS_A_SHARD))
        torch.set_num_threads(threads // at_once)
        try:
            return export_weights(model, Path(folder), dtype, no_progress, at_once=at_once)
        finally:
            torch.set_num_threads(threads)

    def export_weights(self, folder: str, dtype: str, fast_weights: bool = True) -> dict[str, Any] | None:
        release_freed_memory()
        if not self._takes_part_in_writing():
            return None
        if self.group.rank == 0:
            (self.model.carried if fast_weights else replace(self.model.carried, fast_weights={})).save(Path(folder))
        destination = Path(folder) if self.group.rank == 0 else None
        return export_weights(self.model, destination, dtype, self.progress, fast_weights=fast_weights)

    def export_adapter(self, folder: str, dtype: str, with_state: bool) -> dict[str, Any] | None:
        if not self._takes_part_in_writing():
            return None
        if self.group.rank == 0 and with_state:
            self.model.carried.save(Path(folder))
        return export_adapter(self.model, Path(folder) if self.group.rank == 0 else None, dtype, self.progress)
