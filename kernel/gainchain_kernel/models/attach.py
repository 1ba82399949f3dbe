"""Adds a phase's adapters and TTT modules to a model, and marks what trains."""

import hashlib
from collections.abc import Sequence

import torch
from torch import nn

from ..layers.cartridge import Cartridge
from ..layers.lora import LoraLinear
from ..layers.packing import pack_documents
from ..ops.convolution import TAPS
from ..protocol.messages import LoraConfig, PhaseSetup, TttConfig
from .model import Model, ttt_modules
from .module_map import OTHER_MODALITIES

PROJECTION_DEVIATION = 0.02


def generator_for(seed: int, name: str) -> torch.Generator:
    """A tensor's starting value depends on its name, not on which other tensors are added."""
    digest = hashlib.sha256(f"{seed}/{name}".encode()).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest[:7], "little"))


def attach_ttt(model: Model, config: TttConfig | None, seed: int) -> None:
    present = ttt_modules(model.ttt)
    wanted = ttt_modules(config)
    width = model.network.config.get_text_config().hidden_size
    for layer, name in present:
        if (layer, name) not in wanted:
            delattr(model.mlp(layer), name)
    for layer, name in wanted:
        if (layer, name) in present:
            continue
        if name == "ttt_conv":
            start = torch.zeros(width, 1, TAPS)
        else:
            start = torch.randn(width, generator=generator_for(seed, f"{layer}.{name}")).diag() * PROJECTION_DEVIATION
        model.set_ttt_module(layer, name, start)
    model.ttt = config


def attach_lora(model: Model, config: LoraConfig, seed: int) -> None:
    for layer in config["layers"]:
        for path in model.module_map.layers[layer].adaptable:
            # As in PEFT, a name stands for every path that ends with it.
            if name := next((name for name in config["modules"] if f".{path}".endswith(f".{name}")), None):
                base = model.layers[layer].get_submodule(path)
                generator = generator_for(seed, f"{layer}.{name}")
                model.layers[layer].set_submodule(path, LoraLinear(base, config["rank"], config["alpha"], generator))


def attach(model: Model, setup: PhaseSetup) -> None:
    attach_ttt(model, setup["ttt"], setup["seed"])
    if setup["lora"]:
        attach_lora(model, setup["lora"], setup["seed"])
    parameters: dict[str, nn.Parameter] = dict(model.network.named_parameters())
    of_text = (
        name
        for name, parameter in parameters.items()
        if parameter.is_floating_point() and not OTHER_MODALITIES.search(name)
    )
    named = set(of_text if setup["tensors"] == "all" else setup["tensors"])
    if unknown := named - parameters.keys():
        raise ValueError(f"the model has no tensor {min(unknown)}")
    for name, tensor in parameters.items():
        tensor.requires_grad_(name in named or ".lora_" in name)
    if setup["ttt"] is None or any(".ttt_" in name for name in named):
        # The carried fast weights were made by modules that are now to change.
        model.carried.fast_weights = {}


def attach_cartridge(model: Model, tokens: Sequence[int]) -> dict[str, nn.Parameter]:
    """Replaces any cartridge by the keys and values of `tokens`, and returns what trains."""
    pack = pack_documents([tokens], model.hardware.device)
    pack.recorded = {}
    model.carried.cartridge = None
    with torch.no_grad():
        model.hidden_states(pack, torch.zeros(1, dtype=torch.long))
    model.carried.cartridge = Cartridge(pack.recorded, model.hardware.device)
    for tensor in model.carried.cartridge.trained.values():
        tensor.requires_grad_()
    return {f"prefix.{name}": tensor for name, tensor in model.carried.cartridge.trained.items()}
