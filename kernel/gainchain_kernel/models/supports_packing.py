"""Which models can read several rows laid end to end."""

from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from transformers import AttentionInterface, AttentionMaskInterface

from .module_map import ModuleMap

# In these types a token meets others only through transformers' attention interface, and takes its position from
# position_ids. The installed transformers may not have moved a type to that interface, so `supports_packing` probes it.
# A type that isn't listed reads one row at a time, which is right for any.
# `sweep_models.py --packed` shows whether a type can be added.
PACKED_TYPES = """
    afmoe apertus apertus1p5_text arcee aria_text axk1 beam biogpt bitnet codegen cohere cohere2 cohere2_moe ctrl cwm
    dbrx deepseek_v2 deepseek_v3 dots1 ergo ernie4_5 ernie4_5_moe exaone exaone4 exaone_moe falcon flex_olmo flint
    gemma gemma2 gemma3 gemma3_text gemma3n_text gemma4 gemma4_text gemma4_unified_text glm glm4 glm4_moe
    glm4_moe_lite gpt2 gpt_bigcode gpt_neox gpt_oss gptj granite granite_swa granitemoe granitemoe_swa
    granitemoeshared helium hunyuan_v1_dense hunyuan_v1_moe hy_v3 hyperclovax internlm3 iquestcoder jais2 jetmoe
    kolibri1 laguna mellum mimo_v2_flash minicpm3 minicpm5_moe minimax_m2 ministral ministral3
    mistral mixtral modernbert-decoder nanochat nemotron olmo olmo2 olmo3 olmoe opt param2moe persimmon phi phi3
    phi4_multimodal phimoe qwen2 qwen2_moe qwen3 qwen3_moe sarvam_mla sarvam_moe seed_oss smollm3 solar_open stablelm
    starcoder2 vaultgemma youtu
"""
PLAIN_LAYERS = {"full_attention", "sliding_attention"}
# Their frequencies follow the longest row of a pass.
ROPES_BY_LENGTH = {"dynamic", "longrope"}
PROBE = "gainchain_probe"


class ProbeEnded(Exception):
    """Ends the probe's pass, and says whether it came to the attention interface."""


def reach_interface(*_: Any, **__: Any) -> NoReturn:
    raise ProbeEnded(True)


def leave_layer(*_: Any) -> NoReturn:
    raise ProbeEnded(False)


AttentionInterface.register(PROBE, reach_interface)
AttentionMaskInterface.register(PROBE, lambda **_: None)


def configs_in(config: Any) -> Iterator[Any]:
    yield config
    for key in config.sub_configs:
        if (part := getattr(config, key, None)) is not None:
            yield from configs_in(part)


def calls_attention_interface(network: Any) -> bool:
    """Runs the model up to its first attention, so it reads few weights and takes no time.

    Where a model can't take another attention function, `set_attn_implementation` only warns and changes nothing.
    """
    first_layer = network.get_submodule(ModuleMap.of(network).layers_name)[0]
    tokens = torch.zeros(1, 2, dtype=torch.long, device=network.get_input_embeddings().weight.device)
    inputs = {"input_ids": tokens, "position_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    implementations = [(config, config._attn_implementation) for config in configs_in(network.config)]
    network.set_attn_implementation(PROBE)
    try:
        with torch.no_grad(), first_layer.register_forward_hook(leave_layer):
            network(**inputs, use_cache=False)
    except ProbeEnded as ended:
        return bool(ended.args[0])
    except Exception:
        # A model that is only described has no weights, and JetMoE routes by their values before it attends.
        return tokens.is_meta and network.config.get_text_config()._attn_implementation == PROBE
    finally:
        # Config by config, since a vision tower's implementation may differ from the text model's.
        for config, implementation in implementations:
            config._attn_implementation = implementation
    return False


def has_packable_layers(config: Any) -> bool:
    text = config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    ropes = [rope, *(entry for entry in rope.values() if isinstance(entry, dict))]
    return (
        config.model_type in PACKED_TYPES.split()
        and not getattr(text, "alibi", False)
        and set(getattr(text, "layer_types", None) or ()) <= PLAIN_LAYERS
        and not any(entry.get("rope_type") in ROPES_BY_LENGTH for entry in ropes)
    )


def supports_packing(network: Any) -> bool:
    return has_packable_layers(network.config) and calls_attention_interface(network)
