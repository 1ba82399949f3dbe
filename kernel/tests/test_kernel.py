"""What the engine contract can't show: agreement with PEFT, and how the kernel spends memory."""

import json
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from agreement import DEVICE, paired_with_peft, saved_storages
from gainchain_kernel.distributed.group import Group
from gainchain_kernel.engine import Engine
from gainchain_kernel.layers.fast_state import FastState
from gainchain_kernel.layers.fast_weights import FastWeights
from gainchain_kernel.models import decoder_layer
from gainchain_kernel.models.decoder_layer import RecomputePolicy
from gainchain_kernel.ops.attention_backends import attend_batch
from gainchain_kernel.rpc.server import attempt
from gainchain_kernel.train.loss import block_size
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
    return ((actual.cpu() - expected.cpu()).norm() / expected.norm()).item()


def begun(folder=VECTORS / "qwen3-ttt", ttt=TTT, lora=None, tensors="all", precision="float32", compilation="off"):
    engine = Engine(Group())
    engine.configure(DEVICE, precision, compilation)
    engine.load(str(folder), ttt, False)
    engine.begin_phase({"seed": 1, "lora": lora, "ttt": ttt, "tensors": tensors}, False)
    return engine


def learn(engine, rows, kept=RecomputePolicy.NONE):
    return engine.forward_backward(rows, 1024, [kept] * len(engine.model.layers))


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
    pairs = paired_with_peft(engine, peer)

    ids = torch.tensor([TOKENS])
    loss = peer(ids, labels=ids).loss
    loss.backward()
    assert learn(engine, [{**ROW, "nextTokenWeight": 1 / (len(TOKENS) - 1)}])[0] == pytest.approx(loss.item())
    assert max(relative_error(trained.grad, other.grad) for trained, other in pairs) < 1e-4

    engine.export_weights(str(tmp_path), "float32")
    merged, exported = peer.merge_and_unload().state_dict(), load_file(tmp_path / "model.safetensors")
    assert exported.keys() == load_file(tmp_path / "base" / "model.safetensors").keys()
    for name, tensor in exported.items():
        torch.testing.assert_close(tensor, merged[name], atol=1e-6, rtol=0)


@pytest.mark.parametrize(("kept", "attentions"), [(RecomputePolicy.SELECTIVE, 1), (RecomputePolicy.FULL, 2)])
def test_recomputation_changes_no_gradient(kept, attentions, monkeypatch):
    whole, recomputed, rows = begun(lora=LORA), begun(lora=LORA), [ROW, {**ROW, "tokens": TOKENS[:40]}]
    learn(whole, rows)
    monkeypatch.setattr(decoder_layer, "packed_attention", attention := Mock(wraps=decoder_layer.packed_attention))
    learn(recomputed, rows, kept)
    assert relative_error(gradients(recomputed), gradients(whole)) < 1e-5
    assert attention.call_count == attentions * len(whole.model.layers)


@pytest.mark.parametrize("lengths", [[700], [512, 512], [512, 9], [700, 1024, 3]])
def test_padding_rows_to_one_length_changes_no_attention(lengths):
    parts = [torch.randn(sum(lengths), heads, 8, device=DEVICE) for heads in (4, 2, 2)]
    rows = zip(*(part.transpose(0, 1).split(lengths, 1) for part in parts), strict=True)
    attend = torch.nn.functional.scaled_dot_product_attention
    plain = torch.cat([attend(*row, is_causal=True, scale=0.3, enable_gqa=True) for row in rows], 1)
    torch.testing.assert_close(attend_batch(*parts, 0.3, lengths), plain.transpose(0, 1), atol=1e-4, rtol=0)


def test_no_layer_below_the_lowest_trained_one_has_a_backward_pass():
    engine, needs = begun(ttt=None, lora={**LORA, "layers": [2]}, tensors=[]), []
    for block in engine.model.stack.blocks:
        block.register_forward_hook(lambda _module, _inputs, output: needs.append(output[1].requires_grad))
    learn(engine, [ROW])
    assert needs == [False, False, True, True]


@pytest.mark.parametrize("setup", [{"lora": LORA, "tensors": []}, {"tensors": "all"}])
def test_bf16_trains_float32_tensors_and_stays_near_float32(setup):
    exact, rounded = begun(**setup), begun(**setup, precision="bfloat16")
    losses = [learn(engine, [ROW], RecomputePolicy.SELECTIVE)[0] for engine in (exact, rounded)]
    assert {tensor.dtype for tensor in rounded.optimiser.tensors.values()} == {torch.float32}
    assert losses[1] == pytest.approx(losses[0], rel=5e-3)
    assert 1e-4 < relative_error(gradients(rounded), gradients(exact)) < 0.1
    decoding = {"samples": 2, "maxNewTokens": 20, "temperature": 1, "topP": 1, "stopTokens": [], "given": [TOKENS[29:]]}
    (sampled,) = rounded.sample([{"tokens": TOKENS[:29], "seed": 1}], decoding, 1024, True, True)
    assert sampled["given"][0] == pytest.approx(sum(EXPECTED["logprobs"][28:]), rel=5e-3)


