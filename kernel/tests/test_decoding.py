"""Batched decoding and the prefix cache, against rows that are read whole and alone."""

import inspect
import random
from unittest.mock import Mock

import pytest
import torch
from gainchain_kernel.engine import Engine
from gainchain_kernel.generate import prefix_cache
from gainchain_kernel.generate.prefix_cache import GRAIN, Chunking, find_cuts
from gainchain_kernel.layers.packing import pack_documents
from gainchain_kernel.ops import sampler
from gainchain_kernel.rpc.server import attempt
from test_kernel import LORA, ROW, TTT, begun, learn
from torch.utils._python_dispatch import TorchDispatchMode

ON = (True, True)
DECODING = {"samples": 3, "maxNewTokens": 9, "temperature": 0.9, "topP": 0.9, "stopTokens": [], "given": []}
STOPS = list(range(0, 1024, 7))
ROUNDING = 8 * torch.finfo(torch.float32).eps


@pytest.fixture(autouse=True)
def same_cuts_on_a_gpu(monkeypatch):
    monkeypatch.setattr(prefix_cache, "GPU_CHUNKING", prefix_cache.CPU_CHUNKING)


def text(name, length):
    source = random.Random(name)
    return [source.randrange(3, 250) for _ in range(length)]


def prompts_after(shared, lengths=(1, 70, 23, 130, 5), **lead):
    return [{"tokens": shared + text(seed, length), "seed": seed, **lead} for seed, length in enumerate(lengths)]


def adapted(**setup):
    engine = begun(**{"lora": LORA, "tensors": [], **setup})
    torch.manual_seed(0)
    for tensor in engine.optimiser.tensors.values():
        tensor.data.normal_(0, 0.05)
    return engine


def passes_of(engine):
    sizes = []
    engine.model.network.get_input_embeddings().register_forward_hook(lambda _m, _i, out: sizes.append(len(out)))
    return sizes


@torch.no_grad()
def read_whole(engine, tokens, lead):
    pack = pack_documents([tokens], engine.hardware.device, leads=[lead])
    return engine.model.log_probabilities(engine.model.hidden_states(pack, torch.arange(len(tokens)), lambda _: None))


def by_a_whole_sort(log_probabilities, draw, decoding):
    probabilities, order = (log_probabilities / decoding["temperature"]).softmax(-1).sort(descending=True, stable=True)
    running = probabilities.cumsum(-1)
    last = min(int((running < decoding["topP"]).sum()), len(running) - 1)
    return int(order[min(int((running < draw * running[last]).sum()), last)])


def is_drawn(token, log_probabilities, draw, decoding):
    """Another batch rounds otherwise, which can swap two tokens that are tied, or move the edge that a draw is on."""
    edges = (draw - ROUNDING, draw + ROUNDING)
    drawn = log_probabilities[[by_a_whole_sort(log_probabilities, edge, decoding) for edge in edges]]
    return bool(torch.isclose(drawn, log_probabilities[token], rtol=ROUNDING, atol=0).any())


def check_against_whole_rows(engine, prompts, decoding, results):
    for prompt, result in zip(prompts, results, strict=True):
        tokens = prompt["tokens"]
        assert len(result["samples"]) == decoding["samples"]
        for branch, sample in enumerate(result["samples"]):
            draws = random.Random(f"{prompt['seed']}/{branch}")
            scores = read_whole(engine, tokens + sample[:-1], prompt)[len(tokens) - 1 :]
            for token, row in zip(sample, scores, strict=True):
                assert is_drawn(token, row, draws.random(), decoding)
            assert not set(sample[:-1]) & set(decoding["stopTokens"])
            assert sample[-1] in decoding["stopTokens"] or len(sample) == decoding["maxNewTokens"]
        for given, score in zip(decoding["given"], result["given"], strict=True):
            scores = read_whole(engine, tokens + given[:-1], prompt)[len(tokens) - 1 :]
            assert score == pytest.approx(scores[range(len(given)), given].sum().item(), abs=1e-3)


