"""The tuned decoder layer, for the Llama family: the parts before and after attention, with explicit backward passes.

Those passes compute the norms' outputs and the MLP's activations again as they go by them, so neither is kept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from ..layers.attention import packed_attention
from ..layers.fast_weights import FastWeights, read_pack
from ..layers.packing import Pack
from ..layers.projections import Projection, is_quantised
from ..ops.attention_backends import AttentionParams, gradient_checkpoint
from ..ops.elementwise import (
    Norm,
    Rotation,
    add_rms_norm,
    gated,
    gated_backward,
    rms_norm_backward,
    rotate,
    rotate_backward,
)
from ..ops.operand import Layout, Operand, as_operand
from ..protocol.messages import TttConfig
from .family import Family


def trained_weights(*norms: Norm | None) -> list[Tensor]:
    return [norm.weight for norm in norms if norm and norm.weight.requires_grad]


def weight_gradients(norm: Norm | None, inputs: Tensor, gradient: Tensor | None) -> list[Tensor]:
    if norm is None or gradient is None or not norm.weight.requires_grad:
        return []
    return [norm.weight_gradient(inputs, gradient)]


def sum_of(first: Tensor | None, second: Tensor | None) -> Tensor:
    present = [gradient for gradient in (first, second) if gradient is not None]
    return present[0] if len(present) == 1 else present[0] + present[1]


class PartFunction(torch.autograd.Function):
    """Shows autograd a part's tensors, so that recomputation and FSDP treat it like any other operation."""

    @staticmethod
    def forward(ctx: Any, part: "LayerPart", count: int, *tensors: Tensor | None) -> tuple[Tensor | None, ...]:
        outputs, saved = part.forward(*tensors[:count])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved)
        ctx.part = part
        ctx.count = count
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        reaches_inputs = any(ctx.needs_input_grad[2 : 2 + ctx.count])
        return None, None, *ctx.part.backward(ctx.saved_tensors, reaches_inputs, *gradients)


class LayerPart:
    """One call of a part of a layer.

    `forward` returns its outputs, and what to keep. `backward` gets what was kept, whether any input needs a gradient,
    and the outputs' gradients. It returns those of the inputs and of `trained`.
    """

    forward: Any
    backward: Any

    def trained(self) -> list[Tensor]:
        raise NotImplementedError

    def __call__(self, *inputs: Tensor | None) -> Any:
        self.is_training = torch.is_grad_enabled()
        if self.is_training:
            return PartFunction.apply(self, len(inputs), *inputs, *self.trained())
        return self.forward(*inputs)[0]

    def layout(self, projection: Projection, like: Tensor) -> Layout | None:
        return projection.layout(len(like), is_training=self.is_training)


@dataclass
class BeforeAttention(LayerPart):
    """From the residual stream and the last layer's update to their sum, and to queries, keys and values."""

    norm: Norm
    qkv: Projection
    head_norms: Sequence[Norm]
    rotation: Rotation
    keeps_all: bool
    below: Projection | None
    """The projection that made the update, in whose layout the update's gradient is written."""
    handed_down: list[Operand]

    def trained(self) -> list[Tensor]:
        return [*self.qkv.trained(), *trained_weights(self.norm, *self.head_norms)]

    def forward(self, hidden: Tensor, update: Tensor | None) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        hidden, inputs = add_rms_norm(hidden, update, self.norm, self.layout(self.qkv, hidden))
        projected, self.low_rank = self.qkv.forward(inputs)
        *heads, value = (part.unflatten(1, (-1, self.rotation.sine.shape[-1])) for part in projected)
        self.has_update = update is not None
        kept_heads = heads if self.head_norms else []
        if self.is_training and not (kept_heads and self.keeps_all):
            # A view would keep the queries and keys from before their rotation alive.
            value = value.contiguous()
        return (hidden, *rotate(heads, self.head_norms, self.rotation), value), (hidden, *kept_heads)

    def backward(
        self, saved: Sequence[Tensor], reaches_inputs: bool, of_hidden: Tensor | None, *of_heads: Tensor
    ) -> Sequence[Tensor | None]:
        hidden, *heads = saved
        of_projected = rotate_backward(of_heads, heads, self.head_norms, self.rotation, self.layout(self.qkv, hidden))
        gradients = self.qkv.backward(of_projected, reaches_inputs=reaches_inputs or self.norm.weight.requires_grad)
        inputs: Tensor | None
        if gradients.of_inputs is None:
            of_sum = None
            inputs = add_rms_norm(hidden, None, self.norm, None)[1].values
        else:
            layout = self.layout(self.below, hidden) if self.below else None
            operand, inputs = rms_norm_backward(
                hidden, gradients.of_inputs, of_hidden, self.norm, layout, self.qkv.needs_inputs()
            )
            of_sum = operand.values
            self.handed_down[:] = [operand] if self.below else []
        of_trained = self.qkv.parameter_gradients(gradients, inputs, self.low_rank)
        of_trained += weight_gradients(self.norm, hidden, gradients.of_inputs)
        for norm, part, gradient in zip(self.head_norms, heads, of_heads, strict=False):
            if norm.weight.requires_grad:
                of_trained.append(norm.weight_gradient(part, self.rotation.turn(gradient, -1)))
        return of_sum, of_sum if self.has_update else None, *of_trained


