"""Writes a safetensors file a tensor at a time.

safetensors' own writer wants them all in memory at once, and makes a file that only its owner can read.
"""

import hashlib
import json
import math
import re
import struct
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ..protocol import heartbeat

STORED_NAMES = {torch.float64: "F64", torch.float32: "F32", torch.bfloat16: "BF16", torch.float16: "F16"}


class Entry(NamedTuple):
    name: str
    dtype: str
    """As safetensors names it."""
    shape: Iterable[int]
    make: Callable[[], Tensor]

    @staticmethod
    def of(name: str, tensor: Tensor) -> "Entry":
        return Entry(name, STORED_NAMES[tensor.dtype], tensor.shape, tensor.detach)

    @property
    def width(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return int(bits[0]) // 8 if bits else 1

    @property
    def size(self) -> int:
        return self.width * math.prod(self.shape)


def header_of(entries: list[Entry], metadata: dict[str, str]) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "pt", **metadata}}
    end = 0
    for entry in entries:
        start = end
        end = end + entry.size
        header[entry.name] = {"dtype": entry.dtype, "shape": list(entry.shape), "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def write_tensors(
    path: Path | None,
    entries: Iterable[Entry],
    metadata: dict[str, str] | None = None,
    sha256: "hashlib._Hash | None" = None,
) -> None:
    """A rank with no path only makes each tensor, in the same order, since gathering one needs every rank."""
    # The widest types first, so that every tensor is aligned.
    ordered = sorted(entries, key=lambda entry: (-entry.width, entry.name))
    if path is None:
        for entry in ordered:
            entry.make()
        return
    with path.open("wb") as file, ThreadPoolExecutor(2) as pool:
        takers: list[Callable[[memoryview], object]] = [file.write, *([sha256.update] if sha256 else [])]
        pending: list[Future[object]] = []

        def hand_on(content: memoryview) -> None:
            """One tensor is written and hashed while the next is made."""
            for taking in pending:
                taking.result()
            pending[:] = [pool.submit(take, content) for take in takers]

        hand_on(memoryview(header_of(ordered, metadata or {})))
        for entry in ordered:
            tensor = entry.make().cpu().contiguous()
            assert tensor.nbytes == entry.size, f"{entry.name} has another size than its header gives"
            hand_on(tensor.view(-1).view(torch.uint8).numpy().data)
            heartbeat.advance()
        # Waits for the last, and raises its error.
        hand_on(memoryview(b""))
