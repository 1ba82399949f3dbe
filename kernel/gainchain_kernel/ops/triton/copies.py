from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from ..copies import Copy, to_device

PROGRAMS = 16


@triton.jit
def copy_kernel(
    Table: tl.tensor, Scales: tl.tensor, LikeSource: tl.tensor, LikeDestination: tl.tensor, BLOCK: tl.constexpr
) -> None:
    Entry = Table + 5 * tl.program_id(0)
    Source, Destination = tl.load(Entry).to(LikeSource.dtype), tl.load(Entry + 1).to(LikeDestination.dtype)
    size, width, stride = tl.load(Entry + 2).to(tl.int32), tl.load(Entry + 3).to(tl.int32), tl.load(Entry + 4)
    scale = tl.load(Scales + tl.program_id(0))
    for start in range(tl.program_id(1) * BLOCK, size, tl.num_programs(1) * BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(Source + at, at < size).to(tl.float32) * scale
        tl.store(Destination + at // width * stride + at % width, values, at < size)


def copy_alike(copies: Sequence[Copy]) -> None:
    sources = [copy.source.contiguous() for copy in copies]
    entries = [
        (source.data_ptr(), destination.data_ptr(), source.numel(), source.shape[1], destination.stride(0))
        for source, (_, destination, _) in zip(sources, copies, strict=True)
    ]
    device = sources[0].device
    table = to_device(torch.tensor(entries), device)
    scales = to_device(torch.tensor([float(c.scale) for c in copies]), device)
    copy_kernel[(len(copies), PROGRAMS)](table, scales, sources[0], copies[0].destination, 2048)
