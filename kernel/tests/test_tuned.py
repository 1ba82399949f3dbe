"""The whole tuned path against the plain one: fused projections, Triton kernels, one attention call and graphs."""

from unittest.mock import Mock

import pytest
import torch
from agreement import CLOSE, DOCUMENTS, GREEDY, loaded, scores
from gainchain_kernel.distributed.group import Group
from gainchain_kernel.engine import Engine
from gainchain_kernel.layers import attention, projections
from gainchain_kernel.models.decoder_layer import RecomputePolicy
from gainchain_kernel.ops.attention_backends import attend_ragged_by_row
from gainchain_kernel.ops.dispatch import kernels
from gainchain_kernel.train import loss
from safetensors.torch import load_file
from test_decoding import DECODING, ON, STOPS, adapted, check_against_whole_rows, prompts_after, text
from test_kernel import DEVICE, LORA, ROW, TOKENS, TTT, VECTORS, begun, gradients, learn, relative_error
from test_serving import decoded, request_of
from tiny_models import tiny_network

STEP = ({"default": 0.01}, 0, None)
SHORT = [{"tokens": TOKENS[:length], "nextTokenWeight": 1 / length} for length in (19, 4)]


@pytest.fixture
def twins(monkeypatch):
    """The same layout and graphs, but on a CPU no kernel, since the interpreter is slow."""
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)


@pytest.fixture
def ragged(monkeypatch):
    """Flash attention's ragged call, by its definition, in any precision and on any device."""

    def by_definition(query, key, value, rule, ragged):
        assert ragged.query_starts.diff().max() <= ragged.longest_query
        assert ragged.key_starts.diff().max() <= ragged.longest_key
        return attend_ragged_by_row(query, key, value, rule, ragged)

    if DEVICE == "cuda":
        pytest.skip("a graph can't hold the stand-in; the GPU check has the real call")
    for module in (attention, loss):
        monkeypatch.setattr(module, "suits_flash", lambda *_: True)
    monkeypatch.setattr(attention, "attend_ragged", spy := Mock(wraps=by_definition))
    return spy


@pytest.mark.parametrize("kind", ["llama", "qwen2", "gemma3_text", "phi3"])
def test_the_kernels_give_the_plain_layers_gradients_and_tokens(kind, tmp_path):
    pytest.importorskip("triton")
    tiny_network(kind).save_pretrained(tmp_path)
    outcomes = []
    for compilation in ("off", "on"):
        lora = {**LORA, "modules": [*LORA["modules"], "qkv_proj", "gate_up_proj"]}
        engine = adapted(folder=tmp_path, ttt=None, lora=lora, compilation=compilation)
        losses = learn(engine, SHORT)
        (sampled,) = engine.sample([{"tokens": DOCUMENTS[2], "seed": 0}], {**GREEDY, "maxNewTokens": 4}, 1024, *ON)
        outcomes.append([list(losses), gradients(engine), sampled["samples"], list(sampled["given"])])
    assert {"add_rms_norm", "gated_backward", "rotate_backward", "paged_attention"} < {
        name for name, _ in kernels.checked
    }
    torch.testing.assert_close(*outcomes, **CLOSE)


@pytest.mark.parametrize("kept", RecomputePolicy)
@pytest.mark.parametrize("tensors", [[], "all"])
def test_fused_projections_train_score_and_export_as_separate_ones(tensors, kept, tmp_path, twins):
    outcomes = []
    for compilation in ("off", "on"):
        engine = adapted(tensors=tensors, compilation=compilation)
        learn(engine, [ROW], kept)
        gradient = gradients(engine)
        engine.optim_step({"default": 1e-4}, 0, None)
        (tmp_path / compilation).mkdir()
        engine.export_weights(str(tmp_path / compilation), "float32")
        # Few tokens take another matmul than many.
        rows = [{"tokens": TOKENS * 3}], [{"tokens": TOKENS[:9]}]
        asked = [engine.score(some, 1024, True, adapters)[0].tolist() for some in rows for adapters in (True, False)]
        outcomes.append((gradient / gradient.norm(), asked, load_file(tmp_path / compilation / "model.safetensors")))
    assert len(engine.model.fused) == 4 * len(engine.model.layers)
    assert 9 < projections.FEW_TOKENS < 3 * len(TOKENS)
    assert outcomes[1][2].keys() == load_file(VECTORS / "qwen3-ttt" / "model.safetensors").keys()
    torch.testing.assert_close(*outcomes, **CLOSE)


def test_fused_projections_follow_the_teacher_and_each_learner(twins):
    outcomes = []
    for compilation in ("off", "on"):
        engine, asked = begun(ttt=None, compilation=compilation), []
        engine.begin_phase({"seed": 1, "lora": LORA, "ttt": None, "tensors": [], "teacherRate": 0.3}, False)
        for name, row in [("a", SHORT[0]), ("b", SHORT[1]), ("a", SHORT[1]), (None, None)]:
            engine.use_slot(name)
            if row:
                learn(engine, [row])
                engine.optim_step(*STEP)
            asked += [
                engine.score([ROW], 1024, True, adapters)[0].tolist() for adapters in (True, "teacher", False, True)
            ]
        outcomes.append(asked)
    assert len(set(map(tuple, outcomes[0]))) == 7
    torch.testing.assert_close(*outcomes, atol=2e-3, rtol=0)