@dataclass
class AfterAttention(LayerPart):
    """From the residual stream and attention's output to their sum, and to the MLP's output.

    Without `down` this part stops at the MLP's activations, and also gives the MLP's inputs.
    """

    output: Projection
    output_norm: Norm | None
    norm: Norm
    gate_up: Projection
    activation: str
    down: Projection | None
    needs_output: bool
    handed_down: list[Operand]

    def trained(self) -> list[Tensor]:
        projections = [self.output, self.gate_up, *([self.down] if self.down else [])]
        return [
            *(tensor for projection in projections for tensor in projection.trained()),
            *trained_weights(self.output_norm, self.norm),
        ]

    def forward(self, hidden: Tensor, attended: Tensor) -> tuple[Sequence[Tensor | None], Sequence[Tensor | None]]:
        (projected,), self.output_low_rank = self.output.forward(as_operand(attended, self.layout(self.output, hidden)))
        update = add_rms_norm(projected, None, self.output_norm, None)[1].values if self.output_norm else projected
        hidden, inputs = add_rms_norm(hidden, update, self.norm, self.layout(self.gate_up, hidden))
        (gate, up), self.gate_up_low_rank = self.gate_up.forward(inputs)
        saved = attended, projected if self.output_norm else None, hidden, gate, up
        if self.down is None:
            return (hidden, gated(gate, up, self.activation, None).values, inputs.values), saved
        if not self.needs_output:
            return (hidden, torch.empty_like(hidden), None), saved
        activations = gated(gate, up, self.activation, self.layout(self.down, hidden))
        (update,), self.down_low_rank = self.down.forward(activations)
        return (hidden, update, None), saved

    def backward(
        self, saved: Sequence[Any], reaches_inputs: bool, of_hidden: Tensor, of_result: Tensor, of_inputs: Tensor | None
    ) -> Sequence[Tensor | None]:
        attended, projected, hidden, gate, up = saved
        of_gate_up, of_down = self._through_activations(gate, up, of_result)
        gate_up = self.gate_up.backward(of_gate_up)
        of_normed = sum_of(gate_up.of_inputs, of_inputs)
        layout = self.layout(self.output, hidden)
        of_sum, inputs = rms_norm_backward(
            hidden, of_normed, of_hidden, self.norm, None if self.output_norm else layout, self.gate_up.needs_inputs()
        )
        of_projected = of_sum
        if self.output_norm:
            of_projected = rms_norm_backward(projected, of_sum.values, None, self.output_norm, layout, False)[0]
        output = self.output.backward(of_projected, reaches_inputs=reaches_inputs)
        return (
            of_sum.values,
            output.of_inputs,
            *self.output.parameter_gradients(output, attended, self.output_low_rank),
            *self.gate_up.parameter_gradients(gate_up, inputs, self.gate_up_low_rank),
            *of_down,
            *weight_gradients(self.output_norm, projected, of_sum.values),
            *weight_gradients(self.norm, hidden, of_normed),
        )

    def _through_activations(self, gate: Tensor, up: Tensor, of_result: Tensor) -> tuple[Operand, list[Tensor]]:
        """Separate from `backward`, so that the activations and their gradient are freed before the next matmul."""
        layout = self.layout(self.gate_up, gate)
        if self.down is None:
            return gated_backward(gate, up, of_result, self.activation, layout, False)[0], []
        down = self.down.backward(gradient_operand(of_result, self.layout(self.down, gate), self.handed_down))
        assert down.of_inputs is not None
        of_gate_up, activations = gated_backward(
            gate, up, down.of_inputs, self.activation, layout, self.down.needs_inputs()
        )
        return of_gate_up, self.down.parameter_gradients(down, activations, self.down_low_rank)


