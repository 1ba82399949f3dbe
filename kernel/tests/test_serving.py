"""Decoding that stays open, against whole calls, and slots that share one model."""

import pytest
import torch
from agreement import loaded
from gainchain_kernel.generate import scheduler
from gainchain_kernel.generate.prefix_cache import CPU_CHUNKING, turn_cuts
from test_decoding import DECODING, ON, passes_of, same_cuts_on_a_gpu, text  # noqa: F401
from test_kernel import LORA, ROW, begun, learn
from tiny_models import tiny_network

END = 2


def request_of(number, length, **decoding):
    params = {**DECODING, "stopTokens": [END], **decoding}
    return {"id": number, "tokens": text(number, length), "seed": number, "decoding": params}


def decoded(engine, requests):
    """One more prompt joins with each call."""
    waiting = list(requests)
    samples = {request["id"]: [[] for _ in range(request["decoding"]["samples"])] for request in requests}
    while waiting or engine.schedulers:
        for delta in engine.decode([waiting.pop(0)] if waiting else [], [], 1024):
            samples[delta["id"]][delta["sample"]] += delta["tokens"]
    return list(samples.values())


@pytest.mark.parametrize("kind", ["fast weights", "prefix", "gemma2", "mamba"])
def test_prompts_that_come_and_go_get_what_a_whole_call_gives(kind, tmp_path):
    if kind in ("gemma2", "mamba"):
        tiny_network(kind).save_pretrained(tmp_path)
        engine = loaded(tmp_path)
    else:
        engine = begun(tensors=[], lora=LORA)
    if kind == "prefix":
        engine.begin_phase({"seed": 1, "lora": None, "ttt": None, "tensors": [], "prefix": 8}, False, text("start", 8))
    longest = 600 if kind in ("fast weights", "prefix") else 40
    requests = [
        request_of(1, 30),
        request_of(2, longest, samples=1, temperature=0),
        request_of(3, 5, maxNewTokens=20, topP=1),
        request_of(4, 9, maxNewTokens=1),
    ]
    whole = [engine.sample([request], request["decoding"], 1024, *ON)[0]["samples"] for request in requests]
    engine.prefix_cache.clear()
    assert decoded(engine, requests) == whole


def test_a_long_prompt_is_read_a_chunk_at_a_time_between_other_replies():
    engine = begun(tensors=[], lora=LORA)
    engine.decode([request_of(1, 5, samples=1, maxNewTokens=50)], [], 1024)
    sizes = passes_of(engine)
    deltas = engine.decode([request_of(2, 900)], [], 1024)
    assert (sizes, [delta["id"] for delta in deltas]) == ([256, 1], [1])
    assert engine.decode([], [(1, None), (2, None)], 1024) == []


def test_a_message_runs_several_steps_but_never_holds_back_a_first_token_or_an_end(monkeypatch):
    monkeypatch.setattr(scheduler, "BURST_SECONDS", 1000)
    engine = begun(tensors=[], lora=LORA)

    def new_tokens(*admitted):
        return {delta["id"]: len(delta["tokens"]) for delta in engine.decode(list(admitted), [], 1024)}

    assert new_tokens(request_of(1, 5, samples=1, maxNewTokens=50, stopTokens=[-1])) == {1: 2}
    assert new_tokens() == {1: scheduler.BURST_STEPS}
    assert new_tokens(request_of(2, 5, samples=1, maxNewTokens=5, stopTokens=[-1])) == {1: 1, 2: 2}
    assert new_tokens() == {1: 3, 2: 3}
    monkeypatch.setattr(scheduler, "BURST_SECONDS", -1)
    assert new_tokens() == {1: 1}


@pytest.mark.parametrize("kind", ["gemma2", "mamba"])
def test_an_aborted_sample_leaves_the_others_as_they_were(kind, tmp_path):
    tiny_network(kind).save_pretrained(tmp_path)
    engine = loaded(tmp_path)
    request = request_of(1, 9, stopTokens=[-1])
    (whole,) = decoded(engine, [request])
    deltas = engine.decode([request, request_of(2, 9)], [(1, 0), (2, None)], 1024)
    deltas += engine.decode([], [(1, 1)], 1024)
    while engine.schedulers:
        deltas += engine.decode([], [], 1024)
    samples = [
        [token for delta in deltas if delta["sample"] == branch for token in delta["tokens"]] for branch in range(3)
    ]
    assert samples == [whole[0][:1], whole[1][:2], whole[2]]


def test_a_longer_conversation_has_all_the_cuts_of_its_start():
    tokens = [token for turn, length in enumerate((10, 90, 5, 700, 70, 3)) for token in (*text(turn, length), END)]
    cuts = turn_cuts(tokens, END, CPU_CHUNKING)
    assert cuts == [102, 358, 614, 809, 880]
    for length in range(1, len(tokens)):
        assert turn_cuts(tokens[:length], END, CPU_CHUNKING) == [cut for cut in cuts if cut < length]


def test_slots_that_take_turns_within_a_step_learn_as_they_would_alone():
    rows, step = {"a": ROW, "b": {**ROW, "tokens": text("b", 40)}}, ({"default": 0.05}, 0, None)
    long = [{"tokens": text("long", 300), "positions": [299]}]
    shared = begun(tensors=[], lora=LORA)
    untrained = shared.score_top(long, 4, 1024, *ON)
    for _ in range(2):
        for act in (lambda name: learn(shared, [rows[name]]), lambda _: shared.optim_step(*step)):
            for name in rows:
                shared.use_slot(name)
                act(name)
                shared.score_top(long, 4, 1024, *ON)
    for name, row in rows.items():
        alone = begun(tensors=[], lora=LORA)
        for _ in range(2):
            learn(alone, [row])
            alone.optim_step(*step)
        shared.use_slot(name)
        assert all(map(torch.equal, shared.optimiser.tensors.values(), alone.optimiser.tensors.values()))
        assert shared.score_top(long, 4, 1024, *ON) == alone.score_top(long, 4, 1024, *ON) != untrained
    shared.drop_slot("a")
    for name in (None, "a"):
        shared.use_slot(name)
        assert shared.score_top(long, 4, 1024, *ON) == untrained
