"""The matmuls of linear layers: in FP8, into float32, and by oneDNN where that beats torch's default, MKL.

torch has no switch that sends float32 matmuls to oneDNN, so this calls the operator that its compiler uses.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from .dispatch import CHECKED_ROWS, kernels
from .rounding import round_unbiased

# Below these sizes, oneDNN's cost for each call outweighs its speed.
LEAST_ROWS = 4
LEAST_MULTIPLICATIONS = 2**20
# oneDNN repacks its second operand on every call, so that should be the smaller.
FEW_ROWS = 128


def mkl_is_slow() -> bool:
    """MKL doesn't use its best kernels on AMD's processors with AVX-512. No other kind has been seen to gain."""
    description = Path("/proc/cpuinfo")
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    is_amd = description.exists() and "AuthenticAMD" in description.read_text()
    return has_both and is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512"


USES_ONEDNN = mkl_is_slow()


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


def by_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if len(inputs) > FEW_ROWS or not weight.is_contiguous():
        return onednn_linear(inputs, weight, bias)
    outputs = onednn_linear(weight, inputs.contiguous(), None).T.clone(memory_format=torch.contiguous_format)
    return outputs if bias is None else outputs.add_(bias)


class OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # A frozen weight is only referred to, or recomputing would have to run this product to get at it.
        ctx.frozen = None if ctx.needs_input_grad[1] else weight
        if ctx.frozen is None:
            ctx.save_for_backward(inputs, weight)
        return by_onednn(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors or (None, ctx.frozen)
        return (
            by_onednn(gradient, weight.T) if ctx.needs_input_grad[0] else None,
            None if inputs is None else gradient.T @ inputs,
            gradient.sum(0) if ctx.needs_input_grad[2] else None,
        )


class UnbiasedCast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, dtype: torch.dtype) -> Tensor:
        return round_unbiased(weight, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.float(), None


def suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    if not (USES_ONEDNN and inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32):
        return False
    rows = inputs.shape[:-1].numel()
    return (
        rows >= LEAST_ROWS and rows * weight.numel() >= LEAST_MULTIPLICATIONS and not torch.is_autocast_enabled("cpu")
    )


def matmul(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """What `linear` computes."""
    if not suits_onednn(inputs, weight):
        return linear(inputs, weight, bias)
    multiply: Callable[..., Tensor] = OneDnnLinear.apply if torch.is_grad_enabled() else by_onednn
    outputs = multiply(inputs.flatten(0, -2), weight, bias)
    return outputs if inputs.dim() == 2 else outputs.view(*inputs.shape[:-1], -1)


def add_matmul(total: Tensor | None, inputs: Tensor, weight: Tensor) -> Tensor:
    """Adds inputs · weightᵀ to `total` in place, if there is a total so far."""
    if total is None:
        return matmul(inputs, weight)
    return total.add_(by_onednn(inputs, weight)) if suits_onednn(inputs, weight) else total.addmm_(inputs, weight.T)


def summed_over_tokens(left: Tensor, right: Tensor) -> Tensor:
    """leftᵀ right in float32. A GPU's tensor cores multiply 16-bit values exactly, and add them in float32."""
    if left.is_cuda and left.dtype != torch.float32:
        return torch.mm(left.T, right, out_dtype=torch.float32)
    return (left.T @ right).float()


def fp8_matmul(
    inputs: Tensor, input_scale: Tensor, weight: Tensor, weight_scale: Tensor, dtype: torch.dtype, is_forward: bool
) -> Tensor:
    """Each side has a scale for each row. Gradients are summed over more terms, so they get the exact accumulator."""

    def on_tensor_cores(rows: slice) -> Tensor:
        sides = inputs[rows], weight[rows].T, input_scale[rows], weight_scale[rows].T
        return torch._scaled_mm(*sides, out_dtype=dtype, use_fast_accum=is_forward)

    def emulated(rows: slice) -> Tensor:
        outputs = matmul(inputs[rows].float(), weight[rows].float())
        return outputs.mul_(input_scale[rows]).mul_(weight_scale[rows].T).to(dtype)

    few = slice(CHECKED_ROWS)
    signature = (weight.shape[1], is_forward)
    is_right = inputs.is_cuda and kernels.trusts("FP8", signature, lambda: on_tensor_cores(few), lambda: emulated(few))
    return (on_tensor_cores if is_right else emulated)(slice(None))


def linear_of(module: Any, inputs: Tensor) -> Tensor:
    """Autocast would round a weight that trains to the nearest value, which hides most small updates."""
    weight = module.weight
    device = inputs.device.type
    if weight.requires_grad and weight.dtype == torch.float32 and torch.is_autocast_enabled(device):
        weight = UnbiasedCast.apply(weight, torch.get_autocast_dtype(device))
    return matmul(inputs, weight, module.bias)


def choose_matmuls(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Linear:
            module.forward = partial(linear_of, module)  # type: ignore[method-assign]
