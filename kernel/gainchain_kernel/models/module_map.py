"""Finds the layers, projections and MLPs of any of transformers' causal models, without its weights."""

import re
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from ..protocol.messages import BadCheckpointError

OTHER_MODALITIES = re.compile(r"vision|visual|image|audio|speech|vqmodel|multi_modal")
# Routed experts are no linear modules, and a router or an indexer only picks. Text alone never reaches cross-attention.
LEFT_ALONE = re.compile(
    r"(^|\.)(experts|router|gate|\w+_router|shared_expert_gate|indexer|altup|encoder_attn|cross_attn|crossattention)(\.|$)"
)
ATTENTION = re.compile(r"attn|attention")
MLP_ENDS = {"down_proj", "proj_down", "w2", "Wo", "c_proj", "fc2", "fc_out", "dense_4h_to_h", "output_linear"}
OTHER_ENDS = {"o_proj", "o_b_proj", "out_proj", "dense", "value", "2"}
# A state-space mixer reads these weights itself, so an adapter on them would be passed by.
READ_BY_MIXERS = {"dt_proj", "x_proj", "out_proj"}


def widths(module: Any) -> tuple[int, int]:
    """The widths of a projection's input and output."""
    return (module.nx, module.nf) if isinstance(module, Conv1D) else (module.in_features, module.out_features)


def is_plain(module: nn.Module) -> bool:
    """Some subclasses compute something else with their weight. Falcon's only adds its bias separately."""
    return type(module).forward in (nn.Linear.forward, Conv1D.forward) or type(module).__name__ == "FalconLinear"


def find_layers(network: Any) -> str:
    """The name of the list of the text decoder's layers, which is the list with the most values in it."""
    sizes: dict[str, int] = {
        name: sum(tensor.numel() for tensor in module.parameters())
        for name, module in network.named_modules()
        if isinstance(module, nn.ModuleList) and not OTHER_MODALITIES.search(name) and not re.search(r"\.\d", name)
        if all(any(True for _ in layer.children()) for layer in module)
    }
    if not sizes:
        raise BadCheckpointError("it has no list of layers")
    return max(sizes, key=lambda name: sizes[name])


@dataclass(frozen=True)
class LayerMap:
    """One decoder layer's projections, by their paths within the layer."""

    adaptable: dict[str, tuple[int, int]]
    output: str | None
    """The MLP's output projection. Without a dense MLP, the last projection onto the hidden state."""
    output_inputs: int
    gate: str | None
    """If `output` ends a gated MLP, a projection that reads that MLP's input."""

    @staticmethod
    def of(layer: nn.Module, hidden: int) -> "LayerMap":
        shapes = {
            path: widths(module)
            for path, module in layer.named_modules()
            if isinstance(module, nn.Linear | Conv1D) and not LEFT_ALONE.search(path) and is_plain(module)
        }

        def is_read_by_mixer(path: str) -> bool:
            owner, _, name = path.rpartition(".")
            mixer = layer.get_submodule(owner)
            return name in READ_BY_MIXERS and hasattr(mixer, "A_log") and hasattr(mixer, "D")

        adaptable = {path: shape for path, shape in shapes.items() if not is_read_by_mixer(path)}
        onto_hidden = [path for path, (_, outputs) in shapes.items() if outputs == hidden]
        downs = [path for path in onto_hidden if path.split(".")[-1] in MLP_ENDS and not ATTENTION.search(path)]
        others = [path for path in onto_hidden if path.split(".")[-1] in OTHER_ENDS]
        if not downs and not others:
            return LayerMap(adaptable, None, 0, None)
        output = max(reversed(downs), key=lambda path: shapes[path][0]) if downs else others[-1]
        owner = output.rpartition(".")[0]
        inner = shapes[output][0]
        ups = [
            path
            for path, (inputs, _) in shapes.items()
            if path.rpartition(".")[0] == owner and path != output and inputs == hidden
        ]
        is_gated = bool(downs) and sum(shapes[path][1] for path in ups) == 2 * inner
        return LayerMap(adaptable, output, inner, ups[0] if is_gated else None)


@dataclass(frozen=True)
class ModuleMap:
    layers_name: str
    layers: list[LayerMap]

    @staticmethod
    def of(network: Any) -> "ModuleMap":
        name = find_layers(network)
        hidden = network.config.get_text_config().hidden_size
        return ModuleMap(name, [LayerMap.of(layer, hidden) for layer in network.get_submodule(name)])

    def output_name(self, layer: int) -> str:
        return f"{self.layers_name}.{layer}.{self.layers[layer].output}"
