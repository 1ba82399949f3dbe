"""A whole checkpoint keeps, on average, an update that is far below its type's rounding step."""

import pytest
import torch
from gainchain_kernel.ops.rounding import round_unbiased


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [1, -0.02, 1e-6])
def test_a_small_update_survives(dtype: torch.dtype, size: float) -> None:
    base = (size * (1 + torch.rand(400, 500, generator=torch.Generator().manual_seed(0)))).to(dtype)
    step = (torch.nextafter(base, base * 4).float() - base.float()).abs()
    for update in (step / 20, -step / 20):
        change = round_unbiased(base.float() + update, dtype).float() - base.float()
        assert float(change.sum() / update.sum()) == pytest.approx(1, abs=0.05)
        assert bool((change.abs() <= step).all())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_value_that_the_type_holds_stays(dtype: torch.dtype) -> None:
    bits = torch.arange(-(2**15), 2**15).to(torch.int16)
    bits = bits[bits.view(dtype).isfinite()]
    assert torch.equal(round_unbiased(bits.view(dtype).float(), dtype).view(torch.int16), bits)
