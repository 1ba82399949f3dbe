"""Linear layers that read the same input, such as q, k and v, with their adapters and their backward pass."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .lora import LoraLinear, LowRank
from .ops.operand import Layout, Operand
from .products import add_product, product, summed_over_tokens
from .rounding import round_unbiased


class Adapter(NamedTuple):
    term: LowRank
    module: int
    """Its place among the projection's modules."""
    columns: slice
    """Its part of the low-rank product, which has all the adapters side by side."""


class Gradients(NamedTuple):
    of_outputs: Operand
    of_inputs: Tensor | None
    of_low_rank: Tensor | None


def is_quantised(module: Any) -> bool:
    return "packed" in vars(module)


def adapters_of(modules: Sequence[Any], *, active_only: bool) -> list[Adapter]:
    adapters, start = [], 0
    for place, module in enumerate(modules):
        if isinstance(module, LoraLinear):
            for term in module.active_terms() if active_only else module.terms():
                adapters.append(Adapter(term, place, slice(start, start := start + len(term.lora_A))))
    return adapters


class Projection:
    """A matmul for each module, on its tensors as they are now. So it serves FSDP, 4-bit weights and the CPU.

    The low-rank product is x (scale · A)ᵀ. It is all that the forward pass hands to the backward pass: the input is
    computed again, and comes last, in `parameter_gradients`.
    """

    def __init__(self, modules: Sequence[Any], widths: Sequence[int]) -> None:
        self.modules, self.widths = modules, list(widths)
        """`widths` are of the parts that callers see. A fused module, such as Phi-3's qkv_proj, gives several."""

    def adapters(self) -> list[Adapter]:
        return adapters_of(self.modules, active_only=True)

    def layout(self, tokens: int, *, is_training: bool) -> Layout | None:
        """For its input, and for its output's gradient."""
        return None

    def trained(self) -> list[Tensor]:
        """In the order of `parameter_gradients`."""
        tensors = [tensor for module in self.modules for tensor in self._weight_and_bias(module)]
        tensors += [half for (lora_A, lora_B, _), _, _ in self.adapters() for half in (lora_A, lora_B)]
        return [tensor for tensor in tensors if tensor is not None and tensor.requires_grad]

    def needs_inputs(self) -> bool:
        return bool(self.trained())

    def _weight_and_bias(self, module: Any) -> tuple[Tensor | None, Tensor | None]:
        return None if is_quantised(module) else module.weight, module.bias

    def _by_module(self, operand: Operand) -> Sequence[Tensor]:
        return operand.parts if len(self.modules) > 1 else [operand.values]

    def _scaled_a(self, adapters: Sequence[Adapter], dtype: torch.dtype) -> Tensor:
        return torch.cat([term.lora_A * term.scale for term, _, _ in adapters]).to(dtype)

    def forward(self, inputs: Operand) -> tuple[Sequence[Tensor], Tensor | None]:
        """The outputs, and the low-rank product."""
        values, adapters, low_rank = inputs.values, self.adapters(), None
        outputs = [self._base_product(module, values) for module in self.modules]
        if adapters:
            low_rank = product(values, self._scaled_a(adapters, values.dtype))
            for term, module, columns in adapters:
                outputs[module].addmm_(low_rank[:, columns], term.lora_B.T.to(values.dtype))
        return outputs if len(outputs) == len(self.widths) else outputs[0].split(self.widths, 1), low_rank

    def _base_product(self, module: Any, values: Tensor) -> Tensor:
        bias = None if module.bias is None else round_unbiased(module.bias, values.dtype)
        if not is_quantised(module):
            return product(values, round_unbiased(module.weight, values.dtype), bias)
        outputs: Tensor = module.packed.multiply(values, module.packed.bits, module.packed.state, bias=bias)
        return outputs

    def backward(self, gradient: Operand, *, reaches_inputs: bool = True) -> Gradients:
        parts, adapters, of_inputs, of_low_rank = self._by_module(gradient), self.adapters(), None, None
        dtype = parts[0].dtype
        for module, part in zip(self.modules, parts, strict=True) if reaches_inputs else ():
            of_inputs = add_product(of_inputs, part, round_unbiased(module.weight, dtype).T)
        if adapters:
            of_low_rank = torch.cat(
                [product(parts[module], term.lora_B.T.to(dtype)) for term, module, _ in adapters], 1
            )
            if of_inputs is not None:
                of_inputs.addmm_(of_low_rank, self._scaled_a(adapters, dtype))
        return Gradients(gradient, of_inputs, of_low_rank)

    def parameter_gradients(self, gradients: Gradients, inputs: Tensor | None, low_rank: Tensor | None) -> list[Tensor]:
        if inputs is None:
            return []
        parts, found = self._by_module(gradients.of_outputs), []
        for module, part in zip(self.modules, parts, strict=True):
            weight, bias = self._weight_and_bias(module)
            if weight is not None and weight.requires_grad:
                found.append(summed_over_tokens(part, inputs))
            if bias is not None and bias.requires_grad:
                found.append(part.sum(0, dtype=torch.float32))
        if trained := [adapter for adapter in self.adapters() if adapter.term.lora_A.requires_grad]:
            assert low_rank is not None and gradients.of_low_rank is not None
            # One pass over the inputs for every A.
            start, end = trained[0].columns.start, trained[-1].columns.stop
            of_a = summed_over_tokens(gradients.of_low_rank[:, start:end], inputs)
            of_each = [of_a[columns.start - start : columns.stop - start] for _, _, columns in trained]
            torch._foreach_mul_(of_each, [term.scale for term, _, _ in trained])
            for gradient, (_, module, columns) in zip(of_each, trained, strict=True):
                found += gradient, summed_over_tokens(parts[module], low_rank[:, columns])
        return found
