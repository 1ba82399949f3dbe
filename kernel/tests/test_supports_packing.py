"""Whether rows are packed is found from the model as loaded, whichever transformers is installed."""

import pytest
import torch
import transformers
from agreement import assert_rows_are_apart, check_decoding, check_scores, loaded
from gainchain_kernel.checkpoint.describe import describe
from gainchain_kernel.models.supports_packing import has_packable_layers, supports_packing
from tiny_models import tiny_config, tiny_network

# In transformers 5.17 these can't take another attention function.
LATE_TO_THE_INTERFACE = {"falcon": {"alibi": False}, "gptj": {}, "codegen": {}}


@pytest.mark.parametrize("kind", LATE_TO_THE_INTERFACE)
def test_rows_do_not_see_each_other_in_any_version(tmp_path, kind):
    folder = tmp_path / "base"
    tiny_network(kind, **LATE_TO_THE_INTERFACE[kind]).save_pretrained(folder)
    engine = loaded(folder)
    assert_rows_are_apart(engine)
    assert describe(folder)["pass"] == ("packed" if engine.model.supports_packing else "rows")
    check_scores(folder, tmp_path)
    check_decoding(folder, tmp_path)


def test_a_listed_type_that_keeps_its_attention_reads_a_row_at_a_time(tmp_path, monkeypatch):
    tiny_network("gpt2").save_pretrained(tmp_path)
    assert loaded(tmp_path).model.supports_packing
    monkeypatch.setattr(transformers.PreTrainedModel, "set_attn_implementation", lambda *_: None)
    engine = loaded(tmp_path)
    assert not engine.model.supports_packing
    assert describe(tmp_path)["pass"] == "rows"
    assert_rows_are_apart(engine)


def test_a_layer_that_ignores_the_setting_is_found_out():
    network = tiny_network("gpt2")
    network.transformer.h[0].attn.config = tiny_network("gpt2").config
    assert has_packable_layers(network.config)
    assert not supports_packing(network)
    assert network.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("kind", ["dbrx", "gemma3", "jetmoe", "mixtral"])
def test_a_model_without_weights_gets_the_same_answer(kind):
    with torch.device("meta"):
        empty = transformers.AutoModelForCausalLM.from_config(tiny_config(kind))
    assert supports_packing(empty)
    assert supports_packing(tiny_network(kind))
