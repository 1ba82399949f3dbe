"""What the engine contract can't show: agreement with PEFT, and how the kernel spends memory."""

import json
from pathlib import Path

import pytest
import torch
from gainchain_kernel import head
from gainchain_kernel.engine import Engine
from gainchain_kernel.fast_weights import FastState, FastWeights
from gainchain_kernel.server import kind_of
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM

VECTORS = Path(__file__).parents[2] / "tests" / "vectors"
EXPECTED = json.loads((VECTORS / "qwen3-ttt.expected.json").read_text())
TOKENS = EXPECTED["tokens"]
ROW = {"tokens": TOKENS, "nextTokenWeight": 1}
TTT = {"layers": [0, 2], "chunk": 16, "rate": 0.3, "projection": True, "target": "hidden_states", "updateCap": None}
MODULES = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
LORA = {"rank": 4, "alpha": 12, "layers": [0, 2], "modules": MODULES}


def relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


def begun(folder=VECTORS / "qwen3-ttt", ttt=TTT, lora=None, tensors="all", precision="auto", recompute="auto"):
    engine = Engine()
    engine.configure("cpu", precision, None, recompute)
    engine.load(str(folder), ttt)
    engine.begin_phase({"seed": 1, "lora": lora, "ttt": ttt, "tensors": tensors})
    return engine


def gradients(engine):
    return torch.cat([tensor.grad.flatten() for tensor in engine.optimiser.tensors.values()])


@pytest.mark.parametrize(("kind", "tied"), [("qwen3", False), ("qwen3", True), ("qwen2", False), ("llama", True)])
def test_lora_gradients_and_merged_weights_match_peft(tmp_path, kind, tied):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "vocab_size": 1024, "head_dim": 8}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(kind, **shape, **heads, tie_word_embeddings=tied, initializer_range=0.2)
    base = AutoModelForCausalLM.from_config(config)
    base.save_pretrained(tmp_path / "base")
    engine = begun(tmp_path / "base", ttt=None, lora=LORA, tensors=[])
    peer = get_peft_model(base, LoraConfig(r=4, lora_alpha=12, target_modules=MODULES, layers_to_transform=[0, 2]))
    theirs = {name: tensor for name, tensor in peer.named_parameters() if tensor.requires_grad}
    pairs = [(ours, theirs.pop(f"base_model.model.{n}.default.weight")) for n, ours in engine.optimiser.tensors.items()]
    assert not theirs
    for ours, other in pairs:
        other.data.copy_(ours.data.normal_(0, 0.1))

    ids = torch.tensor([TOKENS])
    loss = peer(ids, labels=ids).loss
    loss.backward()
    assert engine.forward_backward([{**ROW, "nextTokenWeight": 1 / (len(TOKENS) - 1)}])[0] == pytest.approx(loss.item())
    assert max(relative_error(ours.grad, other.grad) for ours, other in pairs) < 1e-4

    engine.export_weights(str(tmp_path), "float32")
    merged, exported = peer.merge_and_unload().state_dict(), load_file(tmp_path / "model.safetensors")
    assert exported.keys() == load_file(tmp_path / "base" / "model.safetensors").keys()
    for name, tensor in exported.items():
        torch.testing.assert_close(tensor, merged[name], atol=1e-6, rtol=0)


def test_recomputation_changes_no_gradient():
    kept, recomputed = begun(lora=LORA), begun(lora=LORA, recompute="all")
    for engine in (kept, recomputed):
        engine.forward_backward([ROW, {**ROW, "tokens": TOKENS[:40]}])
    assert relative_error(gradients(recomputed), gradients(kept)) < 1e-6


@pytest.mark.parametrize("setup", [{"lora": LORA, "tensors": []}, {"tensors": "all"}])
def test_bf16_trains_float32_tensors_and_stays_near_float32(setup):
    exact, rounded = begun(**setup), begun(**setup, precision="bfloat16", recompute="all")
    losses = [engine.forward_backward([ROW])[0] for engine in (exact, rounded)]
    assert {tensor.dtype for tensor in rounded.optimiser.tensors.values()} == {torch.float32}
    assert losses[1] == pytest.approx(losses[0], rel=5e-3)
    assert 1e-4 < relative_error(gradients(rounded), gradients(exact)) < 0.1
    decoding = {"samples": 2, "maxNewTokens": 20, "temperature": 1, "topP": 1, "stopTokens": [], "given": [TOKENS[29:]]}
    (sampled,) = rounded.sample([{"tokens": TOKENS[:29], "seed": 1}], decoding, True, True)
    assert sampled["given"][0] == pytest.approx(sum(EXPECTED["logprobs"][28:]), rel=5e-3)


def test_logits_are_computed_only_at_targets_and_in_blocks():
    engine, sizes = begun(), []
    engine.model.network.lm_head.register_forward_hook(lambda _module, _inputs, logits: sizes.append(len(logits)))
    engine.forward_backward([{"tokens": TOKENS, "targets": {"positions": [7, 7, 9], "tokens": [1, 2, 3]}}])
    assert sizes == [2]
    engine.forward_backward([{**ROW, "tokens": TOKENS * 4}])
    assert (max(sizes), sum(sizes)) == (head.CPU_BLOCK, 2 + 4 * len(TOKENS) - 1)


def test_a_prompt_is_read_once_for_all_its_samples_and_labels():
    engine, sizes = begun(), []
    engine.model.network.model.embed_tokens.register_forward_hook(lambda _m, _i, out: sizes.append(len(out)))
    decoding = {"samples": 8, "maxNewTokens": 3, "temperature": 1, "topP": 1, "stopTokens": [], "given": [[5], [6, 7]]}
    engine.sample([{"tokens": TOKENS, "seed": 1}], decoding, True, True)
    assert sizes == [len(TOKENS), 1, 8, 8]


def test_memory_is_given_up_in_steps_until_there_is_nothing_left():
    engine = begun()

    def run_out(_module, _inputs):
        torch.empty(2**60, dtype=torch.uint8)

    engine.model.layers[1].self_attn.q_proj.register_forward_pre_hook(run_out)
    changes = []
    while None not in changes:
        with pytest.raises(RuntimeError) as failure:
            engine.forward_backward([{**ROW, "tokens": TOKENS[:100]}] * 4)
        assert kind_of(failure.value) == "out-of-memory"
        changes.append(engine.reduce_memory())
    assert changes == ["micro-batches of 200 tokens", "micro-batches of 100 tokens", "every layer recomputed", None]


def test_the_cap_bounds_each_chunks_update():
    torch.manual_seed(0)
    activations, targets = torch.randn(17, 20), torch.randn(17, 6)
    kernel, projection = torch.randn(6, 1, 5), torch.randn(6, 6)
    free, capped = (
        FastWeights({**TTT, "updateCap": cap}, kernel, projection).read(FastState(), activations, targets)[1].updates
        for cap in (None, 0.5)
    )
    torch.testing.assert_close(capped.matrix, 0.5 * free.matrix / free.matrix.norm())
