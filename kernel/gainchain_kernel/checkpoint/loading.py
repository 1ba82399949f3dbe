"""From a checkpoint's files to a model: a whole checkpoint, or an adapter on its base, either perhaps in 4 bits."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.modules.module import register_module_parameter_registration_hook

from ..distributed.hardware import Hardware
from ..layers.cartridge import CarriedState
from ..layers.lora import LoraLinear
from ..models.family import is_tuned
from ..models.inherited_adapters import restore_adapters
from ..models.model import Model, ttt_modules
from ..models.quantised import quantise
from ..models.transformers_backend import TransformersModel
from ..protocol import heartbeat
from ..protocol.messages import BadCheckpointError, TttConfig
from ..weights.factors import Factors
from ..weights.overlay import Whole, stamp_of
from ..weights.shards import Shards
from .changes import read_changes
from .peft_adapter import AdapterFile

MERGE = "Merge it into its base with PEFT's merge_and_unload(), and name the result"
# Each term makes every pass a little slower. A merge rounds the exact sum once, so its errors never add up.
MOST_RANK = 128
MOST_TERMS = 8


@dataclass(frozen=True)
class Source:
    folder: Path
    ttt: TttConfig | None
    base: Path | None = None
    quantised: bool = False
    changes: Path | None = None
    """The exact state whose changes go on the base: `folder` itself or, if that is an adapter, its parent."""

    @property
    def is_whole(self) -> bool:
        """Whether the model holds just what one checkpoint's files do."""
        return self.base is None and not self.quantised

    @property
    def is_adapter(self) -> bool:
        return self.base is not None and self.changes != self.folder


def read_network(folder: Path, dtype: torch.dtype) -> Any:
    # transformers' report would call the TTT tensors unexpected. What matters in it is checked below.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # transformers sets each tensor on its module once it has read it.
    with register_module_parameter_registration_hook(lambda *_: heartbeat.advance()):
        network, loading = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    if unusable := sorted([*loading["missing_keys"], *(entry[0] for entry in loading["mismatched_keys"])]):
        raise BadCheckpointError(f"{folder} has no tensor {unusable[0]} of the shape its config.json calls for")
    return network


def can_stay_resident(network: Any, shards: Shards) -> bool:
    """Whether each tensor can be read again under the same name, once a phase has changed it."""
    return is_tuned(network.config) and all(name in shards.file_of for name, _ in network.named_parameters())


def read_whole(model: Model, adapter: AdapterFile, name: str) -> torch.Tensor:
    tensor = adapter.read(name)
    return tensor.T.contiguous() if model.is_stored_transposed(name) else tensor


def check_whole_tensors(model: Model, adapter: AdapterFile) -> None:
    parameters = dict(model.network.named_parameters(remove_duplicate=False))
    for name in adapter.whole_names:
        if name not in parameters:
            advice = "Name the phase's model folder, which has its TTT settings" if ".ttt_" in name else MERGE
            raise BadCheckpointError(f"{adapter.path} has {name}, which is neither LoRA's nor its base's. {advice}")
        if read_whole(model, adapter, name).shape != parameters[name].shape:
            raise BadCheckpointError(f"{name} in {adapter.path} has another shape than in its base. {MERGE}")


def add_ttt_modules(model: Model, ttt: TttConfig | None) -> None:
    """The checkpoint's config lists the TTT modules. Any others that the base has were removed by a phase."""
    model.shards.file_of = {name: file for name, file in model.shards.file_of.items() if ".ttt_" not in name}
    for layer, module in ttt_modules(ttt):
        name = f"{model.mlp_name(layer)}.{module}.weight"
        model.set_ttt_module(layer, module, model.shards.read(name))
        model.shards.file_of[name] = model.shards.file_of[f"{model.module_map.output_name(layer)}.weight"]
    model.ttt = ttt
    model.network.requires_grad_(False)


def share_tied_changes(model: Model) -> None:
    """A tied head follows the embedding."""
    parameters = dict(model.network.named_parameters(remove_duplicate=False))
    parts = {parameters[name]: parts for name, parts in model.shards.parts.items() if name in parameters}
    model.shards.parts = {name: parts[tensor] for name, tensor in parameters.items() if tensor in parts}


def read_adapters(model: Model, adapter: AdapterFile) -> None:
    widths = {
        f"{model.module_map.layers_name}.{index}.{path}": shape
        for index, layer in enumerate(model.module_map.layers)
        for path, shape in layer.adaptable.items()
    }
    for name in adapter.modules:
        if name not in widths:
            raise BadCheckpointError(f"{adapter.path} adapts {name}, which can't take an adapter here. {MERGE}")
        model.inherited[name] = adapter.factors(name, *widths[name])


def read_model(source: Source, hardware: Hardware, network: Any = None) -> Model:
    """The model lacks its adapters and its 4 bits until `finish_loading`, so that a phase attaches to plain layers.

    Its tensors get the checkpoint's changes when it is placed.
    """
    whole = source.base or source.folder
    shards = Shards(whole)
    network = network or read_network(whole, hardware.dtype)
    backend = Model if is_tuned(network.config) else TransformersModel
    model = backend(network, shards, None if source.base else source.ttt, hardware)
    if source.base is None:
        return model
    if source.changes:
        read_changes(source.changes, model.shards)
    if adapter := AdapterFile(source.folder) if source.is_adapter else None:
        stamp = stamp_of(adapter.path)
        for name in adapter.whole_names:
            model.shards.add(name, Whole(stamp, adapter.path, partial(read_whole, model, adapter, name)))
    add_ttt_modules(model, source.ttt)
    if adapter:
        check_whole_tensors(model, adapter)
        read_adapters(model, adapter)
        model.changed = set(adapter.whole_names)
    share_tied_changes(model)
    model.carried = CarriedState.load(source.folder, hardware.device)
    return model


def finish_loading(model: Model, source: Source, *, merges: bool = False) -> None:
    restore_adapters(model)
    if source.quantised:
        quantise(model)
    else:
        hold_finished_adapters(model, merges=merges)


def first_unmerged(ranks: list[int]) -> int:
    """The first term to keep unmerged. One that doesn't fit has all before it merged, so merging is rare."""
    first = 0
    for latest in range(len(ranks)):
        if sum(ranks[first : latest + 1]) > MOST_RANK or latest - first == MOST_TERMS:
            first = latest
    return first


def hold_finished_adapters(model: Model, *, merges: bool) -> None:
    """In bfloat16 a weight would lose most of a small update, so the latest adapters stay unmerged. float32 loses none.

    A phase that `merges` makes room for its adapter now, so that it is evaluated just as it was trained.
    """
    if model.hardware.dtype == torch.float32:
        return
    device = model.hardware.device
    for name in model.shards.parts:
        terms = model.shards.terms(name)
        path = name.removesuffix(".weight")
        if not terms or (module := model.network.get_submodule(path)).weight.requires_grad:
            continue
        coming = [module.rank] if merges and isinstance(module, LoraLinear) else []
        held = terms[first_unmerged([term.rank for term in terms] + coming) :]
        if not isinstance(module, LoraLinear):
            module = LoraLinear(module, 0, 0, torch.Generator())
            model.network.set_submodule(path, module)
        # In float32, so that they are cast just as they were while they trained.
        module.finished = [
            Factors(factors.lora_A.to(device, copy=True), factors.lora_B.to(device, copy=True), factors.scale)
            for factors in (term.read() for term in held)
        ]
        model.shards.held[name] = len(held)