@pytest.mark.parametrize("ttt", [None, TTT, {**TTT, "chunk": 100}])
def test_steps_that_run_ahead_give_the_samples_of_whole_rows(ttt, twins):
    engine = adapted(ttt=ttt, compilation="on")
    decoding = {**DECODING, "samples": 2, "maxNewTokens": 70, "stopTokens": STOPS[::6]}
    for shared, budget in ((0, 1024), (300, 20)):
        prompts = prompts_after(text("shared", shared), (1, 70, 23))
        results = engine.sample(prompts, decoding, budget, *ON)
        check_against_whole_rows(engine, prompts, decoding, results)
    assert engine.model.graphs.count() > 1


def test_the_fast_weights_kernel_gives_the_samples_of_whole_rows():
    pytest.importorskip("triton")
    engine, prompts = adapted(ttt={**TTT, "layers": [2]}, compilation="on"), prompts_after([], (15, 40))
    decoding = {**DECODING, "samples": 1, "maxNewTokens": 4}
    results = engine.sample(prompts, decoding, 1024, *ON)
    assert "fast_weights" in {name for name, _ in kernels.checked}
    kernels.enabled = False
    check_against_whole_rows(engine, prompts, decoding, results)


def test_served_steps_run_ahead_only_while_every_sample_is_plain(twins):
    requests = [
        request_of(1, 30, maxNewTokens=30),
        request_of(2, 7, stopTokens=[2, *STOPS]),
        request_of(3, 5, maxNewTokens=4, frequencyPenalty=2, logprobs=1),
        request_of(4, 9, maxNewTokens=1),
    ]
    plain, tuned = (decoded(adapted(compilation=compilation), requests) for compilation in ("off", "on"))
    assert tuned == plain


def test_graphs_outlive_a_step_and_serve_every_learner(twins):
    engine, prompts = adapted(ttt=None, compilation="on"), prompts_after([], (5, 9))
    counts = []
    for name in ("a", "a", "b"):
        engine.use_slot(name)
        learn(engine, SHORT)
        engine.optim_step(*STEP)
        check_against_whole_rows(engine, prompts, DECODING, engine.sample(prompts, DECODING, 1024, *ON))
        counts.append(sum(kind == "decoding" for kind, _, _ in engine.model.graphs.entries))
    assert counts == [1, 1, 1]


def test_a_small_step_padded_for_a_graph_has_the_same_losses_and_gradients(twins, ragged):
    repeated = {"positions": [7, 7, 7, 9], "tokens": [1, 2, 1, 3], "weights": [0.5, 1, 2, -1]}
    batches = [SHORT, [{"tokens": TOKENS[:30], "targets": repeated}, SHORT[1]], [ROW, ROW]]
    outcomes = []
    for compilation in ("off", "on"):
        engine = adapted(ttt=None, compilation=compilation)
        losses = [list(learn(engine, rows)) for rows in batches]
        outcomes.append((losses, gradients(engine) / gradients(engine).norm()))
    assert [entry.uses for entry in engine.model.graphs.entries.values()] == [2, 1]
    torch.testing.assert_close(*outcomes, **CLOSE)


@pytest.mark.parametrize("kind", ["mistral", "qwen3"])
def test_one_attention_call_serves_rows_with_a_past_a_cartridge_and_branches(kind, tmp_path, ragged):
    tiny_network(kind, max_position_embeddings=1024).save_pretrained(tmp_path)
    engine, prompts = loaded(tmp_path), prompts_after(text("shared", 300), (3, 70))
    engine.begin_phase({"seed": 1, "lora": None, "ttt": None, "tensors": [], "prefix": 5}, False, text("start", 5))
    decoding = {**DECODING, "given": [[6, 7], [8, 9, 10]]}
    results = engine.sample(prompts, decoding, 1024, *ON)
    ragged.reset_mock()
    together = scores(engine)
    assert ragged.call_count == len(engine.model.layers)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention, "suits_flash", lambda *_: False)
        check_against_whole_rows(engine, prompts, decoding, results)
        torch.testing.assert_close(together, scores(engine), **CLOSE)


def test_fp8_changes_training_a_little_and_scoring_not_at_all(twins):
    outcomes = []
    for matmul in (None, "fp8"):
        engine = Engine(Group())
        engine.configure(DEVICE, "bfloat16" if DEVICE == "cuda" else "float32", "on", matmul)
        engine.load(str(VECTORS / "qwen3-ttt"), None, False)
        engine.begin_phase({"seed": 1, "lora": LORA, "ttt": None, "tensors": []}, False)
        outcomes.append((scores(engine), learn(engine, [ROW])[0], gradients(engine)))
    (scored, exact_loss, exact), (scored_in_fp8, loss_in_fp8, rounded) = outcomes
    torch.testing.assert_close(scored_in_fp8, scored, atol=1e-5 if DEVICE == "cpu" else 0.05, rtol=0)
    assert loss_in_fp8 == pytest.approx(exact_loss, rel=0.01)
    assert 0.01 < relative_error(rounded, exact) < 0.3