@pytest.mark.parametrize(
    ("ttt", "shared", "samples", "budget"),
    [(None, 0, 1, 1024), (None, 300, 3, 1024), (None, 40, 2, 12), (TTT, 300, 3, 1024), (TTT, 0, 1, 8)],
)
def test_samples_are_those_of_rows_read_whole_and_alone(ttt, shared, samples, budget):
    engine, prompts = adapted(ttt=ttt), prompts_after(text("shared", shared))
    decoding = {**DECODING, "samples": samples, "stopTokens": STOPS, "given": [[5], [6, 7], text("given", 20)]}
    check_against_whole_rows(engine, prompts, decoding, engine.sample(prompts, decoding, budget, *ON))


def test_earlier_documents_and_carried_fast_weights_reach_cached_chunks():
    engine, shared = adapted(), text("shared", 280)
    engine.read_fast_weights([{"tokens": text("carried", 60)}], 1024)
    engine.keep_fast_weights(1, False)
    leads = [{}, {"fresh": True}, {"earlier": [text("a", 40)]}, {"earlier": [text("a", 20), text("b", 9)]}]
    prompts = [prompt for lead in leads for prompt in prompts_after(shared, (4, 9), **lead)]
    prompts += prompts_after([], (7,), **leads[2])
    decoding = {**DECODING, "samples": 1, "given": [[6, 7]]}
    results = engine.sample(prompts, decoding, 1024, *ON)
    check_against_whole_rows(engine, prompts, decoding, results)
    assert len({result["given"][0] for result in results}) == len(prompts)


@pytest.mark.parametrize("shared", [0, 300])
def test_a_cartridge_is_attended_to_in_every_step(shared):
    engine, prompts = begun(ttt=None), prompts_after(text("shared", shared), (3, 70))
    engine.begin_phase({"seed": 1, "lora": None, "ttt": None, "tensors": [], "prefix": 20}, False, text("start", 20))
    decoding = {**DECODING, "given": [[6, 7]]}
    without = engine.sample(prompts, decoding, 1024, *ON, False)
    results = engine.sample(prompts, decoding, 1024, *ON)
    check_against_whole_rows(engine, prompts, decoding, results)
    assert results != without


def test_a_waiting_prompt_takes_a_finished_ones_place():
    engine, prompts = adapted(ttt=None), prompts_after([], [2] * 12)
    sizes, decoding = passes_of(engine), {**DECODING, "samples": 1, "maxNewTokens": 30, "stopTokens": STOPS}
    engine.most_tokens = 3 * 32
    lengths = [len(result["samples"][0]) for result in engine.sample(prompts, decoding, 1024, *ON)]
    ends = [0, 0, 0]
    for length in lengths:
        ends[ends.index(min(ends))] += length - 1
    in_threes = sum(max(lengths[start : start + 3]) - 1 for start in range(0, 12, 3))
    assert sum(sizes) == 2 * 12 + sum(lengths) - 12
    assert max(ends) < len(sizes) <= max(ends) + 10
    assert max(ends) < in_threes


class Operations(TorchDispatchMode):
    products = 0

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        self.products += any(word in operation.name() for word in ("bmm", "attention"))
        return operation(*args, **(kwargs or {}))


def test_a_step_makes_the_same_calls_however_many_rows_it_has():
    def calls(count, tokens):
        engine, decoding = adapted(ttt=None), {**DECODING, "maxNewTokens": tokens}
        with Operations() as operations:
            engine.sample(prompts_after([], [5] * count), decoding, 1024, *ON)
        return operations.products

    assert 0 < calls(2, 3) - calls(2, 2) == calls(9, 3) - calls(9, 2)


def asked(engine, prompts):
    rows = [
        {"tokens": prompt["tokens"], "positions": [len(prompt["tokens"]) - 2, len(prompt["tokens"]) - 1]}
        for prompt in prompts
    ]
    targeted = [{**row, "targets": {"positions": row["positions"], "tokens": [5, 6]}} for row in rows]
    sampled = engine.sample(prompts, {**DECODING, "maxNewTokens": 3, "given": [[6, 7]]}, 1024, *ON)
    return sampled, engine.score(targeted, 1024, *ON), engine.score_top(rows, 2, 1024, *ON)


