"""Models that aren't Llama-shaped, against stock transformers and PEFT."""

import gc
import json
import shutil
from functools import cache

import pytest
import torch
from agreement import (
    CHECKS,
    CLOSE,
    DOCUMENTS,
    GREEDY,
    ROWS,
    TTT,
    assert_rows_are_apart,
    check_adapters,
    check_decoding,
    check_scores,
    check_two_phases,
    hand_on,
    learn,
    loaded,
    scores,
    stored,
)
from gainchain_kernel.checkpoint import loading
from gainchain_kernel.checkpoint.describe import describe
from gainchain_kernel.models import supports_packing
from gainchain_kernel.models.decoder_layer import RecomputePolicy
from gainchain_kernel.protocol.messages import BadCheckpointError
from safetensors.torch import save_file
from test_kernel import VECTORS
from tiny_models import tiny_network
from torch.testing import assert_close

PASSES = {
    **dict.fromkeys(["gpt2", "gemma2", "gemma3", "mistral", "phi", "phi3", "mixtral", "gpt_oss", "granite"], "packed"),
    **dict.fromkeys(["bloom", "falcon", "mamba", "lfm2"], "rows"),
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    # As the kernel does. Each load would otherwise scan all of torch's objects.
    gc.freeze()

    @cache
    def saved(kind):
        folder = tmp_path_factory.mktemp(kind)
        tiny_network(kind).save_pretrained(folder)
        return folder

    yield saved
    gc.unfreeze()


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("kind", PASSES)
def test_agrees_with_transformers_and_peft(tiny, tmp_path, kind, check):
    check(tiny(kind), tmp_path)


@pytest.mark.parametrize("kind", PASSES)
def test_rows_do_not_see_each_other(tiny, kind):
    engine = loaded(tiny(kind))
    assert describe(tiny(kind))["pass"] == PASSES[kind]
    assert engine.model.supports_packing == (PASSES[kind] == "packed")
    assert_rows_are_apart(engine)


@pytest.mark.parametrize(
    ("kind", "adaptable", "output", "gated"),
    [
        ("gpt2", "attn.c_attn attn.c_proj mlp.c_fc mlp.c_proj", "mlp.c_proj", False),
        ("phi3", "mlp.down_proj mlp.gate_up_proj self_attn.o_proj self_attn.qkv_proj", "mlp.down_proj", True),
        ("mixtral", "self_attn.k_proj self_attn.o_proj self_attn.q_proj self_attn.v_proj", "self_attn.o_proj", False),
        ("mamba", "mixer.in_proj", "mixer.out_proj", False),
    ],
)
def test_finds_the_projections(tiny, kind, adaptable, output, gated):
    shape = describe(tiny(kind))
    layer = shape["layerShapes"][1]
    assert (sorted(layer["adaptable"]), layer["output"]["path"], layer["gated"]) == (adaptable.split(), output, gated)
    assert shape["values"] == sum(tensor.numel() for tensor in stored(tiny(kind)).values())


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"model_type": "roberta"}, "it is an encoder$"),
        ({"model_type": "bart"}, "it is an encoder-decoder"),
        ({"model_type": "vit"}, "no AutoModelForCausalLM"),
        ({"model_type": "gemma3_text", "use_bidirectional_attention": True}, "see those after it"),
        ({"model_type": "novel", "auto_map": {"AutoConfig": "own.Config"}}, "own code is never run"),
        ({"model_type": "gpt2", "n_embd": 30, "n_head": 4}, "can't build it.*divisible"),
    ],
)
def test_refuses_what_is_no_causal_model(tmp_path, config, reason):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(BadCheckpointError, match=reason):
        describe(tmp_path)


def test_gpt2_as_published_keeps_its_bare_names_and_its_masks(tiny, tmp_path):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "bare")
    tensors = {name.removeprefix("transformer."): tensor for name, tensor in stored(folder).items()}
    save_file({**tensors, "h.0.attn.bias": torch.ones(1, 1, 4, 4, dtype=torch.bool)}, folder / "model.safetensors")
    check_adapters(folder, tmp_path)
    check_two_phases(folder, tmp_path)
    assert stored(tmp_path / "phase-1")["h.0.attn.bias"].dtype == torch.bool


def test_experts_that_span_shards_are_handed_on_in_them(tmp_path):
    tiny_network("qwen2_moe").save_pretrained(tmp_path / "base", max_shard_size="10KB")
    homes = json.loads((tmp_path / "base" / "model.safetensors.index.json").read_text())["weight_map"]
    assert len({file for name, file in homes.items() if "layers.0.mlp.experts" in name}) > 1
    check_two_phases(tmp_path / "base", tmp_path)


