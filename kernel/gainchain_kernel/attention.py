"""Fused attention over a pack, plugged into transformers' attention modules."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from .packing import Pack, Span

NAME = "gainchain_packed"


def remember(store: dict[int, Tensor], layer: int, new: Tensor, capacity: int, end: int) -> Tensor:
    if layer not in store:
        store[layer] = new.new_empty(1, new.shape[1], capacity, new.shape[3])
    store[layer][:, :, end - new.shape[2] : end] = new
    return store[layer][:, :, :end]


def attend(span: Span, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    if memory := span.memory:
        end = memory.prompt_length + len(memory.owners)
        keys = remember(memory.keys, layer, key, memory.capacity, end)
        values = remember(memory.values, layer, value, memory.capacity, end)
        if span.mask is not None:
            # Fused kernels take a mask or grouped heads, not both, so a group's heads go as extra queries.
            group = query.shape[1] // key.shape[1]
            folded = query.reshape(1, key.shape[1], -1, query.shape[3])
            mask = span.mask.repeat(group, 1)
            return scaled_dot_product_attention(folded, keys, values, mask, scale=scale).reshape(query.shape)
    if query.is_cuda and value.dtype == torch.float32:
        # The only fused CUDA kernel for float32 lacks grouped heads, and the fallback is quadratic in memory.
        key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], dim=1) for part in (key, value))
    return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale, enable_gqa=True)


def packed_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, pack: Pack, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Each document attends to itself alone, so none can see another and no mask is built."""
    # Norms that are being trained are float32, and would widen the queries and keys.
    parts = (part.to(value.dtype).split(pack.lengths, dim=2) for part in (query, key, value))
    outputs = [
        attend(span, module.layer_idx, q, k, v, scaling).transpose(1, 2)
        for span, q, k, v in zip(pack.spans, *parts, strict=True)
    ]
    return (outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1)), None


AttentionInterface.register(NAME, packed_attention)
