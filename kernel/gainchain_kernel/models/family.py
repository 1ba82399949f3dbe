"""Which models run in the tuned decoder layer, and how their layers differ from Llama's."""

from typing import Any

from ..ops.elementwise import ACTIVATIONS, Norm
from .supports_packing import ROPES_BY_LENGTH

LLAMA_TYPES = {"llama", "qwen2", "qwen3"}
GEMMA_TYPES = {"gemma", "gemma2", "gemma3", "gemma3_text"}
TUNED_TYPES = {*LLAMA_TYPES, *GEMMA_TYPES, "mistral", "phi3"}


def is_llama_shaped(config: Any) -> bool:
    """The controller counts these from their config alone. src/engines/checkpoint/model-config.ts has the same rule."""
    return config.model_type in LLAMA_TYPES and not getattr(config, "use_sliding_window", False)


def is_tuned(config: Any) -> bool:
    """Whether decoder_layer.py can compute the model's layers."""
    if config.model_type not in TUNED_TYPES:
        return False
    family = Family(config)
    rotates_plainly = not family.rotates_by_length and all(
        rope.get("partial_rotary_factor", 1) == 1 for rope in family.ropes
    )
    return family.activation in ACTIVATIONS and (rotates_plainly or is_llama_shaped(config))


class Family:
    def __init__(self, whole_config: Any) -> None:
        self.config = config = whole_config.get_text_config()
        kind = config.model_type
        self.has_output_norms = kind in ("gemma2", "gemma3_text")
        self.has_head_norms = kind in ("qwen3", "gemma3_text")
        self.activation: str = config.hidden_activation if self.has_output_norms else config.hidden_act
        self.is_gemma = kind in GEMMA_TYPES
        self.rotates_by_layer_type = kind == "gemma3_text"
        # Gemma 3's config has both caps too. Its attention never applies one, nor does its multimodal head.
        self.attention_soft_cap: float | None = config.attn_logit_softcapping if kind == "gemma2" else None
        self.logit_soft_cap: float | None = (
            getattr(whole_config, "final_logit_softcapping", None) if self.has_output_norms else None
        )
        self.ropes = list(config.rope_parameters.values()) if self.rotates_by_layer_type else [config.rope_parameters]
        self.rotates_by_length = any(rope.get("rope_type") in ROPES_BY_LENGTH for rope in self.ropes)

    def norm(self, module: Any) -> Norm:
        return (
            Norm(module.weight, module.eps, 1.0) if self.is_gemma else Norm(module.weight, module.variance_epsilon, 0.0)
        )

    def window(self, attention: Any) -> int | None:
        in_all_layers = self.config.sliding_window if self.config.model_type in ("mistral", "phi3") else None
        return getattr(attention, "sliding_window", in_all_layers)

    def rotation_type(self, layer: int) -> str | None:
        return self.config.layer_types[layer] if self.rotates_by_layer_type else None
