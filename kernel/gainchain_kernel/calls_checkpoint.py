"""The calls that load a model, begin a phase on it, and save what the phase trained."""

import gc
from array import array
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import change
from .attach import attach, attach_prefix
from .describe import describe
from .engine_core import EngineCore
from .export import export_weights
from .export_adapter import export_adapter
from .hardware import release_freed_memory
from .loading import Source, complete, read_model
from .optimiser import Optimiser
from .placement import place
from .recall_start import start_recalling
from .requests import PhaseSetup, TttConfig
from .ridge import Ridge
from .saved_state import load_optimiser, load_ridge, save_optimiser, save_ridge


class CheckpointCalls(EngineCore):
    def describe(self, folder: str) -> dict[str, Any]:
        return describe(Path(folder))

    def _read(self) -> None:
        self.slots, self.streams, self.versions = None, {}, {}
        self._forget()
        # Two models may not fit at once.
        for held in ("model", "optimiser"):
            vars(self).pop(held, None)
        self.ridge = None
        gc.collect()
        release_freed_memory()
        self.model = read_model(self.source, self.hardware)

    def load(
        self,
        folder: str,
        ttt: TttConfig | None,
        sharded: bool,
        base: str | None = None,
        quantization: str | None = None,
    ) -> None:
        self.source = Source(Path(folder), ttt, Path(base) if base else None, quantization is not None)
        self._read()
        complete(self.model, self.source)
        place(self.model, self.group if sharded else None)

    def begin_phase(self, setup: PhaseSetup, sharded: bool, opening: Sequence[int] = ()) -> dict[str, int]:
        self._forget()
        if sharded or self.model.is_sharded or not self.source.is_whole:
            # FSDP takes a model's tensors as they are when it shards them, and a phase attaches to plain layers.
            self._read()
        inherited = self.model.ttt["layers"] if self.model.ttt else []
        attach(self.model, setup)
        complete(self.model, self.source)
        place(self.model, self.group if sharded else None)
        trained = {name: tensor for name, tensor in self.model.network.named_parameters() if tensor.requires_grad}
        if "tttStart" in setup and setup["ttt"]:
            self.model.switch(fast_weights=True, adapters=True)
            new = [layer for layer in setup["ttt"]["layers"] if layer not in inherited]
            start_recalling(self.model, new, opening, self.group)
        if "prefix" in setup:
            trained |= attach_prefix(self.model, opening)
        self.ridge = Ridge(self.model, setup["ridge"], self.group) if "ridge" in setup else None
        self.optimiser = Optimiser(trained, self.group, setup.get("teacherRate"))
        return {"trainedValues": sum(tensor.numel() for tensor in trained.values())}

    def relative_change(self) -> "array[float]":
        return array("d", [change.relative_change(self.model, self.optimiser.tensors, self.report)])

    def blend(self, share: float) -> None:
        self._forget()
        change.blend(self.model, self.optimiser.tensors, share, self.group, self.report)

    def _takes_part_in_writing(self) -> bool:
        return self.group.rank == 0 or self.model.is_sharded

    def save_state(self, path: str) -> None:
        if self._takes_part_in_writing():
            save_ridge(self.ridge, Path(path)) if self.ridge else save_optimiser(self.optimiser, Path(path))

    def load_state(self, path: str) -> None:
        self._forget()
        load_ridge(self.ridge, Path(path)) if self.ridge else load_optimiser(self.optimiser, Path(path))

    def export_weights(self, folder: str, dtype: str, fast_weights: bool = True) -> dict[str, Any] | None:
        release_freed_memory()
        if not self._takes_part_in_writing():
            return None
        if self.group.rank == 0:
            (self.model.kept if fast_weights else replace(self.model.kept, carried={})).save(Path(folder))
        own = Path(folder) if self.group.rank == 0 else None
        return export_weights(self.model, own, dtype, self.progress, fast_weights=fast_weights)

    def export_adapter(self, folder: str, dtype: str, with_state: bool) -> dict[str, Any] | None:
        if not self._takes_part_in_writing():
            return None
        if self.group.rank == 0 and with_state:
            self.model.kept.save(Path(folder))
        return export_adapter(self.model, Path(folder) if self.group.rank == 0 else None, dtype, self.progress)
