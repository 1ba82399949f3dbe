"""A transformers causal model, run over packs, with TTT modules on some of its MLPs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from . import attention
from .errors import BadCheckpointError
from .fast_weights import FastState, FastWeights
from .hardware import Hardware
from .lora import LoraLinear
from .packing import PROMPT, Pack
from .requests import Progress, TttConfig
from .shards import Shards


def ttt_modules(config: TttConfig | None) -> list[tuple[int, str]]:
    if config is None:
        return []
    names = ["ttt_conv", "ttt_proj"] if config["projection"] else ["ttt_conv"]
    return [(layer, name) for layer in config["layers"] for name in names]


class Model:
    def __init__(self, folder: Path, ttt: TttConfig | None, hardware: Hardware) -> None:
        self.shards, self.hardware, self.ttt = Shards(folder), hardware, ttt
        self.fast_weights_on = True
        # Its report would call the TTT tensors unexpected. What matters in it is checked below.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        network, loading = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=hardware.dtype,
            attn_implementation=attention.NAME,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        if unusable := sorted([*loading["missing_keys"], *(entry[0] for entry in loading["mismatched_keys"])]):
            raise BadCheckpointError(f"{folder} has no tensor {unusable[0]} of the shape its config.json calls for")
        self.network: Any = network.to(hardware.device).eval()
        self.layers: Any = self.network.model.layers
        for layer, name in ttt_modules(ttt):
            self.set_ttt_module(layer, name, self.shards.read(f"model.layers.{layer}.mlp.{name}.weight"))
        self.network.requires_grad_(False)

    def set_ttt_module(self, layer: int, name: str, weight: Tensor) -> None:
        module = nn.Module()
        module.weight = nn.Parameter(weight.to(self.hardware.device, self.hardware.dtype))
        setattr(self.layers[layer].mlp, name, module)

    def adapters(self) -> Iterable[tuple[str, LoraLinear]]:
        return ((name, module) for name, module in self.network.named_modules() if isinstance(module, LoraLinear))

    def switch(self, *, fast_weights: bool, adapters: bool) -> None:
        self.fast_weights_on = fast_weights
        for _, adapter in self.adapters():
            adapter.enabled = adapters

    def hidden_states(self, pack: Pack, wanted: Tensor, progress: Progress, recomputed_layers: int = 0) -> Tensor:
        """The final hidden state at the wanted indices of the pack."""
        body = self.network.model
        with self.hardware.autocast():
            hidden = embedded = body.embed_tokens(pack.tokens).to(self.hardware.dtype)
            rotation = body.rotary_emb(hidden[None], pack.positions[None])
            for index in range(len(self.layers)):
                inputs = (index, hidden, embedded, rotation, pack, wanted if index == len(self.layers) - 1 else None)
                if index < recomputed_layers:
                    hidden = checkpoint(self._block, *inputs, use_reentrant=False, preserve_rng_state=False)
                else:
                    hidden = self._block(*inputs)
                progress(len(pack.tokens) / len(self.layers))
            final: Tensor = body.norm(hidden)
        return final

    def _block(
        self, index: int, hidden: Tensor, embedded: Tensor, rotation: Any, pack: Pack, wanted: Tensor | None
    ) -> Tensor:
        layer = self.layers[index]
        attended, _ = layer.self_attn(
            hidden_states=layer.input_layernorm(hidden)[None],
            position_embeddings=rotation,
            attention_mask=None,
            pack=pack,
        )
        hidden = hidden + attended[0]
        if self.ttt and self.fast_weights_on and index in self.ttt["layers"]:
            normed = layer.post_attention_layernorm(hidden)
            whole: Tensor = hidden + self._fast_mlp(index, self.ttt, normed, embedded, pack)
            return whole if wanted is None else whole[wanted]
        # Past the last attention no token affects another, so the rest needn't be computed.
        hidden = hidden if wanted is None else hidden[wanted]
        output: Tensor = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
        return output

    def _fast_mlp(self, index: int, ttt: TttConfig, inputs: Tensor, embedded: Tensor, pack: Pack) -> Tensor:
        mlp = self.layers[index].mlp
        fast = FastWeights(ttt, mlp.ttt_conv.weight, mlp.ttt_proj.weight if ttt["projection"] else None)
        activations = mlp.act_fn(mlp.gate_proj(inputs)) * mlp.up_proj(inputs)
        targets = inputs if ttt["target"] == "hidden_states" else embedded
        runs = [(span.memory, branch) for span in pack.spans for branch, _ in span.runs]
        sizes = [count for span in pack.spans for _, count in span.runs]
        additions = []
        for (memory, branch), *run in zip(runs, activations.split(sizes), targets.split(sizes), strict=True):
            states = memory.fast if memory else {}
            before = states.get((index, branch)) or states.get((index, PROMPT)) or FastState()
            addition, after = fast.read(before, *run)
            additions.append(addition)
            if memory:
                states[index, branch] = after.compact()
        # Calling the module, not reading its weight, keeps an adapter on it in effect.
        output: Tensor = mlp.down_proj(activations) + torch.cat(additions)
        return output

    def log_probabilities(self, hidden: Tensor) -> Tensor:
        with self.hardware.autocast():
            logits: Tensor = self.network.lm_head(hidden)
        return logits.log_softmax(-1, dtype=torch.float32)

    def activation_bytes(self, tokens: int) -> int:
        """A generous estimate of what one layer keeps for its backward pass."""
        config = self.network.config
        width: int = 20 * config.hidden_size + 4 * config.intermediate_size
        return tokens * width * self.hardware.dtype.itemsize
