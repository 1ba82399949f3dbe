"""A transformers causal model, run over packs, with TTT modules on some of its MLPs."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..distributed.hardware import Hardware
from ..layers.cartridge import CarriedState
from ..layers.lora import LoraLinear
from ..layers.packing import Pack
from ..layers.projections import FusedProjection, Projection, fp8_stretch_for, is_quantised
from ..ops.copies import copy_all, to_device
from ..ops.cuda_graphs import CudaGraphs
from ..ops.dispatch import kernels
from ..ops.elementwise import Rotation
from ..ops.matmul import choose_matmuls
from ..protocol import heartbeat
from ..protocol.messages import Progress, TttConfig, no_progress
from ..weights.factors import Factors
from ..weights.overlay import Overlay
from ..weights.shards import Shards
from ..weights.stored_names import RenamedShards, has_other_prefix
from .decoder_layer import DecoderLayer, ForwardContext, Normed, RecomputePolicy, Residual
from .family import Family, is_llama_shaped
from .module_map import ModuleMap


def ttt_modules(config: TttConfig | None) -> list[tuple[int, str]]:
    if config is None:
        return []
    names = ["ttt_conv", "ttt_proj"] if config["projection"] else ["ttt_conv"]
    return [(layer, name) for layer in config["layers"] for name in names]


class DecoderStack(nn.Module):
    """The layers as one module, which FSDP takes as its root."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        last = len(layers) - 1
        self.blocks: Any = nn.ModuleList(
            DecoderLayer(layer, index, index == last) for index, layer in enumerate(layers)
        )

    def forward(self, embeds: Tensor, context: ForwardContext, progress: Progress) -> Residual:
        hidden = embeds
        update = None
        for block in self.blocks:
            hidden, update = block(hidden, update, embeds, context)
            heartbeat.advance()
            if update.requires_grad:
                update.register_hook(lambda _: heartbeat.advance())
            progress(len(embeds) / len(self.blocks))
        return hidden, update


