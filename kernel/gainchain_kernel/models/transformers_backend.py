"""Runs any of transformers' causal models through its forward pass, with `packed_attention` where the model allows.

That pass is cut where its body returns: run up to there it gives hidden states, and run from there it gives logits,
with whatever scale or cap the model puts on them. So no more than a block of logits ever exists.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.pytorch_utils import Conv1D

from ..distributed.hardware import Hardware
from ..layers.attention import packed_attention
from ..layers.fast_weights import FastWeights, read_pack
from ..layers.packing import Pack
from ..ops.attention_backends import AttentionParams, gradient_checkpoint
from ..protocol import heartbeat
from ..protocol.messages import Progress, TttConfig, no_progress
from ..weights.shards import Shards
from ..weights.stored_names import RenamedShards
from .decoder_layer import RecomputePolicy
from .model import Model
from .supports_packing import supports_packing

IMPLEMENTATION = "gainchain"

current_layer: ContextVar[tuple[Pack, int]] = ContextVar("current_layer")


@contextmanager
def attending_in(pack: Pack, layer: int) -> Iterator[None]:
    token = current_layer.set((pack, layer))
    try:
        yield
    finally:
        current_layer.reset(token)


@dataclass(frozen=True)
class WindowMask:
    """Goes to a layer in place of its mask. Some models state their window nowhere else."""

    window: int | None

    def __getitem__(self, _: Any) -> "WindowMask":
        """Gemma 4 cuts its masks to the queries that it keeps, which here are all."""
        return self


def window_mask(local_size: int | None = None, **_: Any) -> WindowMask:
    return WindowMask(local_size)


def attention_forward(
    _: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: WindowMask,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **__: Any,
) -> tuple[Tensor, None]:
    """From tensors of [1, heads, tokens, width] to one of [1, tokens, heads, width]."""
    pack, layer = current_layer.get()
    _batch, heads, tokens, width = query.shape
    # Under autocast a rotation may leave queries and keys wider than the values.
    query, key, value = (part.squeeze(0).transpose(0, 1).to(value.dtype) for part in (query, key, value))
    params = AttentionParams(width**-0.5 if scaling is None else scaling, attention_mask.window, softcap, s_aux)
    return packed_attention(pack, layer, query, key, value, params).reshape(1, tokens, heads, -1), None


AttentionInterface.register(IMPLEMENTATION, attention_forward)
AttentionMaskInterface.register(IMPLEMENTATION, window_mask)


class BodyEnded(Exception):
    """Carries the body's output past the head."""


class BodyOutput:
    """Stands for a body's output that has hidden states and nothing else."""

    def __init__(self, hidden: Tensor) -> None:
        self.last_hidden_state = hidden

    def __getitem__(self, index: Any) -> Any:
        return (self.last_hidden_state,)[index]

    def __getattr__(self, _: str) -> None:
        return None


@dataclass
class BackendContext:
    """What the layers of one pass share. Recomputing a layer needs it after the pass has ended."""

    pack: Pack
    real: Tensor | None
    """Where the pack's tokens are among those of a padded batch."""
    ttt: TttConfig | None
    policies: Sequence[RecomputePolicy]
    progress: Progress
    embedded: Any = None

    def unpadded(self, values: Tensor) -> Tensor:
        flat = values.flatten(0, -2)
        return flat if self.real is None else flat[self.real]


def make_linear(network: nn.Module) -> set[str]:
    """Replaces GPT-2's Conv1D, a linear layer stored transposed, and returns the names of those weights."""
    convolutions = {name: module for name, module in network.named_modules() if isinstance(module, Conv1D)}
    for name, module in convolutions.items():
        linear = nn.Linear(module.nx, module.nf, device="meta")
        linear.weight = nn.Parameter(module.weight.data.T.contiguous())
        linear.bias = module.bias
        network.set_submodule(name, linear)
    return {f"{name}.weight" for name in convolutions}


