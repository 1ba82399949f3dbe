"""Linear layers that read the same input, such as q, k and v, with their adapters and their backward pass."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import linear

from ..ops.copies import Copy
from ..ops.matmul import add_matmul, fp8_matmul, matmul, summed_over_tokens
from ..ops.operand import Layout, Operand, fp8_scales, to_fp8
from ..ops.rounding import round_unbiased
from ..weights.factors import Factors
from .lora import LoraLinear

# Up to here a pass is bound by reading the weights and by launches, so A is read along with them.
FEW_TOKENS = 256
# Keeps every row aligned to 128 bytes.
RANK_STEP = 64
FP8_RANK_STEP = 128


class Adapter(NamedTuple):
    term: Factors
    module: int
    """The adapted module's index among the projection's modules."""
    columns: slice
    """The adapter's part of the low-rank product, which has all the adapters side by side."""


class Gradients(NamedTuple):
    of_outputs: Operand
    of_inputs: Tensor | None
    of_low_rank: Tensor | None


def is_quantised(module: Any) -> bool:
    return "packed" in vars(module)


def adapters_of(modules: Sequence[Any], *, active_only: bool) -> list[Adapter]:
    adapters = []
    start = 0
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
        self.modules = modules
        self.widths = list(widths)
        """`widths` are of the parts that callers see. A fused module, such as Phi-3's qkv_proj, gives several."""

    def adapters(self) -> list[Adapter]:
        return adapters_of(self.modules, active_only=True)

    def layout(self, tokens: int, *, is_training: bool) -> Layout | None:
        """The layout in which this projection wants its input, and its output's gradient."""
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
        values = inputs.values
        adapters = self.adapters()
        low_rank = None
        outputs = [self._base_matmul(module, values) for module in self.modules]
        if adapters:
            low_rank = matmul(values, self._scaled_a(adapters, values.dtype))
            for term, module, columns in adapters:
                outputs[module].addmm_(low_rank[:, columns], term.lora_B.T.to(values.dtype))
        return outputs if len(outputs) == len(self.widths) else outputs[0].split(self.widths, 1), low_rank

    def _base_matmul(self, module: Any, values: Tensor) -> Tensor:
        bias = None if module.bias is None else round_unbiased(module.bias, values.dtype)
        if is_quantised(module):
            return cast(Tensor, module.packed.linear(values, bias))
        return matmul(values, round_unbiased(module.weight, values.dtype), bias)

    def backward(self, gradient: Operand, *, reaches_inputs: bool = True) -> Gradients:
        parts = self._by_module(gradient)
        adapters = self.adapters()
        of_inputs = None
        of_low_rank = None
        dtype = parts[0].dtype
        for module, part in zip(self.modules, parts, strict=True) if reaches_inputs else ():
            of_inputs = add_matmul(of_inputs, part, round_unbiased(module.weight, dtype).T)
        if adapters:
            of_low_rank = torch.cat([matmul(parts[module], term.lora_B.T.to(dtype)) for term, module, _ in adapters], 1)
            if of_inputs is not None:
                of_inputs.addmm_(of_low_rank, self._scaled_a(adapters, dtype))
        return Gradients(gradient, of_inputs, of_low_rank)

    def parameter_gradients(self, gradients: Gradients, inputs: Tensor | None, low_rank: Tensor | None) -> list[Tensor]:
        if inputs is None:
            return []
        parts = self._by_module(gradients.of_outputs)
        by_tensor = []
        for module, part in zip(self.modules, parts, strict=True):
            weight, bias = self._weight_and_bias(module)
            if weight is not None and weight.requires_grad:
                by_tensor.append(summed_over_tokens(part, inputs))
            if bias is not None and bias.requires_grad:
                by_tensor.append(part.sum(0, dtype=torch.float32))
        if trained := [adapter for adapter in self.adapters() if adapter.term.lora_A.requires_grad]:
            assert low_rank is not None and gradients.of_low_rank is not None
            # One pass over the inputs for every A.
            start = trained[0].columns.start
            end = trained[-1].columns.stop
            of_a = summed_over_tokens(gradients.of_low_rank[:, start:end], inputs)
            of_each = [of_a[columns.start - start : columns.stop - start] for _, _, columns in trained]
            torch._foreach_mul_(of_each, [term.scale for term, _, _ in trained])
            for gradient, (_, module, columns) in zip(of_each, trained, strict=True):
                by_tensor += gradient, summed_over_tokens(parts[module], low_rank[:, columns])
        return by_tensor


def fp8_stretch_for(tokens: Tensor) -> Tensor:
    """A factor between 1 and 2. With one grid for every pass, adapters would learn to undo its rounding of the weights.

    The factor depends on the pass's tokens, so that a resumed run gets the same.
    """
    return torch.exp2(tokens.sum() * 633 % 1024 / 1024)