def test_training_all_weights_leaves_a_vision_tower_alone(tiny, tmp_path):
    engine = loaded(tiny("gemma3"))
    engine.begin_phase({"seed": 1, "lora": None, "ttt": None, "tensors": "all"}, False)
    learn(engine)
    engine.optim_step({"default": 0.01}, 0.1, None)
    before, after = stored(tiny("gemma3")), stored(hand_on(engine, tmp_path / "child"))
    assert all(torch.equal(before[name], after[name]) != ("language_model" in name) for name in before)


def test_a_rotation_that_follows_the_length_follows_each_row(tmp_path):
    factors = {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "original_max_position_embeddings": 8}
    rope = {"rope_type": "longrope", "rope_theta": 100.0, **factors}
    tiny_network("phi3", rope_parameters=rope, original_max_position_embeddings=8).save_pretrained(tmp_path)
    check_scores(tmp_path, None)
    check_decoding(tmp_path, None)


@pytest.mark.parametrize("kind", ["gpt2", "gemma2", "mixtral", "lfm2", "mamba"])
def test_trains_in_bfloat16(tiny, kind):
    losses = []
    for precision in ("float32", "bfloat16"):
        engine = loaded(tiny(kind), precision=precision)
        engine.begin_phase({"seed": 1, "lora": None, "ttt": None, "tensors": "all"}, False)
        losses.append([sum(learn(engine, RecomputePolicy.FULL)), engine.optim_step({"default": 0}, 0, None)[0]])
        assert len(engine.sample([{"tokens": DOCUMENTS[0], "seed": 0}], GREEDY, 1024, True, True)[0]["samples"][0]) == 6
    assert losses[1] == pytest.approx(losses[0], rel=0.1)


@pytest.mark.parametrize("target", ["hidden_states", "input_embed"])
@pytest.mark.parametrize("packs", [True, False])
def test_fast_weights_are_those_of_the_tuned_layer(tmp_path, monkeypatch, packs, target):
    """Without its window, Mistral is Llama under another name."""
    monkeypatch.setattr(loading, "is_tuned", lambda config: config.model_type == "llama")
    if not packs:
        monkeypatch.setattr(supports_packing, "PACKED_TYPES", "")
    llama, mistral = VECTORS / "llama-ttt", shutil.copytree(VECTORS / "llama-ttt", tmp_path / "mistral")
    config = json.loads((llama / "config.json").read_text())
    (mistral / "config.json").write_text(json.dumps({**config, "model_type": "mistral", "sliding_window": None}))
    ttt = {**TTT, "layers": config["ttt_layers"], "projection": config["ttt_proj"], "target": target}
    rows = [{**ROWS[0], "earlier": DOCUMENTS[2:]}, *ROWS[1:]]
    prompts = [{"tokens": DOCUMENTS[2], "seed": 1, "earlier": [DOCUMENTS[0]]}, {"tokens": DOCUMENTS[3], "seed": 2}]
    # Branches end at different steps.
    decoding = {**GREEDY, "samples": 4, "temperature": 1, "stopTokens": list(range(0, 1024, 5))}
    outcomes = []
    for folder in (llama, mistral):
        engine = loaded(folder, ttt)
        engine.begin_phase({"seed": 1, "lora": None, "ttt": ttt, "tensors": "all"}, False)
        engine.forward_backward(rows, 1024, [RecomputePolicy.FULL] * len(engine.model.layers))
        gradients = torch.cat([tensor.grad.flatten() for tensor in engine.optimiser.tensors.values()])
        engine.read_fast_weights(ROWS, 1024)
        engine.keep_fast_weights(0.1, False)
        sampled = engine.sample(prompts, decoding, 1024, True, True)
        outcomes.append(
            [gradients, scores(engine, rows), [{**result, "given": list(result["given"])} for result in sampled]]
        )
    assert engine.model.supports_packing == packs
    assert_close(*outcomes, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["gpt2", "gemma2"])
def test_a_new_cartridge_stands_for_the_text_that_it_began_as(tiny, kind):
    engine, (opening, row) = loaded(tiny(kind)), DOCUMENTS[2:]
    expected = scores(engine, [{"tokens": opening + row}])[len(opening) :]
    engine.begin_phase({"seed": 1, "lora": None, "ttt": None, "tensors": [], "prefix": len(opening)}, False, opening)
    assert_close(scores(engine, [{"tokens": row}]), expected, **CLOSE)
    learn(engine, RecomputePolicy.FULL)
    assert all(tensor.grad.any() for tensor in engine.optimiser.tensors.values())