class Model:
    """Stays on the CPU until it is placed, so that a phase can attach to it before it is sharded.

    This class runs the families of family.py in the tuned decoder layer. `TransformersModel` runs all others.
    """

    supports_packing = True
    """Whether rows can be laid end to end, so that `packed_attention` is all that joins their tokens."""

    def __init__(self, network: Any, shards: Shards, ttt: TttConfig | None, hardware: Hardware) -> None:
        self.hardware = hardware
        self.ttt = ttt
        self.fast_weights_on = True
        self.cartridge_on = True
        self.is_sharded = False
        self.carried = CarriedState.load(shards.folder, hardware.device)
        self.inherited: dict[str, Factors] = {}
        """The adapters that an adapter checkpoint came with, by module."""
        self.changed: set[str] = set()
        """The whole tensors that an adapter checkpoint came with."""
        self.before_pass: Callable[[], None] = lambda: None
        self.network: Any = network.eval()
        self.module_map = ModuleMap.of(network)
        self.layers: Any = network.get_submodule(self.module_map.layers_name)
        self.stack = DecoderStack(self.layers)
        self.family = Family(network.config) if type(self) is Model else None
        is_renamed = self.family and (not is_llama_shaped(network.config) or has_other_prefix(network, shards.file_of))
        self.shards = Overlay(RenamedShards(shards, network, ()) if is_renamed else shards)
        self.fp8_stretch = torch.ones((), device=hardware.device) if hardware.fp8 else None
        self.graphs = CudaGraphs(hardware.device)
        self.fused: list[FusedProjection] = []
        self.fuses_all_that_trains = False
        self.adapters_on = True
        self._is_stale = True
        self.slot = 0
        """Which learner's values the trained tensors point at."""
        for layer, name in ttt_modules(ttt):
            self.set_ttt_module(layer, name, self.shards.read(f"{self.mlp_name(layer)}.{name}.weight"))
        self.network.requires_grad_(False)

    def sharding_units(self) -> tuple[Iterable[nn.Module], nn.Module | None]:
        """What FSDP gathers one at a time, and the module that calls them all."""
        return self.stack.blocks, self.stack

    def frozen_dtype(self, name: str, tensor: Tensor) -> torch.dtype:
        return self.hardware.dtype

    def prepare(self) -> None:
        """Call on a placed model after its modules, its adapters' ranks or the tensors that train have changed."""
        choose_matmuls(self.network)
        self.graphs.clear()
        self.fused = []
        self._is_stale = True
        below = None
        for block in self.stack.blocks if self.family else ():
            block.prepare(self.family, self._projection, below)
            below = block.down
            heartbeat.advance()
        held = {id(module) for projection in self.fused for module in projection.modules}
        self.fuses_all_that_trains = bool(held) and not any(
            tensor.requires_grad
            for module in self.network.modules()
            if id(module) not in held
            for tensor in module.parameters(recurse=False)
        )

    def _projection(self, modules: Sequence[Any], widths: Sequence[int]) -> Projection:
        hardware = self.hardware
        if not (hardware.compiles or hardware.fp8) or self.is_sharded or any(map(is_quantised, modules)):
            return Projection(modules, widths)
        self.fused.append(FusedProjection(modules, widths, hardware.dtype, self.fp8_stretch))
        return self.fused[-1]

    def invalidate(self) -> None:
        """Call when a trained tensor has changed. The next pass copies it into the fused projections."""
        self._is_stale = True

    @torch.no_grad()
    def refresh(self) -> None:
        """Copies what trains into the fused projections."""
        if self._is_stale:
            copy_all([copy for projection in self.fused for copy in projection.refresh()])
            self._is_stale = False

    def set_ttt_module(self, layer: int, name: str, weight: Tensor) -> None:
        module = nn.Module()
        module.weight = nn.Parameter(weight)
        setattr(self.mlp(layer), name, module)

    def mlp(self, layer: int) -> Any:
        return self.network.get_submodule(self.mlp_name(layer))

    def mlp_name(self, layer: int) -> str:
        return self.module_map.output_name(layer).rpartition(".")[0]

    def down_projection(self, layer: int) -> Any:
        return self.network.get_submodule(self.module_map.output_name(layer))

    def down_module(self, layer: int) -> nn.Module:
        """The module to hook for the down projection's input and output, if that trains or has TTT."""
        module: nn.Module = self.stack.blocks[layer].down_module if self.family else self.down_projection(layer)
        return module

    def is_stored_transposed(self, name: str) -> bool:
        return name in self.shards.base.transposed

    def adapters(self) -> Iterable[tuple[str, LoraLinear]]:
        return ((name, module) for name, module in self.network.named_modules() if isinstance(module, LoraLinear))

    def switch(self, *, fast_weights: bool, adapters: bool, cartridge: bool = True) -> None:
        self.fast_weights_on = fast_weights
        self.cartridge_on = cartridge
        if adapters and self.adapters_on:
            return
        self.adapters_on = adapters
        self._is_stale = True
        for name, adapter in self.adapters():
            adapter.enabled = adapters or name in self.inherited

    @property
    def active_ttt(self) -> TttConfig | None:
        return self.ttt if self.fast_weights_on else None

    def can_be_captured(self) -> bool:
        """Whether a pass never waits for the device, or for other ranks. Some rotations wait for the row's length."""
        has_kernels = kernels.enabled if self.hardware.is_gpu else self.hardware.compiles
        return bool(has_kernels and self.family and not self.family.rotates_by_length and not self.is_sharded)

    def graph_key(self) -> Hashable:
        """All that a captured pass depends on besides its sizes. Fused projections are the same for every learner."""
        self.refresh()
        is_adapted = tuple(projection.is_adapted for projection in self.fused)
        return is_adapted, self.fast_weights_on, self.fuses_all_that_trains or (self.slot, self.adapters_on)

    def begin_pass(self, pack: Pack) -> Tensor:
        """Gives the pack the cartridge and carried fast weights, and returns its positions after the cartridge."""
        self.before_pass()
        self.refresh()
        pack.cartridge = self.carried.cartridge if self.cartridge_on else None
        pack.carried = self.carried.fast_weights
        return pack.positions + pack.cartridge.positions if pack.cartridge else pack.positions

    def hidden_states(
        self,
        pack: Pack,
        wanted: Tensor | None,
        progress: Progress = no_progress,
        policies: Sequence[RecomputePolicy] = (),
    ) -> Tensor:
        """The final hidden state at the wanted indices of the pack, or at all."""
        assert self.family
        body = self.network.get_submodule(self.module_map.layers_name.removesuffix(".layers"))
        hardware = self.hardware
        positions = self.begin_pass(pack)
        wanted = None if wanted is None else to_device(wanted, hardware.device)
        if self.fp8_stretch is not None and torch.is_grad_enabled():
            self.fp8_stretch.copy_(fp8_stretch_for(pack.tokens))
        with hardware.autocast():
            embeds = body.embed_tokens(pack.tokens).to(hardware.dtype)
            # The rotary module gives its first argument's type.
            in_float32 = embeds.new_empty(0, dtype=torch.float32)
            rotations = {}
            for kind in {self.family.rotation_type(index) for index in range(len(self.layers))}:
                cosine, sine = body.rotary_emb(in_float32, positions[None], *([kind] if kind else []))
                rotations[kind] = Rotation(cosine[0, :, None], sine[0, :, None])
            policies = policies or [RecomputePolicy.NONE] * len(self.layers)
            stream = self.stack(embeds, ForwardContext(pack, rotations, self.active_ttt, policies, wanted), progress)
            normed: Tensor = Normed(self.family.norm(body.norm))(*stream)[0]
            return normed

    def _head(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.network.lm_head(hidden)
        cap = self.family and self.family.logit_soft_cap
        return (logits / cap).tanh() * cap if cap else logits

    def logits(self, hidden: Tensor) -> Tensor:
        heartbeat.advance()
        with self.hardware.autocast():
            return self._head(hidden)

    def log_probabilities(self, hidden: Tensor) -> Tensor:
        return self.logits(hidden).log_softmax(-1, dtype=torch.float32)