@pytest.mark.parametrize("ttt", [None, TTT])
def test_a_shared_start_is_read_once_and_a_warm_cache_changes_no_bit(ttt):
    warm, shared = adapted(ttt=ttt), text("shared", 600)
    prompts, sizes = prompts_after(shared, (9, 20, 14)), passes_of(warm)
    # Other rows, cut elsewhere, so that the cache holds more than the call would make.
    asked(warm, prompts_after(shared[:560], (50, 60, 70)))
    sizes.clear()
    results = asked(warm, prompts)
    assert sizes == [80, *[3 * 8 + 43, 3, 9, 9], 3 * 8 + 43, 3 * 8 + 43]
    assert results == asked(adapted(ttt=ttt), prompts)
    for prompt, scores, top in zip(prompts, *results[1:], strict=True):
        whole = read_whole(warm, prompt["tokens"], {})[-2:]
        assert list(scores) == pytest.approx(whole[[0, 1], [5, 6]].tolist(), abs=1e-4)
        assert list(top["tokens"]) == whole.topk(2).indices.flatten().tolist()


def test_chunks_in_bf16_stay_near_float32():
    prompts, decoding = prompts_after(text("shared", 530), (9, 20)), {**DECODING, "given": [text("given", 9)]}
    exact, rounded = (
        [result["given"][0] for result in adapted(ttt=None, precision=precision).sample(prompts, decoding, 1024, *ON)]
        for precision in ("float32", "bfloat16")
    )
    assert exact != rounded == pytest.approx(exact, rel=5e-3)


def test_a_growing_conversation_is_read_only_from_its_last_stride():
    engine, conversation = adapted(ttt=None), text("conversation", 900)
    sizes = passes_of(engine)
    for length in (600, 700, 900):
        engine.sample([{"tokens": conversation[:length], "seed": 0}], {**DECODING, "maxNewTokens": 1}, 1024, *ON)
    assert sizes == [256, 256, 88, 188, 256, 132]


def test_the_cache_is_bounded_and_keeps_what_is_used():
    engine, shared = adapted(ttt=None), text("shared", 256)
    decoding = {**DECODING, "maxNewTokens": 1}
    engine.sample([{"tokens": [*shared, 1], "seed": 0}], decoding, 1024, *ON)
    engine.prefix_cache.most_bytes, sizes = 3 * engine.prefix_cache.bytes, passes_of(engine)
    for name in range(5):
        engine.sample([{"tokens": shared + text(name, 257), "seed": 0}], decoding, 1024, *ON)
    assert (len(engine.prefix_cache.chunks), engine.prefix_cache.bytes) == (3, engine.prefix_cache.most_bytes)
    assert sizes == [256, 1] * 5


CHANGES = {
    "load": lambda engine, _: engine.load(str(engine.model.shards.base.folder), TTT, False),
    "begin_phase": lambda engine, _: engine.begin_phase(
        {"seed": 1, "lora": None, "ttt": None, "tensors": "all"}, False
    ),
    "forward_backward": lambda engine, _: learn(engine, [ROW]),
    "optim_step": lambda engine, _: engine.optim_step({"default": 0.1}, 1, None),
    "ridge_step": lambda engine, _: (setattr(engine, "ridge", Mock(step=lambda _: 0)), engine.ridge_step(None)),
    "keep_fast_weights": lambda engine, _: engine.keep_fast_weights(1, True),
    "blend": lambda engine, _: engine.blend(0.5),
    "load_state": lambda engine, path: (engine.save_state(path), engine.load_state(path)),
    "reduce_memory": lambda engine, _: engine.reduce_memory(),
}
LEAVE_THE_MODEL = {
    *("configure", "has_collectives", "progress", "peak_memory", "score", "score_top", "sample", "read_fast_weights"),
    *("discard_gradients", "relative_change", "save_state", "export_weights", "export_adapter", "describe"),
    *("read_vocabulary", "check_schema", "decode", "export_changes", "write_whole"),
    # These change which values are in the model, and test_serving.py shows that no chunk is taken for another's.
    *("use_slot", "drop_slot"),
}


def test_every_call_is_known_to_change_the_model_or_not():
    """A new one that changes it must begin with `_invalidate`, and be added to CHANGES."""
    calls = {name for name, _ in inspect.getmembers(Engine, inspect.isfunction) if not name.startswith("_")}
    assert calls == CHANGES.keys() | LEAVE_THE_MODEL


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_to_the_model_empties_the_cache(change, tmp_path):
    engine = adapted()
    engine.sample(prompts_after(text("shared", 256), (1,)), {**DECODING, "maxNewTokens": 1}, 1024, *ON)
    assert engine.prefix_cache.chunks
    change(engine, str(tmp_path / "state"))
    assert not engine.prefix_cache.chunks


