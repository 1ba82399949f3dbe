"""What the controller needs to know of a model, found without its weights. model-shape.ts documents it."""

from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from ..models.family import Family, is_tuned
from ..models.module_map import ModuleMap
from ..models.supports_packing import supports_packing
from ..protocol.messages import BadCheckpointError
from .measure import measure

# For a model whose config states no limit, as recurrent ones and those with ALiBi don't.
ASSUMED_CONTEXT = 8192
EXPERT_COUNT_KEYS = ("num_experts_per_tok", "moe_k", "moe_topk", "top_k_experts")
CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "context_length")

# transformers lists these among its causal models.
UNUSABLE = {
    **dict.fromkeys(("xlnet", "cpmant"), "it lets a token see those after it"),
    **dict.fromkeys(("musicgen", "musicgen_melody"), "it predicts sound, not text"),
    **dict.fromkeys(("gemma4_assistant", "gemma4_unified_assistant"), "it only drafts for another model"),
}


def first_of(config: Any, *keys: str) -> int | None:
    # Not from the config's attributes, some of which raise where layers differ.
    stated = config.to_dict()
    values = (stated.get(config.attribute_map.get(key, key)) for key in keys)
    return next((value for value in values if isinstance(value, int) and value > 0), None)


def why_not_causal(config: Any) -> str | None:
    kind = config.model_type
    text = config.get_text_config()
    if getattr(config, "is_encoder_decoder", False):
        return "it is an encoder-decoder"
    is_decoder = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    if (kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES or kind == "bert-generation") and not is_decoder:
        return "it is an encoder"
    if kind not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return "transformers has no AutoModelForCausalLM for it"
    if getattr(text, "use_bidirectional_attention", None) in (True, "all") or getattr(text, "is_causal", True) is False:
        return "it lets a token see those after it"
    return UNUSABLE.get(kind)


def empty_network(folder: Path) -> Any:
    raw_config, _ = transformers.PreTrainedConfig.get_config_dict(folder, local_files_only=True)
    if raw_config["model_type"] not in transformers.CONFIG_MAPPING:
        absent = f"transformers {transformers.__version__} doesn't have that type"
        raise BadCheckpointError(
            f"{absent}, and a model's own code is never run" if "auto_map" in raw_config else absent
        )
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
        if reason := why_not_causal(config):
            raise BadCheckpointError(reason)
        with torch.device("meta"):
            return transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    except BadCheckpointError:
        raise
    except Exception as error:
        # Each architecture checks its config differently.
        detail = " ".join(str(error).split())[:300].rstrip(".")
        raise BadCheckpointError(f"transformers can't build it from its config.json: {detail}") from error


def count_values(module: torch.nn.Module) -> int:
    return sum(tensor.numel() for tensor in module.parameters())


def context_of(config: Any) -> int:
    rope = getattr(config, "rope_parameters", None) or {}
    is_yarn = rope.get("rope_type") == "yarn"
    stretched = (rope.get("factor") or 0) * (rope.get("original_max_position_embeddings") or 0) if is_yarn else 0
    return max(first_of(config, *CONTEXT_KEYS) or ASSUMED_CONTEXT, int(stretched))


def describe(folder: Path) -> dict[str, Any]:
    transformers.logging.set_verbosity_error()
    network = empty_network(folder)
    config = network.config.get_text_config()
    module_map = ModuleMap.of(network)
    heads = first_of(config, "num_attention_heads") or 0
    head_width = first_of(config, "head_dim") or (config.hidden_size // heads if heads else 0)
    expert_width = first_of(config, "moe_intermediate_size", "intermediate_size") or 0
    routed_width = (first_of(config, *EXPERT_COUNT_KEYS) or 0) * expert_width
    embedding = network.get_input_embeddings()
    head = network.get_output_embeddings()
    family = Family(network.config) if is_tuned(network.config) else None
    return {
        "pass": "packed" if supports_packing(network) else "rows",
        "hidden": config.hidden_size,
        "intermediate": max(routed_width, *(layer.output_inputs for layer in module_map.layers)),
        "heads": heads,
        "queryWidth": heads * head_width,
        "keyWidth": (first_of(config, "num_key_value_heads") or heads) * head_width,
        "vocabulary": config.vocab_size,
        "tied": getattr(head, "weight", None) is getattr(embedding, "weight", False),
        "context": context_of(config),
        "values": count_values(network),
        "tunedLayer": family and {"headNorms": family.has_head_norms, "outputNorms": family.has_output_norms},
        "measured": {} if family else measure(lambda: empty_network(folder), context_of(config)),
        "layerShapes": [
            {
                "name": f"{module_map.layers_name}.{index}",
                "values": count_values(module),
                "adaptable": layer.adaptable,
                "output": layer.output and {"path": layer.output, "inputs": layer.output_inputs},
                "gated": layer.gate is not None,
            }
            for index, (layer, module) in enumerate(
                zip(module_map.layers, network.get_submodule(module_map.layers_name), strict=True)
            )
        ],
    }
