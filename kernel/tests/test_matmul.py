"""The faster ways to a linear layer's product give what the plain one does."""

from unittest.mock import Mock

import pytest
import torch
from gainchain_kernel.models.decoder_layer import RecomputePolicy
from gainchain_kernel.ops import matmul
from test_kernel import LORA, ROW, begun, gradients, learn, relative_error
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


@pytest.fixture
def onednn(monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(matmul, "USES_ONEDNN", True)
    monkeypatch.setattr(matmul, "LEAST_MULTIPLICATIONS", 0)
    monkeypatch.setattr(matmul, "by_onednn", spy := Mock(wraps=matmul.by_onednn))
    return spy


@pytest.mark.parametrize("rows", [(5,), (200,), (1, 9)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_onednn_gives_the_product_and_its_gradients_and_the_same_bits_again(onednn, rows, has_bias):
    torch.manual_seed(0)
    # Parts of larger tensors, as joined weights are.
    parts = [torch.randn(*rows, 50)[..., 10:], torch.randn(31, 40)[7:], torch.randn(30)[6:]][: 2 + has_bias]
    parts = [part.requires_grad_() for part in parts]

    def results(multiply):
        outputs = multiply(*parts)
        return [outputs, *torch.autograd.grad(outputs.sin().sum(), parts)]

    actual = results(matmul.matmul)
    assert onednn.call_count == 2
    torch.testing.assert_close(actual, results(nn.functional.linear), atol=1e-4, rtol=1e-4)
    assert all(map(torch.equal, actual, results(matmul.matmul)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="the engine would take the GPU")
def test_a_step_by_onednn_has_the_gradients_of_one_by_mkl(onednn, monkeypatch):
    tuned = begun(lora=LORA)
    learn(tuned, [ROW])
    assert onednn.called
    monkeypatch.setattr(matmul, "USES_ONEDNN", False)
    plain = begun(lora=LORA)
    learn(plain, [ROW])
    assert relative_error(gradients(tuned), gradients(plain)) < 1e-5


@pytest.mark.parametrize("kept", [RecomputePolicy.FULL, RecomputePolicy.SELECTIVE])
@pytest.mark.parametrize("uses_onednn", [False, True])
def test_recomputing_skips_the_down_projections_wide_product(kept, uses_onednn, request):
    if uses_onednn:
        request.getfixturevalue("onednn")
    engine, uses = begun(ttt=None, lora=LORA, tensors=[]), []
    mlp = engine.model.layers[2].mlp
    names = {mlp.up_proj.weight.data_ptr(): "up", mlp.down_proj.weight.data_ptr(): "down"}

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
            if operation.name() in ("aten::mm", "aten::addmm_", "mkldnn::_linear_pointwise"):
                uses.extend(names.get(part.data_ptr()) for part in args[:3] if part is not None)
            return operation(*args, **(kwargs or {}))

    with Products():
        learn(engine, [ROW], kept)
    assert (uses.count("up"), uses.count("down")) == (3, 2)
