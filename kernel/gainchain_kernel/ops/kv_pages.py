"""The paged KV cache of the rows that are being decoded, so that none is padded to the longest."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad

from .copies import to_device

KeysAndValues = dict[int, tuple[Tensor, Tensor]]
"""By layer, each of [positions, heads, width], with the keys already rotated."""


def tokens_in(chunk: KeysAndValues) -> int:
    return len(next(iter(chunk.values()))[0])


def bucket(count: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16 and so on."""
    power = 1 << (count - 1).bit_length()
    return power * 3 // 4 if count <= power * 3 // 4 else power


@dataclass
class BlockTable:
    """The pages of one pool that hold consecutive tokens of a document."""

    pool: "PagePool"
    start: int
    length: int = 0
    pages: list[int] = field(default_factory=list)

    def lengthen(self, count: int) -> None:
        self.length += count
        self.pages += self.pool.take(-(-self.length // self.pool.page_tokens) - len(self.pages))

    def last_place(self) -> tuple[int, int]:
        """The last token's position in the document, and its slot among all the pool's tokens."""
        size = self.pool.page_tokens
        return self.start + self.length - 1, self.pages[-1] * size + (self.length - 1) % size

    def release(self) -> None:
        for page in self.pages:
            heapq.heappush(self.pool.free, page)


class PagePool:
    def __init__(self, page_tokens: int) -> None:
        self.page_tokens = page_tokens
        self.capacity = 0
        self.free: list[int] = []
        self.layers: dict[int, list[torch.Tensor]] = {}
        """Keys and values of [pages, heads, tokens, width]. Layers may differ in their heads and widths."""
        self.unwritten: list[tuple[BlockTable, Sequence[KeysAndValues]]] = []

    def take(self, count: int) -> list[int]:
        """Takes the lowest free pages, since a step without kernels computes every page up to the last in use."""
        if count > len(self.free):
            capacity = bucket(self.capacity + count - len(self.free))
            self.free += range(self.capacity, capacity)
            self.capacity = capacity
        return [heapq.heappop(self.free) for _ in range(count)]

    def stores(self, layer: int, like: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """A layer's keys and values, allocated on first use and grown to the capacity."""
        if layer not in self.layers:
            shapes = ((self.capacity, part.shape[1], self.page_tokens, part.shape[2]) for part in like)
            self.layers[layer] = [like[1].new_zeros(shape) for shape in shapes]
        stores = self.layers[layer]
        if len(stores[0]) < self.capacity:
            stores[:] = [pad(store, (0, 0, 0, 0, 0, 0, 0, self.capacity - len(store))) for store in stores]
        return stores

    def store(self, start: int, chunks: Sequence[KeysAndValues]) -> BlockTable:
        """The chunks are written by the next `flush`, together with other prompts'."""
        block_table = BlockTable(self, start)
        block_table.lengthen(sum(map(tokens_in, chunks)))
        self.unwritten.append((block_table, chunks))
        return block_table

    def flush(self) -> None:
        """Call before any block table is lengthened or released."""
        chunks = [chunk for _, stored in self.unwritten for chunk in stored]
        if not chunks:
            return
        pages = []
        places = []
        for block_table, _ in self.unwritten:
            offsets = torch.arange(block_table.length)
            pages.append(torch.tensor(block_table.pages)[offsets // self.page_tokens])
            places.append(offsets % self.page_tokens)
        device = next(iter(chunks[0].values()))[0].device
        page, place = to_device(torch.stack((torch.cat(pages), torch.cat(places))), device)
        for layer, like in chunks[0].items():
            for half, store in enumerate(self.stores(layer, like)):
                store[page, :, place] = torch.cat([chunk[layer][half] for chunk in chunks]).to(store.dtype)
        self.unwritten = []

    def addresses(self) -> list[int]:
        """The addresses of each layer's keys and values in turn."""
        return [store.data_ptr() for layer in sorted(self.layers) for store in self.stores(layer, ())]