class FusedProjection(Projection):
    """Holds [[W, B], [scale · A, 0]], where W has the modules' weights one under another and B is block-diagonal.

    [x, x Aᵀ] times its upper rows is the output, and [g, g B] times its left columns is the input's gradient. Frozen
    weights become views of it. What trains is copied in by `refresh`, so a CUDA graph stays valid as those change.
    """

    def __init__(
        self, modules: Sequence[Any], widths: Sequence[int], dtype: torch.dtype, fp8_stretch: Tensor | None
    ) -> None:
        """With FP8, `fp8_stretch` is the number by which a pass multiplies the weights' scales."""
        super().__init__(modules, widths)
        self.all_adapters = adapters_of(modules, active_only=False)
        weights = [module.weight for module in modules]
        self.fp8_stretch = fp8_stretch
        self.fp8 = fp8_stretch is not None and not any(weight.requires_grad for weight in weights)
        step = FP8_RANK_STEP if self.fp8 else RANK_STEP
        self.spare = -(-self.all_adapters[-1].columns.stop // step) * step if self.all_adapters else 0
        self.starts = list(accumulate(map(len, weights), initial=0))
        self.outputs = self.starts[-1]
        self.inputs = weights[0].shape[1]
        self.matrix = weights[0].new_zeros(self.outputs + self.spare, self.inputs + self.spare, dtype=dtype)
        self.weight = self.matrix[: self.outputs, : self.inputs]
        self.a = self.matrix[self.outputs :, : self.inputs]
        self.b = self.matrix[: self.outputs, self.inputs :]
        self.bias = None if modules[0].bias is None else self.matrix.new_zeros(self.outputs + self.spare)
        self.trained_weights: list[tuple[Tensor, Tensor]] = []
        for module, start in zip(modules, self.starts, strict=False):
            for tensor, joined in ((module.weight, self.weight), (module.bias, self.bias)):
                if joined is not None:
                    self._adopt(tensor, joined[start : start + len(tensor)])
        self.slices = [
            (self.a[columns], self.b[self.starts[module] : self.starts[module + 1], columns])
            for _, module, columns in self.all_adapters
        ]
        self.scales = (fp8_scales(self.weight), fp8_scales(self.weight.T)) if self.fp8 else ()
        self.is_adapted = False

    def _adopt(self, tensor: Tensor, place: Tensor) -> None:
        if tensor.requires_grad:
            self.trained_weights.append((tensor, place))
        else:
            tensor.data = place.copy_(tensor.data)

    def refresh(self) -> list[Copy]:
        """Takes in the weights that train, and returns the copies that would do so for the adapters."""
        for tensor, place in self.trained_weights:
            place.copy_(round_unbiased(tensor, place.dtype))
        adapted = [module for module in self.modules if isinstance(module, LoraLinear)]
        terms = [
            (term, index < len(module.active_terms()))
            for module in adapted
            for index, term in enumerate(module.terms())
        ]
        self.is_adapted = any(is_active for _, is_active in terms)
        copies: list[Copy] = []
        for (term, is_active), (a, b) in zip(terms, self.slices, strict=True):
            copies += Copy(term.lora_A, a, term.scale * is_active), Copy(term.lora_B, b, is_active)
        return copies

    def adapters(self) -> list[Adapter]:
        return self.all_adapters if self.is_adapted else []

    def layout(self, tokens: int, *, is_training: bool) -> Layout:
        is_augmented = self.is_adapted and (is_training or tokens > FEW_TOKENS)
        return Layout(self.spare if is_augmented else 0, self.fp8 and is_training)

    def forward(self, inputs: Operand) -> tuple[Sequence[Tensor], Tensor | None]:
        assert inputs.buffer is not None
        if self.is_adapted and inputs.buffer.shape[1] == self.inputs:
            stacked = linear(inputs.buffer, self.matrix[:, : self.inputs], self.bias)
            outputs, under = stacked.split_with_sizes([self.outputs, self.spare], 1)
            return outputs.addmm_(under, self.b.T).split_with_sizes(self.widths, 1), None
        low_rank = inputs.values @ self.a.T if self.is_adapted else None
        outputs = self._augmented_matmul(inputs, low_rank, self.matrix[: self.outputs], is_forward=True)
        if self.bias is not None:
            outputs += self.bias[: self.outputs]
        return outputs.split_with_sizes(self.widths, 1) if len(self.widths) > 1 else [outputs], low_rank

    def backward(self, gradient: Operand, *, reaches_inputs: bool = True) -> Gradients:
        of_low_rank = gradient.values @ self.b if self.is_adapted else None
        left = self.matrix[:, : self.inputs].T
        of_inputs = self._augmented_matmul(gradient, of_low_rank, left, is_forward=False) if reaches_inputs else None
        return Gradients(gradient, of_inputs, of_low_rank)

    def _augmented_matmul(
        self, operand: Operand, low_rank: Tensor | None, weight: Tensor, *, is_forward: bool
    ) -> Tensor:
        """[operand, low_rank] times the weight's transpose."""
        assert operand.buffer is not None
        weight = weight[:, : operand.buffer.shape[1]]
        if operand.fp8 is None or operand.scale is None:
            if low_rank is not None:
                operand.buffer[:, -self.spare :] = low_rank
            return operand.buffer @ weight.T
        if low_rank is not None:
            operand.fp8[:, -self.spare :] = to_fp8(low_rank, operand.scale)
        assert self.fp8_stretch is not None
        # Made afresh for each product, so that the wider weights stay the only copy.
        scale = self.scales[0 if is_forward else 1] * self.fp8_stretch
        return fp8_matmul(operand.fp8, operand.scale, to_fp8(weight, scale), scale, weight.dtype, is_forward)
