"""One step's attention for all the rows that are being decoded. It also writes their new keys and values.

The torch twin attends to every page for the rows that read it, in one batched matmul for a whole pool, and then weighs
each row's pages together. So it reads a page once however many rows share it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .attention_backends import AttentionParams
from .dispatch import kernels, signature_of, triton_module
from .kv_pages import BlockTable, PagePool

# Finite, so that a page which is hidden altogether gets a weight of zero and not NaN.
HIDDEN = -1e30


def step_tables(pools: Sequence[PagePool], rows: Sequence[Sequence[BlockTable]]) -> list[Tensor]:
    """A step's tables, on the CPU. A row's last block table is in the last pool, and ends with its new token.

    The tables are: where each row writes; each row's partial results, or -1; and for each pool, its pages' first
    positions and numbers of tokens, and their readers.
    A row with no block tables is padding, and writes to the first page.
    """
    entries: list[list[int]] = [[] for _ in rows]
    tables: list[Sequence[Sequence[int]]] = []
    offset = 0
    for pool in pools:
        extents: dict[int, tuple[int, int]] = {}
        readers: dict[int, list[int]] = {}
        for row, block_tables in enumerate(rows):
            for block_table in (table for table in block_tables if table.pool is pool):
                for index, page in enumerate(block_table.pages):
                    before = index * pool.page_tokens
                    extents[page] = block_table.start + before, block_table.length - before
                    readers.setdefault(page, []).append(row)
        count, most = (max(readers) + 1, max(map(len, readers.values()))) if readers else (0, 0)
        for page, page_readers in readers.items():
            for place, row in enumerate(page_readers):
                entries[row].append(offset + page * most + place)
        offset += count * most
        tables.append([extents.get(page, (0, 0)) for page in range(count)])
        tables.append(padded_lists([readers.get(page, []) for page in range(count)], most, 0))
    write_places = [divmod(row[-1].last_place()[1], pools[-1].page_tokens) if row else (0, 0) for row in rows]
    table = padded_lists(entries, max(map(len, entries)), -1)
    return [torch.tensor(part, dtype=torch.long) for part in (write_places, table, *tables)]


def padded_lists(lists: Sequence[list[int]], length: int, filler: int) -> list[list[int]]:
    return [items + [filler] * (length - len(items)) for items in lists]


def products(query: Tensor, key: Tensor) -> Tensor:
    """In float32, since bf16 would round a large score by more than fused kernels do."""
    if query.is_cuda and query.dtype != torch.float32:
        return torch.bmm(query, key.mT, out_dtype=torch.float32)
    return torch.bmm(query.float(), key.float().mT)


class PagedAttention:
    """The torch twin, for a pass of one token a row."""

    def __init__(self, pools: Sequence[PagePool], rows: Sequence[Sequence[BlockTable]], positions: Tensor) -> None:
        write_places, self.entries, *of_pools = (table.to(positions.device) for table in step_tables(pools, rows))
        self.sample_pool = pools[-1]
        self.positions = positions
        self.page, self.place = write_places.unbind(1)
        self.is_filler = (self.entries < 0)[:, :, None]
        self.used = [tables for tables in zip(pools, of_pools[::2], of_pools[1::2], strict=True) if len(tables[1])]
        self.unseen: dict[tuple[PagePool, int | None], Tensor] = {}

    def by_page(self, layer: int, query: Tensor, params: AttentionParams) -> Iterator[tuple[Tensor, Tensor]]:
        """For each pool, what each page alone gives each of its readers, and the log of the page's weight."""
        for pool, extents, readers in self.used:
            if (pool, params.window) not in self.unseen:
                places = torch.arange(pool.page_tokens, device=query.device)
                seen = params.sees(self.positions[readers][:, :, None], (extents[:, :1] + places)[:, None])
                self.unseen[pool, params.window] = ~(seen & (places < extents[:, 1:])[:, None])[:, None, :, None]
            key, value = (store[: len(readers)] for store in pool.stores(layer, ()))
            # Pages, heads of keys, readers, and the heads that share a key.
            queries = query.unflatten(1, (key.shape[1], -1))[readers].transpose(1, 2)
            shape = queries.shape[:4]
            scores = params.scores(products(queries.flatten(2, 3).flatten(0, 1), key.flatten(0, 1))).view(*shape, -1)
            weights = scores.masked_fill_(self.unseen[pool, params.window], HIDDEN).softmax(-1)
            log_total = scores.amax(-1) - weights.amax(-1).log()
            outputs = (weights.to(value.dtype).flatten(2, 3) @ value).view(*shape, -1)
            yield (
                outputs.transpose(1, 2).flatten(2, 3).flatten(0, 1),
                log_total.transpose(1, 2).flatten(2, 3).flatten(0, 1),
            )

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams) -> Tensor:
        for store, new in zip(self.sample_pool.stores(layer, (key, value)), (key, value), strict=True):
            store[self.page, :, self.place] = new.to(store.dtype)
        with torch.autocast(query.device.type, enabled=False):
            parts = zip(*self.by_page(layer, query.to(store.dtype), params), strict=True)
            outputs, log_totals = ((part[0] if len(part) == 1 else torch.cat(part))[self.entries] for part in parts)
            log_totals.masked_fill_(self.is_filler, HIDDEN)
            if params.sinks is not None:
                log_totals = torch.cat((log_totals, params.sinks.float().expand(len(query), 1, -1)), dim=1)
            shares = log_totals.softmax(1)[:, : outputs.shape[1], :, None]
            return (outputs * shares).sum(1).to(store.dtype).flatten(1)


def flatten_block_tables(rows: Sequence[Sequence[BlockTable]]) -> tuple[list[int], list[int]]:
    """The kernel's tables, flattened, for rows that lie in one pool.

    A row has its new token's position and slot, and the range of its entries. An entry has a page, its first position
    and how many of its tokens came before the new one.
    """
    by_row: list[int] = []
    entries: list[int] = []
    for block_tables in rows:
        first = len(entries) // 3
        for block_table in block_tables:
            size = block_table.pool.page_tokens
            earlier = block_table.length - (block_table is block_tables[-1])
            for page, before in zip(block_table.pages, range(0, earlier, size), strict=False):
                entries += page, block_table.start + before, earlier - before
        position, slot = block_tables[-1].last_place() if block_tables else (0, 0)
        by_row += position, slot, first, len(entries) // 3
    return by_row, entries


@dataclass
class PagedKernel:
    """`PagedAttention` by a Triton kernel, which reads all that changes between steps from tables on the device."""

    pool: PagePool
    rows: Sequence[Sequence[BlockTable]]
    addresses: Tensor
    by_row: Tensor
    entries: Tensor

    @cached_property
    def twin(self) -> PagedAttention:
        return PagedAttention([self.pool], self.rows, self.by_row[::4])

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams) -> Tensor:
        def by_kernel() -> Tensor:
            tables = self.addresses[2 * layer :], self.by_row, self.entries
            attended: Tensor = triton_module("paged_attention").attend(
                query, key, value, params, *tables, self.pool.page_tokens
            )
            return attended

        def by_twin() -> Tensor:
            return self.twin(layer, query, key, value, params)

        # Rows of padding attend to nothing, and their results mean nothing.
        real = slice(sum(map(bool, self.rows)))
        signature = signature_of((query, key, params))
        is_right = kernels.passes("paged_attention", signature, lambda: by_kernel()[real], lambda: by_twin()[real])
        return by_kernel() if is_right else by_twin()