def gradient_operand(gradient: Tensor, layout: Layout | None, handed_down: list[Operand]) -> Operand:
    """The layer above has usually written the gradient in this layout already."""
    ready = handed_down.pop() if handed_down else None
    return ready if ready and ready.values.is_set_to(gradient) else as_operand(gradient, layout)


@dataclass
class Projected(LayerPart):
    """One projection that keeps its input."""

    projection: Projection
    needs_output: bool
    handed_down: list[Operand]

    def trained(self) -> list[Tensor]:
        return self.projection.trained()

    def forward(self, inputs: Tensor) -> tuple[Sequence[Tensor], Sequence[Tensor | None]]:
        saved = [inputs if self.is_training and self.projection.needs_inputs() else None]
        if not self.needs_output:
            return [inputs.new_empty(len(inputs), *self.projection.widths)], saved
        outputs, self.low_rank = self.projection.forward(as_operand(inputs, self.layout(self.projection, inputs)))
        return outputs, saved

    def backward(
        self, saved: Sequence[Tensor | None], reaches_inputs: bool, gradient: Tensor
    ) -> Sequence[Tensor | None]:
        operand = gradient_operand(gradient, self.layout(self.projection, gradient), self.handed_down)
        gradients = self.projection.backward(operand, reaches_inputs=reaches_inputs)
        return gradients.of_inputs, *self.projection.parameter_gradients(gradients, saved[0], self.low_rank)


@dataclass
class Normed(LayerPart):
    """The norm of a sum."""

    norm: Norm

    def trained(self) -> list[Tensor]:
        return trained_weights(self.norm)

    def forward(self, hidden: Tensor, update: Tensor | None) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        hidden, outputs = add_rms_norm(hidden, update, self.norm, None)
        self.has_update = update is not None
        return [outputs.values], [hidden]

    def backward(self, saved: Sequence[Tensor], _: bool, gradient: Tensor) -> Sequence[Tensor | None]:
        of_sum = rms_norm_backward(saved[0], gradient, None, self.norm, None, False)[0].values
        return of_sum, of_sum if self.has_update else None, *weight_gradients(self.norm, saved[0], gradient)


Residual = tuple[Tensor, Tensor | None]
"""The residual stream, and an update that the next norm adds to it."""


class RecomputePolicy(IntEnum):
    """Gradient checkpointing for one layer. A higher value keeps more for the backward pass."""

    FULL = 0
    SELECTIVE = 1
    """All but attention is recomputed."""
    NONE = 2


@dataclass(frozen=True)
class ForwardContext:
    """What the layers of one pass share."""

    pack: Pack
    rotations: dict[str | None, Rotation]
    """By type of layer, where those differ."""
    ttt: TttConfig | None
    """None with fast weights off."""
    policies: Sequence[RecomputePolicy]
    """One for each layer."""
    wanted: Tensor | None
    """The indices at which the last layer's output is needed, or None for all."""
    handed_down: list[Operand] = field(default_factory=list)
    """In the backward pass, the residual stream's gradient on its way to the layer below."""


def checkpointed(part: Callable[..., Any], *inputs: Tensor | None) -> Any:
    """Tells `part` whether its output is needed. When it is recomputed, only what it keeps is."""
    calls = count()
    return gradient_checkpoint(lambda *tensors: part(*tensors, needs_output=next(calls) == 0), *inputs)


class DownProjection(nn.Module):
    """A module, so that `ridge` and TTT's start can hook it as they do transformers' module."""

    def forward(self, activations: Tensor, part: Projected) -> Tensor:
        output: Tensor = part(activations)[0]
        return output


