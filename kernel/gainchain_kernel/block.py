"""One of transformers' decoder layers of the Llama family, computed by the kernel's own operations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from itertools import count
from typing import Any

from torch import Tensor, nn

from .attending import Rule, recomputed
from .attention import packed_attention
from .family import Family
from .fast_weights import FastWeights, read_pack
from .layer_parts import AfterAttention, BeforeAttention, Normed, Projected
from .ops.operand import Operand
from .ops.rotary import Rotation
from .packing import Pack
from .projections import Projection, is_quantised
from .requests import TttConfig

Stream = tuple[Tensor, Tensor | None]
"""The residual stream, and an update that the next norm adds to it."""


class Kept(IntEnum):
    """What a layer keeps for its backward pass. The rest is computed again."""

    INPUT = 0
    ATTENTION = 1
    ALL = 2


@dataclass(frozen=True)
class Pass:
    """What the layers of one pass share."""

    pack: Pack
    rotations: dict[str | None, Rotation]
    """By type of layer, where those differ."""
    ttt: TttConfig | None
    """None with fast weights off."""
    handed_down: list[Operand] = field(default_factory=list)
    """In the backward pass, the residual stream's gradient on its way to the layer below."""


def checkpointed(part: Callable[..., Any], *inputs: Tensor | None) -> Any:
    """Tells `part` whether its output is needed. When it is recomputed, only what it keeps is."""
    calls = count()
    return recomputed(lambda *tensors: part(*tensors, needs_output=next(calls) == 0), *inputs)


class DownProjection(nn.Module):
    """A module, so that `ridge` and TTT's start can hook it as they do transformers' own."""

    def forward(self, activations: Tensor, part: Projected) -> Tensor:
        output: Tensor = part(activations)[0]
        return output


class Block(nn.Module):
    def __init__(self, layer: nn.Module, index: int) -> None:
        super().__init__()
        self.layer: Any = layer
        self.index, self.down_module = index, DownProjection()

    def prepare(
        self, family: Family, project: Callable[[Sequence[Any], Sequence[int]], Projection], below: Projection | None
    ) -> None:
        """`below` is the down projection of the layer before."""
        attention, mlp, config = self.layer.self_attn, self.layer.mlp, family.config
        queries, keys = (
            heads * attention.head_dim for heads in (config.num_attention_heads, config.num_key_value_heads)
        )
        self.family, self.below = family, None if family.has_output_norms else below
        self.rule = Rule(attention.scaling, family.window(attention), family.attention_soft_cap)
        self.qkv = project(modules_of(attention, "qkv_proj", "q_proj", "k_proj", "v_proj"), [queries, keys, keys])
        self.output = project([attention.o_proj], [config.hidden_size])
        self.gate_up = project(modules_of(mlp, "gate_up_proj", "gate_proj", "up_proj"), [config.intermediate_size] * 2)
        self.down = project([mlp.down_proj], [config.hidden_size])
        self.trains_down = not is_quantised(mlp.down_proj) and mlp.down_proj.weight.requires_grad

    def forward(
        self, hidden: Tensor, update: Tensor | None, embedded: Tensor, shared: Pass, wanted: Tensor | None, kept: Kept
    ) -> Stream:
        """`wanted` picks the outputs of the last layer."""
        if kept != Kept.ALL and update is not None:
            # Recomputation then keeps one tensor, and not two.
            hidden, update = hidden + update, None
        compute = partial(self._compute, shared=shared, wanted=wanted, in_parts=kept == Kept.ATTENTION)
        stream: Stream = (checkpointed if kept == Kept.INPUT else called)(compute, hidden, update, embedded)
        return stream

    def _compute(
        self,
        hidden: Tensor,
        update: Tensor | None,
        embedded: Tensor,
        *,
        shared: Pass,
        wanted: Tensor | None,
        in_parts: bool,
        needs_output: bool = True,
    ) -> Stream:
        before = partial(self._before_attention, shared=shared, keeps_all=not in_parts)
        # Without norms on its heads, that part keeps only its input anyway.
        recomputes_heads = in_parts and self.family.has_head_norms
        hidden, query, key, value = (recomputed if recomputes_heads else called)(before, hidden, update)
        attended = packed_attention(shared.pack, self.index, query, key, value, *self.rule)
        after = partial(self._after_attention, shared=shared, wanted=wanted, needs_output=needs_output)
        stream: Stream = (checkpointed if in_parts else called)(after, hidden, attended, embedded)
        return stream

    def _before_attention(self, hidden: Tensor, update: Tensor | None, *, shared: Pass, keeps_all: bool) -> Any:
        family, attention = self.family, self.layer.self_attn
        head_norms = [family.norm(attention.q_norm), family.norm(attention.k_norm)] if family.has_head_norms else []
        norm, rotation = family.norm(self.layer.input_layernorm), shared.rotations[family.rotation_type(self.index)]
        part = BeforeAttention(norm, self.qkv, head_norms, rotation, keeps_all, self.below, shared.handed_down)
        return part(hidden, update)

    def _after_attention(
        self,
        hidden: Tensor,
        attended: Tensor,
        embedded: Tensor,
        *,
        shared: Pass,
        wanted: Tensor | None,
        needs_output: bool,
    ) -> Stream:
        layer, family = self.layer, self.family
        ttt = shared.ttt if shared.ttt and self.index in shared.ttt["layers"] else None
        if wanted is not None and not ttt:
            # Past the last attention no token affects another, so the rest needn't be computed.
            hidden, attended = hidden.index_select(0, wanted), attended.index_select(0, wanted)
        output_norm, norm = None, family.norm(layer.post_attention_layernorm)
        if family.has_output_norms:
            output_norm, norm, needs_output = norm, family.norm(layer.pre_feedforward_layernorm), True
        # Fast weights and hooks need the activations, so there the part stops at them.
        down = None if ttt or self.trains_down else self.down
        handed_down = shared.handed_down
        part = AfterAttention(
            self.output, output_norm, norm, self.gate_up, family.activation, down, needs_output, handed_down
        )
        hidden, result, inputs = part(hidden, attended)
        update = result if down else self.down_module(result, Projected(self.down, needs_output, handed_down))
        if ttt:
            targets = inputs if ttt["target"] == "hidden_states" else embedded
            update = update + read_pack(FastWeights.of(layer.mlp, ttt), shared.pack, self.index, result, targets)
        if family.has_output_norms:
            (update,) = Normed(family.norm(layer.post_feedforward_layernorm))(update, None)
        return (hidden[wanted], update[wanted]) if ttt and wanted is not None else (hidden, update)


def called(part: Callable[..., Any], *inputs: Tensor | None) -> Any:
    return part(*inputs)


def modules_of(owner: nn.Module, fused: str, *separate: str) -> list[nn.Module]:
    return [getattr(owner, name) for name in ([fused] if hasattr(owner, fused) else separate)]
