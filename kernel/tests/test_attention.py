"""Windows, soft caps, sinks and unequal widths, against transformers' eager attention."""

from types import SimpleNamespace

import pytest
import torch
from agreement import saved_storages
from gainchain_kernel.layers.attention import packed_attention
from gainchain_kernel.layers.packing import KVCache, Pack, pack_branches, pack_documents
from gainchain_kernel.ops import attention_backends
from gainchain_kernel.ops.attention_backends import AttentionParams
from gainchain_kernel.ops.kv_pages import BlockTable, PagePool
from gainchain_kernel.ops.paged_attention import PagedAttention
from transformers.models.gemma2.modeling_gemma2 import eager_attention_forward as capped
from transformers.models.gpt_oss.modeling_gpt_oss import eager_attention_forward as with_sinks

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SCALE = 0.4
RULES = {
    "plain": {},
    "window": {"window": 5},
    "window of one": {"window": 1},
    "wide window": {"window": 20},
    "cap": {"window": 11, "soft_cap": 1.5},
    "sinks": {"window": 11, "sinks": torch.tensor([-1.0, 0, 1, 3], device=DEVICE, requires_grad=True)},
}
every_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
every_width = pytest.mark.parametrize("width", [8, 16, 24])


def params(rule):
    return AttentionParams(SCALE, **rule)


def drawn(tokens, width=16):
    torch.manual_seed(0)
    return [torch.randn(tokens, *shape, device=DEVICE, requires_grad=True) for shape in ((4, 16), (2, 16), (2, width))]


def eager(query, key, value, window=None, soft_cap=None, sinks=None):
    seen = torch.ones(len(query), len(query), device=DEVICE).tril().triu(1 - (window or len(query)))
    module = SimpleNamespace(num_key_value_groups=2, training=False, sinks=sinks)
    parts = (part[None].transpose(1, 2) for part in (query, key, value))
    forward = capped if sinks is None else with_sinks
    return forward(module, *parts, seen.log()[None, None], scaling=SCALE, softcap=soft_cap)[0][0].flatten(1)


@every_rule
@every_width
def test_packed_rows_and_their_gradients(rule, width, monkeypatch):
    monkeypatch.setattr(attention_backends, "QUERY_BLOCK", 8)
    lengths, parts = [37, 1, 12], drawn(50, width)
    actual = packed_attention(pack_documents([[0] * n for n in lengths], DEVICE), 0, *parts, params(rule))
    expected = torch.cat([eager(*row, **rule) for row in zip(*(part.split(lengths) for part in parts), strict=True)])
    torch.testing.assert_close(actual, expected)
    trained = [*parts, *([rule["sinks"]] if "sinks" in rule else [])]
    gradients = [torch.autograd.grad(side.square().sum(), trained) for side in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@every_rule
@every_width
@torch.no_grad()
def test_branches_see_their_prompt_and_themselves(rule, width, monkeypatch):
    monkeypatch.setattr(attention_backends, "QUERY_BLOCK", 8)
    parts, kv_cache = drawn(40, width), KVCache(latest={})
    packed_attention(pack_documents([[0] * 17], DEVICE, [kv_cache]), 0, *(part[:17] for part in parts), params(rule))
    pack = pack_branches([kv_cache.fork()], [[0] * 13, [0] * 10], DEVICE)
    actual = packed_attention(pack, 0, *(part[17:] for part in parts), params(rule))
    rows = [list(range(30)), [*range(17), *range(30, 40)]]
    torch.testing.assert_close(actual, torch.cat([eager(*(part[row] for part in parts), **rule)[17:] for row in rows]))


@every_rule
@every_width
@torch.no_grad()
def test_a_row_read_in_pieces_attends_as_a_whole_one(rule, width, monkeypatch):
    monkeypatch.setattr(attention_backends, "QUERY_BLOCK", 8)
    parts, kv_cache, outputs = drawn(40, width), KVCache(), []
    for piece in zip(*(part.split([9, 1, 30]) for part in parts), strict=True):
        kv_cache.latest = {}
        outputs.append(
            packed_attention(pack_documents([[0] * len(piece[0])], DEVICE, [kv_cache]), 0, *piece, params(rule))
        )
        kv_cache = kv_cache.fork()
    torch.testing.assert_close(torch.cat(outputs), eager(*parts, **rule))


@every_rule
@every_width
@torch.no_grad()
def test_a_step_over_pages_attends_as_whole_rows_do(rule, width):
    parts, pools = drawn(80, width), (PagePool(8), PagePool(4), PagePool(4))

    def stored(pool, start, indices):
        return pools[pool].store(start, [{0: (parts[1][indices], parts[2][indices])}])

    pools[2].take(1)
    common, prompt = list(range(10)), list(range(10, 23))
    shared = [stored(0, 0, common), stored(1, 10, prompt)]
    rows = [
        ([*shared, BlockTable(pools[2], 23)], [*common, *prompt, 23]),
        ([*shared, stored(2, 23, range(30, 34))], [*common, *prompt, *range(30, 35)]),
        ([shared[0], stored(2, 10, range(40, 62))], [*common, *range(40, 63)]),
    ]
    for pool in pools:
        pool.flush()
    for block_tables, _ in rows:
        block_tables[-1].lengthen(1)
    positions = torch.tensor([*(len(indices) - 1 for _, indices in rows), 0], device=DEVICE)
    pack = Pack(positions, positions, [], paged=PagedAttention(pools, [*(row[0] for row in rows), ()], positions))
    actual = packed_attention(pack, 0, *(part[[23, 34, 62, 79]] for part in parts), params(rule))
    expected = [eager(*(part[indices] for part in parts), **rule)[-1] for _, indices in rows]
    torch.testing.assert_close(actual[:3], torch.stack(expected))
    assert actual.isfinite().all()


@every_rule
def test_what_is_kept_for_the_backward_pass_is_linear_in_the_length(rule):
    def saved_bytes(tokens):
        with saved_storages() as storages:
            packed_attention(pack_documents([[0] * tokens], DEVICE), 0, *drawn(tokens, 8), params(rule))
        return sum(storage.nbytes() for storage in storages)

    assert 0 < saved_bytes(1024) <= 2.1 * saved_bytes(512)
