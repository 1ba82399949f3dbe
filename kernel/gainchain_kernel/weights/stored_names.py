"""A checkpoint's tensors under the names, and in the layout, that the loaded model has them in.

transformers renames some as it loads them, and fuses others, such as a layer's experts. A child is written as its
parent was, so that whatever opens the one opens the other.
"""

from collections import Counter
from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from transformers import core_model_loading as loading

from .shards import Shards


@dataclass
class TensorGroup:
    """Stored tensors that together make some of the model's."""

    names: list[str]
    converter: Any = None
    pattern_of: dict[str, str] = field(default_factory=dict)
    """For each stored name, the converter's pattern that it matched."""


def groups_of(network: Any, stored_names: Collection[str]) -> list[TensorGroup]:
    """Follows the steps of transformers' loader."""
    transforms = getattr(network, "_weight_conversions", None) or []
    renamings = [entry for entry in transforms if isinstance(entry, loading.WeightRenaming)]
    converters = [entry for entry in transforms if isinstance(entry, loading.WeightConverter)]
    by_pattern = {pattern: converter for converter in converters for pattern in converter.source_patterns}
    known = network.state_dict()
    prefix = network.base_model_prefix
    groups: dict[str, TensorGroup] = {}
    for stored in sorted(stored_names, key=loading.dot_natural_key):
        name, pattern = loading.rename_source_key(stored, renamings, converters, prefix, known)
        if name not in known:
            name = stored
            pattern = None
        if converter := by_pattern.get(pattern):
            names = [name.replace(converter.target_patterns[0], target) for target in converter.target_patterns]
            groups.setdefault(name, TensorGroup(names, converter)).pattern_of[stored] = pattern
        else:
            groups.setdefault(name, TensorGroup([name])).pattern_of[stored] = stored
    return list(groups.values())


def has_other_prefix(network: Any, stored_names: Collection[str]) -> bool:
    """Whether the checkpoint was saved from the inner model or from a wrapper. The loader adds or drops a prefix."""
    known = network.state_dict()
    prefix = f"{network.base_model_prefix}."
    return any(
        name not in known and (prefix + name in known or name.removeprefix(prefix) in known) for name in stored_names
    )


class RenamedShards(Shards):
    def __init__(self, stored: Shards, network: Any, transposed: Collection[str]) -> None:
        self.stored = stored
        self.folder = stored.folder
        self.is_sharded = stored.is_sharded
        self.network = network
        self.transposed = transposed
        groups = groups_of(network, stored.file_of)
        self.by_name = {name: group for group in groups for name in group.names}
        self.by_stored_name = {name: group for group in groups for name in group.pattern_of}
        self.usual_type = Counter(stored.dtype_of.values()).most_common(1)[0][0]
        self.file_of = {name: stored.file_of[self.first_source(name)] for name in self.by_name}

    def _transpose_if_needed(self, name: str, tensor: Tensor) -> Tensor:
        return tensor.T.contiguous() if name in self.transposed else tensor

    def first_source(self, name: str) -> str:
        return next(iter(self.by_name[name].pattern_of)) if name in self.by_name else name

    def read(self, name: str) -> Tensor:
        if not self.is_converted(self.first_source(name)):
            return self._transpose_if_needed(name, self.stored.read(self.first_source(name)))
        group = self.by_name[name]
        converter = deepcopy(group.converter)
        for source, pattern in group.pattern_of.items():
            converter.add_tensor(group.names[0], source, pattern, self.stored.read(source))
        tensor = converter.convert(group.names[0], model=self.network, config=self.network.config)[name]
        return self._transpose_if_needed(name, tensor[0] if isinstance(tensor, list) else tensor)

    def made_from(self, stored_name: str) -> list[str]:
        return self.by_stored_name[stored_name].names if stored_name in self.by_stored_name else [stored_name]

    def is_converted(self, stored_name: str) -> bool:
        return stored_name in self.by_stored_name and self.by_stored_name[stored_name].converter is not None

    def as_stored(self, stored_name: str, value_of: Callable[[str], Tensor]) -> dict[str, Tensor]:
        values = {name: self._transpose_if_needed(name, value_of(name)) for name in self.made_from(stored_name)}
        if not self.is_converted(stored_name):
            return {stored_name: values.popitem()[1]}
        # The loader adds or drops the base model's prefix, and reverting doesn't undo that.
        prefix = f"{self.network.base_model_prefix}."
        reverted = loading.revert_weight_conversion(self.network, values)
        bare = {name.removeprefix(prefix): tensor.contiguous() for name, tensor in reverted.items()}
        return {name: bare[name.removeprefix(prefix)] for name in self.by_stored_name[stored_name].pattern_of}

    def keeps_its_type(self, stored_name: str) -> bool:
        """Masks and indices, and the few tensors that a narrower checkpoint has in float32, such as a router's bias."""
        dtype = self.stored.dtype_of.get(stored_name, self.usual_type)
        return dtype != self.usual_type and dtype not in ("BF16", "F16")