class DecoderLayer(nn.Module):
    def __init__(self, layer: nn.Module, index: int, is_last: bool) -> None:
        super().__init__()
        self.layer: Any = layer
        self.index = index
        self.is_last = is_last
        self.down_module = DownProjection()

    def prepare(
        self, family: Family, project: Callable[[Sequence[Any], Sequence[int]], Projection], below: Projection | None
    ) -> None:
        """`below` is the down projection of the layer before."""
        attention = self.layer.self_attn
        mlp = self.layer.mlp
        config = family.config
        queries, keys = (
            heads * attention.head_dim for heads in (config.num_attention_heads, config.num_key_value_heads)
        )
        self.family = family
        self.below = None if family.has_output_norms else below
        self.attention_params = AttentionParams(attention.scaling, family.window(attention), family.attention_soft_cap)
        self.qkv = project(modules_of(attention, "qkv_proj", "q_proj", "k_proj", "v_proj"), [queries, keys, keys])
        self.output = project([attention.o_proj], [config.hidden_size])
        self.gate_up = project(modules_of(mlp, "gate_up_proj", "gate_proj", "up_proj"), [config.intermediate_size] * 2)
        self.down = project([mlp.down_proj], [config.hidden_size])
        self.trains_down = not is_quantised(mlp.down_proj) and mlp.down_proj.weight.requires_grad

    def forward(self, hidden: Tensor, update: Tensor | None, embeds: Tensor, context: ForwardContext) -> Residual:
        policy = context.policies[self.index]
        if policy != RecomputePolicy.NONE and update is not None:
            # Recomputation then keeps one tensor, and not two.
            hidden = hidden + update
            update = None
        run = checkpointed if policy == RecomputePolicy.FULL else called
        stream: Residual = run(partial(self._compute, context), hidden, update, embeds)
        return stream

    def _compute(
        self, context: ForwardContext, hidden: Tensor, update: Tensor | None, embeds: Tensor, needs_output: bool = True
    ) -> Residual:
        is_selective = context.policies[self.index] == RecomputePolicy.SELECTIVE
        before = partial(self._before_attention, context, keeps_all=not is_selective)
        # Without QK norms, the part before attention keeps only its input anyway.
        recomputes_heads = is_selective and self.family.has_head_norms
        hidden, query, key, value = (gradient_checkpoint if recomputes_heads else called)(before, hidden, update)
        attended = packed_attention(context.pack, self.index, query, key, value, self.attention_params)
        after = partial(self._after_attention, context, needs_output=needs_output)
        stream: Residual = (checkpointed if is_selective else called)(after, hidden, attended, embeds)
        return stream

    def _before_attention(self, context: ForwardContext, hidden: Tensor, update: Tensor | None, keeps_all: bool) -> Any:
        family = self.family
        attention = self.layer.self_attn
        head_norms = [family.norm(attention.q_norm), family.norm(attention.k_norm)] if family.has_head_norms else []
        norm = family.norm(self.layer.input_layernorm)
        rotation = context.rotations[family.rotation_type(self.index)]
        part = BeforeAttention(norm, self.qkv, head_norms, rotation, keeps_all, self.below, context.handed_down)
        return part(hidden, update)

    def _after_attention(
        self, context: ForwardContext, hidden: Tensor, attended: Tensor, embeds: Tensor, needs_output: bool
    ) -> Residual:
        wanted = context.wanted if self.is_last else None
        layer = self.layer
        family = self.family
        ttt = context.ttt if context.ttt and self.index in context.ttt["layers"] else None
        if wanted is not None and not ttt:
            # Past the last attention no token affects another, so the rest needn't be computed.
            hidden = hidden.index_select(0, wanted)
            attended = attended.index_select(0, wanted)
        output_norm = None
        norm = family.norm(layer.post_attention_layernorm)
        if family.has_output_norms:
            output_norm = norm
            norm = family.norm(layer.pre_feedforward_layernorm)
            needs_output = True
        # Fast weights and hooks need the activations, so there the part stops at them.
        down = None if ttt or self.trains_down else self.down
        handed_down = context.handed_down
        part = AfterAttention(
            self.output, output_norm, norm, self.gate_up, family.activation, down, needs_output, handed_down
        )
        hidden, result, inputs = part(hidden, attended)
        update = result if down else self.down_module(result, Projected(self.down, needs_output, handed_down))
        if ttt:
            targets = inputs if ttt["target"] == "hidden_states" else embeds
            update = update + read_pack(FastWeights.of(layer.mlp, ttt), context.pack, self.index, result, targets)
        if family.has_output_norms:
            (update,) = Normed(family.norm(layer.post_feedforward_layernorm))(update, None)
        return (hidden[wanted], update[wanted]) if ttt and wanted is not None else (hidden, update)


def called(part: Callable[..., Any], *inputs: Tensor | None) -> Any:
    return part(*inputs)


def modules_of(owner: nn.Module, fused: str, *separate: str) -> list[nn.Module]:
    return [getattr(owner, name) for name in ([fused] if hasattr(owner, fused) else separate)]
