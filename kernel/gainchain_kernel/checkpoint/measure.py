"""What training keeps in each of a model's layers, measured without its weights. See `Measured` in model-shape.ts.

Architectures differ too much for it to be counted. So one layer of each kind runs, forwards and backwards, on weights
that are all one untouched mapping of zeros, and with its large matrix products skipped.
"""

import mmap
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers.pytorch_utils import Conv1D

from ..distributed.hardware import Hardware
from ..layers.packing import pack_documents
from ..models.attach import attach_lora
from ..models.transformers_backend import TransformersModel
from ..weights.shards import Shards

# Twice the blocks that attention and state-space layers work in, from where bytes grow evenly.
TOKENS = 512
LOGIT_ROWS = 4
MOST_BYTES = 3e9


def skipped_product(name: str, args: Any) -> Tensor | None:
    """Zeros in place of the result, if the operation multiplies rows by a weight."""
    if name == "mkldnn::_linear_pointwise":
        inputs = args[0]
        outputs = len(args[1])
    elif name in ("aten::mm", "aten::addmm", "aten::_grouped_mm"):
        inputs, weight = args[1:3] if name == "aten::addmm" else args[:2]
        outputs = weight.shape[-1]
    else:
        return None
    return inputs.new_zeros(len(inputs), outputs) if inputs.dim() == 2 else None


class Tracker(TorchDispatchMode):
    """Counts the bytes of the tensors that are made under it, for as long as they live."""

    def __init__(self, ignored: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.known = {ignored}
        self.live = 0
        self.peak = 0

    def _untrack(self, address: int, size: int) -> None:
        self.known.discard(address)
        self.live -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (result := skipped_product(func.name(), args)) is None:
            result = func(*args, **(kwargs or {}))
        input_addresses = {leaf.untyped_storage().data_ptr() for leaf in tree_leaves(args) if isinstance(leaf, Tensor)}
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
            if (address := storage.data_ptr()) not in self.known and address not in input_addresses:
                self.known.add(address)
                self.live += storage.nbytes()
                weakref.finalize(storage, self._untrack, address, storage.nbytes())
        self.peak = max(self.peak, self.live)
        if self.live > MOST_BYTES:
            raise MemoryError
        return result


class Probe:
    def __init__(self, network: Any, dtype: str) -> None:
        no_files = SimpleNamespace(folder=Path("/dev/null"), is_sharded=False, file_of={}, dtype_of={"": ""})
        self.model = TransformersModel(
            network, cast(Shards, no_files), None, Hardware(torch.device("cpu"), dtype, False)
        )
        layers = self.model.module_map.layers
        paths = sorted({path for layer in layers for path in layer.adaptable})
        attach_lora(self.model, {"rank": 1, "alpha": 1, "layers": list(range(len(layers))), "modules": paths}, 0)
        self.zeros = self._fill(network)
        types = getattr(network.config.get_text_config(), "layer_types", None) or [None] * len(layers)
        self.kinds = [
            (kind, *((name, tensor.shape) for name, tensor in layer.named_parameters()))
            for kind, layer in zip(types, self.model.layers, strict=False)
        ]
        self.by_kind: dict[Any, tuple[dict[str, int], Any]] = {}
        for kind, layer in zip(self.kinds, self.model.layers, strict=True):
            layer.forward = partial(self._layer, kind, layer.forward)

    def _fill(self, network: nn.Module) -> Tensor:
        size = 8 * max(tensor.numel() for tensor in (*network.parameters(), *network.buffers()))
        zeros = torch.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), dtype=torch.uint8)

        def like(tensor: Tensor, dtype: torch.dtype) -> Tensor:
            return zeros.view(dtype)[: tensor.numel()].view(tensor.shape)

        for module in network.modules():
            for name, tensor in module.named_parameters(recurse=False):
                if tensor.is_meta:
                    dtype = self.model.hardware.dtype if tensor.is_floating_point() else tensor.dtype
                    setattr(module, name, nn.Parameter(like(tensor, dtype), requires_grad=False))
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, like(buffer, buffer.dtype))
        return zeros

    def _layer(self, kind: Any, forward: Callable[..., Any], inputs: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        if kind not in self.by_kind:
            with Tracker(self.zeros.data_ptr()) as tracker:
                output = forward(inputs.detach().requires_grad_().clone(), *args, **kwargs)
                hidden = output if isinstance(output, Tensor) else output[0]
                tracker.peak = after = tracker.live
                with torch.autocast("cpu", enabled=False):
                    hidden.backward(torch.zeros_like(hidden))
            sizes = {"kept": after - hidden.nbytes, "backward": tracker.peak - after, "input": inputs.nbytes}
            self.by_kind[kind] = sizes, hidden.detach() if hidden is output else (hidden.detach(), *output[1:])
        return self.by_kind[kind][1]

    def layers(self, tokens: int, adapters: bool) -> list[dict[str, int]]:
        self.by_kind = {}
        self.model.switch(fast_weights=False, adapters=adapters)
        pack = pack_documents([[0] * tokens], self.model.hardware.device)
        self.hidden = self.model.hidden_states(pack, torch.zeros(LOGIT_ROWS, dtype=torch.long))
        return [self.by_kind[kind][0] for kind in self.kinds]

    def logit(self) -> float:
        with Tracker(self.zeros.data_ptr()) as tracker:
            scores = self.model.log_probabilities(self.hidden.detach().requires_grad_())
            count = scores.numel()
            picked = scores[torch.arange(LOGIT_ROWS), 0]
            del scores
            picked.sum().backward()
        return float(tracker.peak / count)


def measured_in(network: Any, dtype: str, context: int) -> dict[str, Any]:
    has_conv1d = any(isinstance(module, Conv1D) for module in network.modules())
    probe = Probe(network, dtype)
    long = min(TOKENS, context)
    # Packed rows go through the kernel's attention, which keeps nothing for a pair of tokens.
    short = long if probe.model.supports_packing else long // 2
    runs = {(size, adapters): probe.layers(size, adapters) for size in {short, long} for adapters in (False, True)}

    def growth(layer: int, what: str, adapters: bool) -> list[float]:
        near, far = (runs[size, adapters][layer][what] / size for size in (short, long))
        pair = max(0, far - near) / max(1, long - short)
        return [max(0, far - pair * long), pair]

    layers = [
        {
            "frozen": growth(layer, "kept", False),
            "adapted": growth(layer, "kept", True),
            "backward": growth(layer, "backward", True),
            "input": sizes["input"] / long,
        }
        for layer, sizes in enumerate(runs[long, True])
    ]
    has_experts = any(".experts." in name for name, _ in network.named_parameters())
    return {"logit": probe.logit(), "layers": layers, "converts": has_conv1d or has_experts}


def measure(build: Callable[[], Any], context: int) -> dict[int, Any]:
    """`build` gives a network on the meta device. A width is left out if the model can't be run in this way."""
    by_width = {}
    for width, dtype in ((4, "float32"), (2, "bfloat16")):
        try:
            by_width[width] = measured_in(build(), dtype, context)
        except Exception:
            # Each architecture fails differently, and the controller has a rough count to fall back on.
            continue
    return by_width
