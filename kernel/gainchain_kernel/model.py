"""A transformers causal model, run over packs, with TTT modules on some of its MLPs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from . import pulse
from .anatomy import Anatomy
from .block import Block, Kept, Pass, join_weights
from .elementwise import normed
from .factors import Factors
from .hardware import Hardware
from .kept_state import KeptState
from .lora import LoraLinear
from .packing import Pack
from .products import choose_products
from .requests import Progress, TttConfig
from .shards import Shards

# Below this, compiling saves less than it costs.
COMPILED_FROM_TOKENS = 512


def ttt_modules(config: TttConfig | None) -> list[tuple[int, str]]:
    if config is None:
        return []
    names = ["ttt_conv", "ttt_proj"] if config["projection"] else ["ttt_conv"]
    return [(layer, name) for layer in config["layers"] for name in names]


class Stack(nn.Module):
    """The layers as one module, which FSDP takes as its root."""

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(layer, index) for index, layer in enumerate(layers))

    def forward(
        self, embedded: Tensor, shared: Pass, wanted: Tensor, kept: Sequence[Kept], progress: Progress
    ) -> Tensor:
        hidden, count = embedded, len(self.blocks)
        for index, block in enumerate(self.blocks):
            hidden = block(hidden, embedded, shared, wanted if index == count - 1 else None, kept[index])
            pulse.advance()
            if hidden.requires_grad:
                hidden.register_hook(lambda _: pulse.advance())
            progress(len(embedded) / count)
        return hidden


class Model:
    """Stays on the CPU until it is placed, so that a phase can attach to it before it is sharded.

    It computes Llama-shaped layers itself. For any others there is general.py.
    """

    packs = True
    """Whether rows can be laid end to end, so that `packed_attention` is all that joins their tokens."""

    def __init__(self, network: Any, shards: Shards, ttt: TttConfig | None, hardware: Hardware) -> None:
        self.shards, self.hardware, self.ttt = shards, hardware, ttt
        self.fast_weights_on, self.prefix_on, self.is_sharded = True, True, False
        self.kept = KeptState.load(shards.folder, hardware.device)
        self.inherited: dict[str, Factors] = {}
        """By module, the adapters that an adapter checkpoint came with."""
        self.changed: set[str] = set()
        """The whole tensors that it came with."""
        self.quantised: set[str] = set()
        """The weights that are held in 4 bits."""
        self.before_pass: Callable[[], None] = lambda: None
        self.network: Any = network.eval()
        self.anatomy = Anatomy.of(network)
        self.layers: Any = network.get_submodule(self.anatomy.layers_name)
        self.stack = Stack(self.layers)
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
        for block in self.stack.blocks if self.hardware.compiles and not self.is_sharded else ():
            join_weights(block.layer)
        choose_products(self.network)

    def set_ttt_module(self, layer: int, name: str, weight: Tensor) -> None:
        module = nn.Module()
        module.weight = nn.Parameter(weight)
        setattr(self.mlp(layer), name, module)

    def mlp(self, layer: int) -> Any:
        return self.network.get_submodule(self.mlp_name(layer))

    def mlp_name(self, layer: int) -> str:
        return self.anatomy.mlp_name(layer)

    def down_projection(self, layer: int) -> Any:
        """The linear module that ends a layer's MLP."""
        return self.network.get_submodule(self.anatomy.output_name(layer))

    def is_stored_transposed(self, name: str) -> bool:
        return name in getattr(self.shards, "transposed", ())

    def adapters(self) -> Iterable[tuple[str, LoraLinear]]:
        return ((name, module) for name, module in self.network.named_modules() if isinstance(module, LoraLinear))

    def switch(self, *, fast_weights: bool, adapters: bool, prefix: bool = True) -> None:
        self.fast_weights_on, self.prefix_on = fast_weights, prefix
        for name, adapter in self.adapters():
            adapter.enabled = adapters or name in self.inherited

    def can_be_captured(self) -> bool:
        """Whether a pass never waits for the device, as it does for rotations that depend on the row's length."""
        kind = self.network.model.rotary_emb.rope_type
        return "dynamic" not in kind and kind != "longrope"

    def begin_pass(self, pack: Pack) -> Tensor:
        """Gives the pack what the checkpoint keeps besides weights, and returns its tokens' positions after that."""
        self.before_pass()
        pack.prefix, pack.carried = self.kept.prefix if self.prefix_on else None, self.kept.carried
        return pack.positions + pack.prefix.positions if pack.prefix else pack.positions

    def hidden_states(self, pack: Pack, wanted: Tensor, progress: Progress, kept: Sequence[Kept] = ()) -> Tensor:
        """The final hidden state at the wanted indices of the pack."""
        body, hardware, positions = self.network.model, self.hardware, self.begin_pass(pack)
        with hardware.autocast():
            embedded = body.embed_tokens(pack.tokens).to(hardware.dtype)
            cosine, sine = (part[0, :, None] for part in body.rotary_emb(embedded[None], positions[None]))
            compiled = hardware.compiles and len(pack.tokens) >= COMPILED_FROM_TOKENS
            shared = Pass(pack, cosine, sine, self.ttt if self.fast_weights_on else None, compiled)
            kept = kept or [Kept.ALL] * len(self.layers)
            return normed(body.norm, self.stack(embedded, shared, wanted.to(hardware.device), kept, progress))

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.network.lm_head(hidden)
        return logits

    def log_probabilities(self, hidden: Tensor) -> Tensor:
        with self.hardware.autocast():
            logits = self.logits(hidden)
        return logits.log_softmax(-1, dtype=torch.float32)