@pytest.mark.parametrize("switches", [(False, True), (True, False)])
def test_a_chunk_is_not_reused_with_other_switches(switches):
    warm, rows = adapted(), [{"tokens": text("row", 300), "positions": [299]}]
    both_on, result = (warm.score_top(rows, 1, 1024, *setting) for setting in (ON, switches))
    assert both_on != result == adapted().score_top(rows, 1, 1024, *switches)


def test_the_teacher_and_the_student_have_chunks_of_their_own():
    engine, rows = begun(ttt=None), [{"tokens": text("row", 300), "positions": [299]}]
    engine.begin_phase({"seed": 1, "lora": LORA, "ttt": None, "tensors": [], "teacherRate": 0.1}, False)
    learn(engine, [ROW])
    engine.optim_step({"default": 0.01}, 0, None)
    student, teacher = (engine.score_top(rows, 1, 1024, True, adapters) for adapters in (True, "teacher"))
    engine.prefix_cache.clear()
    assert student != teacher == engine.score_top(rows, 1, 1024, True, "teacher")


def test_decoding_gives_up_the_cache_and_then_its_batch_until_it_fits():
    engine, prompts = adapted(ttt=None), prompts_after([], [10] * 8)
    call = {"prompts": prompts, "decoding": DECODING, "budget": 1024, "fast_weights": True, "adapters": True}
    engine.sample(**{**call, "prompts": prompts_after([], (300, 300))})

    def run_out(_module, inputs):
        if len(inputs[0]) > 20:
            torch.empty(2**60, dtype=torch.uint8)

    engine.model.network.get_input_embeddings().register_forward_pre_hook(run_out)
    changes = []
    while (outcome := attempt(engine, "sample", call))["type"] == "error":
        assert outcome["kind"] == "out-of-memory"
        changes.append(engine.reduce_memory())
    assert changes == ["only the latest prompt cached", *(f"micro-batches of {tokens} tokens" for tokens in (148, 74))]
    check_against_whole_rows(engine, prompts, DECODING, outcome["value"])


def test_a_draw_admits_only_its_own_token_and_one_tied_with_it():
    scores, decoding = torch.tensor([0.4, 0.25, 0.25, 0.1]).log(), {"temperature": 1, "topP": 1}
    admitted = [
        [token for token in range(4) if is_drawn(token, scores, draw, decoding)] for draw in (0.399, 0.401, 0.95)
    ]
    assert admitted == [[0], [1, 2], [3]]


def test_rows_are_cut_at_strides_and_where_enough_of_them_part():
    system, question = text("system", 40), text("question", 50)
    rows = [system + text(1, 100), system + question + [1], system + question + [2], system[:20], [], system + [7] * 9]
    assert GRAIN == 16
    assert find_cuts(rows, Chunking(128, 48)) == [[16, 32, 128], [16, 32, 80], [16, 32, 80], [16], [], [16, 32]]
    assert find_cuts(rows, Chunking(128, 90)) == [[32, 128], [32], [32], [], [], [32]]


@pytest.mark.parametrize("top_p", [1, 0.95, 0.5, 1e-6])
@pytest.mark.parametrize("spread", [0.1, 3, 10])
def test_the_likeliest_tokens_give_the_draw_of_a_whole_sort(top_p, spread, monkeypatch):
    torch.manual_seed(0)
    # Rounded, so that many are tied.
    scores, draws = (spread * torch.randn(200, 2000)).round().log_softmax(-1), torch.rand(200).tolist()
    decoding = {"temperature": 0.8, "topP": top_p}
    monkeypatch.setattr(sampler, "inverted", sort := Mock(wraps=sampler.inverted))
    expected = [by_a_whole_sort(*row, decoding) for row in zip(scores, draws, strict=True)]
    assert sampler.choose(scores, torch.tensor(draws)[:, None], 0.8, top_p).tolist() == expected
    assert spread == 3 or sort.called == (spread == 0.1)
