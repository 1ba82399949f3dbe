"""Each Triton kernel against its torch twin: on a GPU, or else under Triton's interpreter."""

import random

import pytest
import torch
from gainchain_kernel.generate.fast_decoding import table_entry
from gainchain_kernel.layers.fast_state import Updates
from gainchain_kernel.ops import convolution, copies, elementwise, operand, sampler
from gainchain_kernel.ops.attention_backends import AttentionParams
from gainchain_kernel.ops.dispatch import KernelMismatchError, kernels, tensors_in, triton_module
from gainchain_kernel.ops.kv_pages import BlockTable, PagePool
from gainchain_kernel.ops.operand import FP8, Layout
from gainchain_kernel.ops.paged_attention import PagedAttention, flatten_block_tables
from test_kernel import DEVICE, relative_error

pytest.importorskip("triton")

LAYOUTS = [None, Layout(64), Layout(128, True)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    yield
    kernels.configure(torch.device("cpu"), "off")


def values(*shape):
    return torch.randn(*shape, device=DEVICE)


def check(module, operation, *arguments):
    by_kernel = getattr(triton_module(module), operation.__name__)(*arguments)
    for actual, expected in zip(tensors_in(by_kernel), tensors_in(operation.__wrapped__(*arguments)), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        # The interpreter rounds to 8 bits in a way of its own, which on a few values is a whole step off.
        assert relative_error(actual.float(), expected.float()) < (0.2 if actual.dtype == FP8 else 1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("adds", "offset"), [(True, 0.0), (False, 1.0)])
def test_norm(layout, adds, offset):
    weights, other = elementwise.Norm(values(72), 1e-2, offset), values(5, 90)[:, :72] if adds else None
    check("norm", elementwise.add_rms_norm, values(5, 72), other, weights, layout)
    check("norm", elementwise.rms_norm_backward, values(5, 72), values(5, 72), other, weights, layout, adds)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("activation", elementwise.ACTIVATIONS)
def test_gated(layout, activation):
    gate, up = (3 * values(3, 2 * 4200)).chunk(2, 1)
    check("gated", elementwise.gated, gate, up, activation, layout)
    check("gated", elementwise.gated_backward, gate, up, values(3, 4200), activation, layout, layout is not None)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("has_norms", [False, True])
def test_rotary(layout, has_norms):
    heads = values(4, 12, 24).split([6, 3, 3], 1)
    angles = values(4, 1, 12).repeat(1, 1, 2)
    norms = [elementwise.Norm(values(24), 1e-2, 1.0) for _ in range(2 * has_norms)]
    rotation, gradients = elementwise.Rotation(angles.cos(), angles.sin()), [values(*part.shape) for part in heads]
    check("rotary", elementwise.rotate, heads[:2], norms, rotation)
    check("rotary", elementwise.rotate_backward, gradients, heads[: len(norms)], norms, rotation, layout)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_operands(layout):
    check("operand", operand.copy_to_operand, values(5, 90)[:, :72], layout)
    for matrix in (values(70, 200)[:, :144], values(144, 80).T):
        check("operand", operand.to_fp8, matrix, operand.fp8_scales(matrix) / 10)


@pytest.mark.parametrize("chunk", [1, 3, 21])
def test_convolution(chunk):
    check("convolution", convolution.convolve, values(42, 150)[:, :140], values(5, 140), chunk)
    check("convolution", convolution.tap_gradients, values(42, 150)[:, :140], values(42, 140), chunk)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_softmax(is_weighted):
    check("softmax", elementwise.weighted_softmax, 5 * values(3, 9000), values(3, 1) if is_weighted else None)


@pytest.mark.parametrize("width", [300, 9000])
def test_sampler(width):
    settings = [
        (random.Random(row).random(), t, p) for row, t in enumerate((0, 0.5, 1, 2)) for p in (1, 0.9, 0.3, 1e-6)
    ]
    # Rounded, so that many are tied, and with most of one row ruled out, as a schema does.
    scores = (3 * values(len(settings), width)).round()
    scores[8, 5:] = -torch.inf
    settings = torch.tensor(settings, device=DEVICE)
    by_kernel = triton_module("sampler").sample_tokens(scores, settings)
    assert by_kernel.tolist() == sampler.sample_tokens.__wrapped__(scores, settings).tolist()


def test_copies():
    kernels.configure(torch.device(DEVICE), "on")
    matrix, sources = torch.zeros(90, 70, device=DEVICE), [values(80, 30), values(3, 40), values(2, 5)]
    places = [matrix[:80, 40:], matrix[80:83, :40], matrix[85:87, :5]]
    copies.copy_all([copies.Copy(*copy) for copy in zip(sources, places, (2.0, 1, 0), strict=True)])
    assert kernels.checked
    torch.testing.assert_close(places, [2 * sources[0], sources[1], 0 * sources[2]])
    assert matrix.count_nonzero() == 80 * 30 + 3 * 40


@pytest.mark.parametrize("splits", [1, 3])
@pytest.mark.parametrize("rule", [AttentionParams(0.3), AttentionParams(0.3, 70), AttentionParams(0.3, None, 1.5)])
def test_paged_attention(rule, splits, monkeypatch):
    monkeypatch.setattr(kernel := triton_module("paged_attention"), "MOST_SPLITS", 4)
    monkeypatch.setattr(kernel, "WANTED_PROGRAMS", 8 * splits)
    pool = PagePool(64)

    def stored(start, length):
        return pool.store(start, [{0: (values(length, 2, 24), values(length, 2, 24))}])

    shared = stored(0, 100)
    rows = [[stored(0, 1)], [stored(0, 128)], [shared, BlockTable(pool, 100)], [shared, stored(100, 90)]]
    pool.flush()
    for row in rows:
        row[-1].lengthen(1)
    query, key, value = values(4, 6, 24), values(4, 2, 24), values(4, 5, 24)[:, 3:]
    tables = [torch.tensor(part, device=DEVICE) for part in (pool.addresses(), *flatten_block_tables(rows))]
    before = [store.clone() for store in pool.layers[0]]
    by_kernel = kernel.attend(query, key, value, rule, *tables, 64)
    stores, pool.layers[0] = pool.layers[0], before
    assert relative_error(by_kernel, PagedAttention([pool], rows, tables[1][::4])(0, query, key, value, rule)) < 1e-5
    assert all(map(torch.equal, stores, pool.layers[0]))


def test_fast_weights():
    factors = [(values(length, 72), values(length, 2100)) for length in (5, 67)]
    rows = [Updates(), Updates(values(72, 2100)), Updates(None, factors[0]), Updates(values(72, 2100), factors[1])]
    activations, table = values(4, 2100), torch.tensor(list(map(table_entry, rows)), device=DEVICE)
    expected = torch.cat([updates.times(row[None], 72) for updates, row in zip(rows, activations, strict=True)])
    assert relative_error(triton_module("fast_weights").additions(table, activations, 72), expected) < 1e-5


@pytest.mark.parametrize("fault", ["wrong", "broken"])
def test_a_kernel_that_fails_its_check_is_named_and_gives_way_to_its_twin(fault, monkeypatch, capfd):
    def faulty(logits, _):
        return (logits.logsumexp(-1) * 1.1, None) if fault == "wrong" else 1 / 0

    monkeypatch.setattr(triton_module("softmax"), "weighted_softmax", faulty)
    logits = values(40, 50)
    kernels.configure(torch.device(DEVICE), "auto")
    torch.testing.assert_close(elementwise.weighted_softmax(logits, None)[0], logits.logsumexp(-1))
    assert not kernels.enabled
    assert "gainchain-warning: The tuned path for weighted_softmax can't be used" in capfd.readouterr().out
    kernels.configure(torch.device(DEVICE), "on")
    with pytest.raises(KernelMismatchError, match=r"engine\.compile"):
        elementwise.weighted_softmax(logits, None)
