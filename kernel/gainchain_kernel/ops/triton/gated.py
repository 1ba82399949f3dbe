import torch
import triton
import triton.language as tl
from torch import Tensor

from ..operand import Layout, Operand
from .operand import destination, quantise_stored_row


@triton.jit
def activate(gate: tl.tensor, ACTIVATION: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The function's value and its slope. Each is the gate times a share between 0 and 1."""
    if ACTIVATION == "silu":
        share = tl.sigmoid(gate)
        growth = share * (1 - share)
    elif ACTIVATION == "gelu":
        share = 0.5 + 0.5 * tl.erf(gate * 0.7071067811865476)
        growth = 0.3989422804014327 * tl.exp(-0.5 * gate * gate)
    else:
        share = tl.sigmoid(1.5957691216057308 * gate * (1 + 0.044715 * gate * gate))
        growth = share * (1 - share) * 1.5957691216057308 * (1 + 0.134145 * gate * gate)
    return gate * share, share + gate * growth


@triton.jit
def load_once(Values: tl.tensor, columns: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    return tl.load(Values + columns, columns < WIDTH, 0.0, eviction_policy="evict_first").to(tl.float32)


@triton.jit
def forward_kernel(
    Gate: tl.tensor, Up: tl.tensor, stride: tl.tensor, Out: tl.tensor, OutFp8: tl.tensor, OutScale: tl.tensor,
    out_stride: tl.tensor, ACTIVATION: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    row, split = (tl.program_id(0) // SPLITS).to(tl.int64), tl.program_id(0) % SPLITS
    largest = tl.zeros([BLOCK], tl.float32)
    for start in range(0, WIDTH, SPLITS * BLOCK):
        columns = start + split * BLOCK + tl.arange(0, BLOCK)
        opened, _ = activate(load_once(Gate + row * stride, columns, WIDTH), ACTIVATION)
        activations = opened * load_once(Up + row * stride, columns, WIDTH)
        tl.store(Out + row * out_stride + columns, activations, columns < WIDTH)
        largest = tl.maximum(largest, tl.abs(activations))
    if OutFp8 is not None:
        quantise_stored_row(Out, OutFp8, OutScale, out_stride, row, tl.max(largest), WIDTH, BLOCK)


@triton.jit
def backward_kernel(
    Gate: tl.tensor, Up: tl.tensor, stride: tl.tensor, Gradient: tl.tensor, Activations: tl.tensor, Out: tl.tensor,
    OutFp8: tl.tensor, OutScale: tl.tensor, out_stride: tl.tensor, ACTIVATION: tl.constexpr, WIDTH: tl.constexpr,
    BLOCK: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    row, split = (tl.program_id(0) // SPLITS).to(tl.int64), tl.program_id(0) % SPLITS
    largest = tl.zeros([BLOCK], tl.float32)
    for start in range(0, WIDTH, SPLITS * BLOCK):
        columns = start + split * BLOCK + tl.arange(0, BLOCK)
        opened, slope = activate(load_once(Gate + row * stride, columns, WIDTH), ACTIVATION)
        up, gradient = load_once(Up + row * stride, columns, WIDTH), load_once(Gradient + row * WIDTH, columns, WIDTH)
        of_gate, of_up = gradient * up * slope, gradient * opened
        if Activations is not None:
            tl.store(Activations + row * WIDTH + columns, opened * up, columns < WIDTH, eviction_policy="evict_first")
        tl.store(Out + row * out_stride + columns, of_gate, columns < WIDTH)
        tl.store(Out + row * out_stride + WIDTH + columns, of_up, columns < WIDTH)
        largest = tl.maximum(largest, tl.maximum(tl.abs(of_gate), tl.abs(of_up)))
    if OutFp8 is not None:
        quantise_stored_row(Out, OutFp8, OutScale, out_stride, row, tl.max(largest), 2 * WIDTH, BLOCK)


def tiling(operand: Operand, width: int) -> dict[str, int]:
    """A scale needs the whole row in one program. Without one, a row is split, so that few rows fill the GPU too."""
    if operand.fp8 is not None:
        return {"BLOCK": 4096, "SPLITS": 1, "num_warps": 16}
    return {"BLOCK": 1024, "SPLITS": triton.cdiv(width, 1024), "num_warps": 4}


def gated(gate: Tensor, up: Tensor, activation: str, layout: Layout | None) -> Operand:
    assert gate.stride() == up.stride() == (gate.stride(0), 1)
    rows, width = gate.shape
    operand = Operand.empty(gate, [width], layout)
    tiles = tiling(operand, width)
    forward_kernel[(rows * tiles["SPLITS"],)](
        gate, up, gate.stride(0), *destination(operand), activation, width, **tiles
    )
    return operand


def gated_backward(
    gate: Tensor, up: Tensor, gradient: Tensor, activation: str, layout: Layout | None, repeats_forward: bool
) -> tuple[Operand, Tensor | None]:
    gradient = gradient.contiguous()
    rows, width = gate.shape
    operand = Operand.empty(gate, [width, width], layout)
    activations = torch.empty_like(gradient) if repeats_forward else None
    tiles = tiling(operand, width)
    backward_kernel[(rows * tiles["SPLITS"],)](
        gate, up, gate.stride(0), gradient, activations, *destination(operand), activation, width, **tiles
    )
    return operand, activations
