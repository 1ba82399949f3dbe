"""Compiles every Triton kernel at Qwen3-8B's widths for a GPU that needn't be there: `compile_kernels.py 90`.

It prints each kernel's name and the shared memory that it takes, as JSON.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from gainchain_kernel.ops.attention_backends import AttentionParams
from gainchain_kernel.ops.copies import Copy
from gainchain_kernel.ops.dispatch import triton_module
from gainchain_kernel.ops.elementwise import Norm, Rotation
from gainchain_kernel.ops.operand import Layout
from triton.backends.compiler import GPUTarget


def half(*shape):
    return torch.empty(*shape, dtype=torch.bfloat16)


def launch_all(has_fp8):
    hidden, inner, table = half(16, 4096), half(16, 12288), torch.zeros(64, dtype=torch.long)
    heads, logits = [half(16, count, 128) for count in (32, 8, 8)], half(16, 151936)
    norm, head_norms = Norm(half(4096), 1e-6, 0.0), [Norm(half(128), 1e-6, 0.0)] * 2
    rotation = Rotation(*torch.empty(2, 16, 1, 128))
    for layout in [Layout(64), *[Layout(128, True)] * has_fp8]:
        triton_module("operand").copy_to_operand(hidden, layout)
        triton_module("norm").add_rms_norm(hidden, hidden, norm, layout)
        triton_module("norm").rms_norm_backward(hidden, hidden, hidden, norm, layout, True)
        triton_module("gated").gated(inner, inner, "silu", layout)
        triton_module("gated").gated_backward(inner, inner, inner, "gelu_pytorch_tanh", layout, True)
        triton_module("rotary").rotate_backward(heads, heads[:2], head_norms, rotation, layout)
    for matrix in (hidden, half(4096, 16).T) if has_fp8 else ():
        triton_module("operand").to_fp8(matrix, torch.empty(16, 1))
    triton_module("rotary").rotate(heads[:2], head_norms, rotation)
    triton_module("convolution").convolve(hidden, half(5, 4096), 8)
    triton_module("convolution").tap_gradients(hidden, hidden, 8)
    triton_module("softmax").weighted_softmax(logits, torch.empty(16, 1))
    triton_module("sampler").sample_tokens(logits, torch.empty(16, 3))
    triton_module("copies").copy_alike([Copy(torch.empty(16, 4096), hidden, 1)])
    triton_module("fast_weights").additions(table, inner, 4096)
    for rule, width in (
        (AttentionParams(0.1), 128),
        (AttentionParams(0.1, 4096, 50.0), 256),
        (AttentionParams(0.1, 2047), 96),
    ):
        parts = [half(16, count, width) for count in (32, 8, 8)]
        triton_module("paged_attention").attend(*parts, rule, table, table, table, 64)


def compiled_for(capability):
    target, run, compiled = GPUTarget("cuda", capability, 32), triton.JITFunction.run, []
    absent = {"get_current_device": lambda: 0, "get_current_stream": lambda _: 0, "get_current_target": lambda: target}
    triton.runtime.driver.set_active(SimpleNamespace(**absent))

    def compile_only(kernel, *arguments, **options):
        compiled.append((f"{kernel.module}.{kernel.__name__}", run(kernel, *arguments, **{**options, "warmup": True})))

    triton.JITFunction.run = compile_only
    launch_all(capability >= 89)
    return compiled


if __name__ == "__main__":
    kernels = compiled_for(int(sys.argv[1]))
    assert all(kernel.asm["cubin"] for _, kernel in kernels)
    print(json.dumps([[name, kernel.metadata.shared] for name, kernel in kernels]))