def test_logits_are_computed_only_at_targets_and_in_blocks():
    engine, sizes = begun(), []
    engine.model.network.lm_head.register_forward_hook(lambda _module, _inputs, logits: sizes.append(len(logits)))
    learn(engine, [{"tokens": TOKENS, "targets": {"positions": [7, 7, 9], "tokens": [1, 2, 3]}}])
    assert sizes == [2]
    learn(engine, [{**ROW, "tokens": TOKENS * 4}])
    assert sum(sizes) == 2 + 4 * len(TOKENS) - 1
    assert max(sizes) <= block_size(engine.model)


def test_a_prompt_is_read_once_for_all_its_samples_and_labels():
    engine, sizes = begun(), []
    engine.model.network.model.embed_tokens.register_forward_hook(lambda _m, _i, out: sizes.append(len(out)))
    decoding = {"samples": 8, "maxNewTokens": 3, "temperature": 1, "topP": 1, "stopTokens": [], "given": [[5], [6, 7]]}
    engine.sample([{"tokens": TOKENS, "seed": 1}], decoding, 1024, True, True)
    assert sizes == [len(TOKENS), 1, 8, 8]


def test_memory_is_given_up_in_steps_until_there_is_nothing_left():
    engine = begun()

    def run_out(_module, _inputs):
        torch.empty(2**60, dtype=torch.uint8)

    engine.model.stack.blocks[1].register_forward_pre_hook(run_out)
    changes = []
    while None not in changes:
        # As the server does. In torch 2.11, a traceback that is kept leaves a checkpoint's hooks in force.
        call = {"rows": [{**ROW, "tokens": TOKENS[:100]}] * 4, "budget": 1024, "kept": [RecomputePolicy.NONE] * 4}
        assert attempt(engine, "forward_backward", call)["kind"] == "out-of-memory"
        changes.append(engine.reduce_memory())
    assert changes == [
        *(f"micro-batches of {tokens} tokens" for tokens in (200, 100)),
        "all but attention recomputed",
        "every layer recomputed",
        None,
    ]


def test_the_cap_bounds_each_chunks_update():
    torch.manual_seed(0)
    activations, targets = torch.randn(17, 20), torch.randn(17, 6)
    kernel, projection = torch.randn(6, 1, 5), torch.randn(6, 6)
    free, capped = (
        FastWeights({**TTT, "updateCap": cap}, kernel, projection).read(FastState(), activations, targets)[1].updates
        for cap in (None, 0.5)
    )
    torch.testing.assert_close(capped.matrix, 0.5 * free.matrix / free.matrix.norm())


def by_the_definition(config, kernel, projection, activations, targets):
    fast, outputs = torch.zeros(targets.shape[1], activations.shape[1], dtype=torch.double), []
    for z, u in zip(activations.split(config["chunk"]), targets.split(config["chunk"]), strict=True):
        outputs.append(z @ fast.T)
        v = torch.nn.functional.conv1d(u.T, kernel, padding=2, groups=len(kernel)).T
        update = config["rate"] * projection.T @ v.T @ z
        fast = fast + update * (min(1, config["updateCap"] / update.norm()) if config["updateCap"] else 1)
    return torch.cat(outputs)


@pytest.mark.parametrize("cap", [None, 20])
@pytest.mark.parametrize("chunk", [1, 3, 7, 16, 40, 99])
def test_the_scan_follows_the_definition_however_a_document_is_cut(chunk, cap):
    torch.manual_seed(0)
    config = {**TTT, "chunk": chunk, "updateCap": cap}
    tensors = [torch.randn(shape, requires_grad=True) for shape in [(24, 1, 5), (24, 24), (97, 48), (97, 24)]]
    expected = by_the_definition(config, *(tensor.double() for tensor in tensors))
    fast, (activations, targets) = FastWeights(config, *tensors[:2]), tensors[2:]
    for sizes in ([97], [30, 1, 1, 20, 45]):
        state, outputs = FastState(), []
        for piece in zip(activations.split(sizes), targets.split(sizes), strict=True):
            output, state = fast.read(state, *piece)
            outputs.append(output)
        torch.testing.assert_close(
            torch.cat(outputs).double(), expected, rtol=1e-4, atol=1e-5 * expected.abs().max().item()
        )
        if chunk < 97:
            actual, reference = (
                torch.autograd.grad(side.square().sum(), tensors, retain_graph=True)
                for side in (torch.cat(outputs), expected)
            )
            assert max(map(relative_error, actual, reference)) < 1e-4


def test_the_scans_memory_doesnt_grow_with_the_number_of_chunks():
    tensors = [torch.randn(shape, requires_grad=True) for shape in [(64, 1, 5), (64, 64), (1024, 192), (1024, 64)]]

    def saved_bytes(chunk):
        with saved_storages() as storages:
            FastWeights({**TTT, "chunk": chunk, "updateCap": 1}, *tensors[:2]).read(FastState(), *tensors[2:])
        return sum(storage.nbytes() for storage in storages)

    assert saved_bytes(4) < 2 * saved_bytes(256)