class TransformersModel(Model):
    def __init__(self, network: Any, shards: Shards, ttt: TttConfig | None, hardware: Hardware) -> None:
        super().__init__(network, RenamedShards(shards, network, make_linear(network)), ttt, hardware)
        self._unmap_files()
        self.supports_packing = supports_packing(network)
        self.arguments = inspect.signature(network.forward).parameters.keys()
        self.context: BackendContext | None = None
        self.head_input: Tensor | None = None
        self.is_in_body = False
        network.config.get_text_config().output_router_logits = False
        if self.supports_packing:
            network.set_attn_implementation(IMPLEMENTATION)
        # The body is the first of these that the model calls.
        for name in accumulate(self.module_map.layers_name.split(".")[:-1], "{}.{}".format):
            holder = network.get_submodule(name)
            holder.forward = partial(self._body, holder.forward)
        for index, layer in enumerate(self.layers):
            layer.forward = partial(self._layer, index, layer.forward)
        network.get_input_embeddings().register_forward_hook(self._note_embedded)

    def _unmap_files(self) -> None:
        """Converted weights would stay in memory twice, for as long as any other is mapped from their file."""
        shards: Any = self.shards.base
        converted = {name for name in shards.file_of if shards.is_converted(shards.first_source(name))}
        converted |= set(shards.transposed) & shards.file_of.keys()
        for name, tensor in self.network.named_parameters() if converted and not self.hardware.is_gpu else ():
            if name not in converted:
                tensor.data = tensor.data.clone()

    def sharding_units(self) -> tuple[Sequence[nn.Module], nn.Module | None]:
        return self.layers, None

    def frozen_dtype(self, name: str, tensor: Tensor) -> torch.dtype:
        """Some models keep a few tensors in float32 whatever the precision."""
        return self.hardware.dtype if ".ttt_" in name else tensor.dtype

    def changes_rope_between(self, shorter: int, longer: int) -> bool:
        """Whether keys that were cached at the one length are stale at the other, as with Phi-3's two rotations."""
        rope = getattr(self.network.config.get_text_config(), "rope_parameters", None) or {}
        return rope.get("rope_type") == "longrope" and shorter <= rope["original_max_position_embeddings"] < longer

    def _note_embedded(self, _: nn.Module, __: Any, embedded: Tensor) -> None:
        if self.context and self.context.embedded is None:
            self.context.embedded = embedded

    def _body(self, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self.head_input is not None:
            return BodyOutput(self.head_input)
        if self.is_in_body:
            return forward(*args, **kwargs)
        self.is_in_body = True
        try:
            raise BodyEnded(forward(*args, **kwargs))
        finally:
            self.is_in_body = False

    def _layer(self, index: int, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        context = self.context
        assert context

        def run(*inputs: Any) -> Any:
            heartbeat.advance()
            with attending_in(context.pack, index), ExitStack() as hooks:
                if context.ttt and index in context.ttt["layers"]:
                    self._add_fast_weights(index, context.ttt, context, hooks)
                return forward(*inputs, **kwargs)

        # Here attention can't be kept apart from the rest of its layer.
        output = (
            gradient_checkpoint(run, *args)
            if context.policies and context.policies[index] != RecomputePolicy.NONE
            else run(*args)
        )
        hidden = output if isinstance(output, Tensor) else output[0]
        if hidden.requires_grad:
            hidden.register_hook(lambda _: heartbeat.advance())
        context.progress(len(context.pack.tokens) / len(self.layers))
        return output

    def _add_fast_weights(self, index: int, ttt: TttConfig, context: BackendContext, hooks: ExitStack) -> None:
        inputs: list[Tensor] = []
        fast = FastWeights.of(self.mlp(index), ttt)

        def add(_: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
            targets = inputs.pop() if ttt["target"] == "hidden_states" else context.embedded
            additions = read_pack(fast, context.pack, index, *map(context.unpadded, (arguments[0], targets)))
            if context.real is None:
                return output + additions.view_as(output)
            return output.flatten(0, -2).index_add(0, context.real, additions.to(output.dtype)).view_as(output)

        gate = self.layers[index].get_submodule(self.module_map.layers[index].gate)
        hooks.enter_context(gate.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0])))
        hooks.enter_context(self.down_projection(index).register_forward_hook(add))

    def run_body(
        self, pack: Pack, wanted: Tensor, progress: Progress, policies: Sequence[RecomputePolicy] = (), **inputs: Any
    ) -> tuple[Tensor, Any]:
        """The wanted hidden states, and the body's whole output. `inputs` goes to transformers."""
        positions = self.begin_pass(pack)
        real = None
        if self.supports_packing:
            # With a mask, transformers doesn't search the positions for rows.
            tokens = pack.tokens[None]
            inputs = {"position_ids": positions[None], "attention_mask": torch.ones_like(tokens), **inputs}
        else:
            # Padding comes after every real token, so none sees it.
            lengths = [count for span in pack.spans for _, count in span.runs]
            tokens = pad_sequence(list(pack.tokens.split(lengths)), batch_first=True)
            if tokens.numel() > len(pack.tokens):
                (real,) = torch.where((torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).flatten())
                real = real.to(tokens.device)
        self.context = context = BackendContext(pack, real, self.active_ttt, policies, progress)
        try:
            with self.hardware.autocast():
                self.network(input_ids=tokens, **{"use_cache": False, "return_dict": True, **inputs})
        except BodyEnded as ended:
            (output,) = ended.args
            return context.unpadded(output[0])[wanted.to(tokens.device)], output
        finally:
            self.context = None
        raise RuntimeError("the model's forward pass didn't reach its layers")

    def hidden_states(
        self,
        pack: Pack,
        wanted: Tensor | None,
        progress: Progress = no_progress,
        policies: Sequence[RecomputePolicy] = (),
    ) -> Tensor:
        return self.run_body(pack, torch.arange(len(pack.tokens)) if wanted is None else wanted, progress, policies)[0]

    def _head(self, hidden: Tensor) -> Tensor:
        self.head_input = hidden[None]
        try:
            tokens = hidden.new_zeros(1, len(hidden), dtype=torch.long)
            logits: Tensor = self.network(input_ids=tokens, use_cache=False, return_dict=True).logits
        finally:
            self.head_input = None
        return logits.squeeze(0)
