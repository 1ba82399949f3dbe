"""What a step on a GPU launches and keeps, counted on fake tensors at Qwen3-8B's shapes."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from agreement import saved_storages
from gainchain_kernel.distributed.hardware import Hardware
from gainchain_kernel.layers import attention
from gainchain_kernel.layers.packing import pack_documents
from gainchain_kernel.models import model
from gainchain_kernel.models.attach import attach
from gainchain_kernel.models.decoder_layer import RecomputePolicy
from gainchain_kernel.ops import matmul
from gainchain_kernel.ops.dispatch import kernels
from gainchain_kernel.ops.kv_pages import PagePool
from gainchain_kernel.ops.paged_attention import PagedKernel
from test_kernel import MODULES
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModelForCausalLM

triton = pytest.importorskip("triton")

WIDTHS = {"hidden_size": 4096, "intermediate_size": 12288, "num_attention_heads": 32, "num_key_value_heads": 8}
UNEQUAL = [150, 700, 1300, 1900, 2300, 2800, 3234, 4000]


class Launches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        name = operation.name()
        if "mm" in name:
            left, right = args[-2:]
            is_of_a_rank = min(right.shape) <= 128 or (len(left) <= 128 and left.stride(0) == 1)
            self.counts["narrow" if is_of_a_rank else "wide"] += 1
        elif "attention" in name:
            self.counts["attention"] += 1
        elif not (operation.is_view or any(word in name for word in ("empty", "prim::", "is_set_to", "_unsafe_view"))):
            self.counts["other"] += 1
        return operation(*args, **(kwargs or {}))


@pytest.fixture
def per_layer(monkeypatch):
    """Gives what `work` does in a model of four layers, less what it does in one of three."""
    launches = Launches()
    monkeypatch.setattr(
        triton.KernelInterface, "__getitem__", lambda *_: lambda *_, **__: launches.counts.update(["triton"])
    )
    monkeypatch.setattr(kernels, "enabled", True)
    monkeypatch.setattr(kernels, "passes", lambda *_: True)
    monkeypatch.setattr(attention, "suits_flash", lambda *_: True)
    monkeypatch.setattr(model, "copy_all", lambda _: None)
    monkeypatch.setattr(matmul, "USES_ONEDNN", False)

    def counted(layers, work, fp8):
        config = AutoConfig.for_model("qwen3", num_hidden_layers=layers, head_dim=128, **WIDTHS)
        network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        hardware = Hardware(torch.device("cpu"), "bfloat16", True, fp8)
        built = model.Model(network, SimpleNamespace(file_of={}, folder=Path("absent")), None, hardware)
        lora = {"rank": 32, "alpha": 64, "layers": list(range(layers)), "modules": MODULES}
        attach(built, {"seed": 1, "lora": lora, "ttt": None, "tensors": []})
        built.prepare()
        built.refresh()
        launches.counts = Counter()
        with launches:
            launches.counts["bytes kept"] = work(built) or 0
        return launches.counts

    def difference(work, fp8=False):
        with FakeTensorMode(allow_non_fake_inputs=True):
            return counted(4, work, fp8) - counted(3, work, fp8)

    return difference


def training_step(lengths, kept=RecomputePolicy.NONE):
    def work(built):
        pack = pack_documents([[0] * length for length in lengths], built.hardware.device)
        with saved_storages() as storages:
            hidden = built.hidden_states(pack, None, lambda _: None, [kept] * len(built.layers))
        hidden.backward(torch.empty_like(hidden))
        return sum(storage.nbytes() for storage in storages) // sum(lengths)

    return work


@pytest.mark.parametrize("lengths", [UNEQUAL, [256] * 64])
def test_a_layer_of_a_lora_step_has_eight_wide_matmuls_and_one_attention_call_each_way(per_layer, lengths):
    counts = per_layer(training_step(lengths))
    assert (counts["wide"], counts["attention"], counts["triton"]) == (8, 2, 10)
    assert counts["narrow"] == 19
    assert counts["other"] <= 23
    assert 94 * 1024 <= counts["bytes kept"] < 95 * 1024


@pytest.mark.parametrize(("kept", "attention_calls"), [(RecomputePolicy.SELECTIVE, 2), (RecomputePolicy.FULL, 3)])
def test_a_recomputed_layer_repeats_every_wide_matmul_but_its_last(per_layer, kept, attention_calls):
    counts = per_layer(training_step(UNEQUAL, kept))
    assert (counts["wide"], counts["attention"]) == (11, attention_calls)


def test_fp8_keeps_no_more_and_adds_no_wide_matmul(per_layer):
    plain, in_fp8 = (per_layer(training_step(UNEQUAL), fp8) for fp8 in (False, True))
    assert (in_fp8["wide"], in_fp8["bytes kept"]) == (plain["wide"], plain["bytes kept"])


@pytest.mark.parametrize("rows", [1, 16, 64])
def test_a_layer_of_a_decoding_step_with_adapters_has_at_most_fourteen_launches(per_layer, rows):
    @torch.no_grad()
    def work(built):
        pack, table = pack_documents([[0]] * rows, built.hardware.device), torch.zeros(64, dtype=torch.long)
        pack.paged = PagedKernel(PagePool(64), [], table, table, table)
        built.hidden_states(pack, None, lambda _: None)

    counts = per_layer(work)
    assert (counts["wide"], counts["narrow"]) == (4, 4)
    assert counts.total() <= 14


@pytest.mark.parametrize(("capability", "shared_bytes"), [(80, 163 * 1024), (90, 227 * 1024)])
def test_every_kernel_compiles_for(capability, shared_bytes):
    tests = Path(__file__).parent
    environment = {**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": str(tests.parent)}
    command = [sys.executable, tests / "compile_kernels.py", str(capability)]
    compiled = json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
    sources = (tests.parent / "gainchain_kernel" / "ops" / "triton").glob("*.py")
    kernel_count = sum(source.read_text().count("_kernel(") for source in sources)
    # GPUs before 8.9 have no FP8.
    assert len({name for name, _ in compiled}) == kernel_count - (capability < 89)
    assert max(shared for _, shared in compiled) <= shared_bytes
