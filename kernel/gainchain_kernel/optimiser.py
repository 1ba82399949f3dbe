"""AdamW over a phase's tensors, and its saved state."""

import math
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

MOMENTS = ("step", "exp_avg", "exp_avg_sq")


def group_of(name: str) -> str:
    return "ttt" if ".ttt_" in name else "default"


class Optimiser:
    def __init__(self, tensors: dict[str, nn.Parameter]) -> None:
        self.tensors = tensors
        groups: dict[tuple[str, bool], list[nn.Parameter]] = {}
        for name, tensor in tensors.items():
            groups.setdefault((group_of(name), tensor.dim() > 1), []).append(tensor)
        self.adam = torch.optim.AdamW(
            [{"params": members, "name": name, "decays": decays} for (name, decays), members in groups.items()],
            fused=True,
        )

    def discard_gradients(self) -> None:
        self.adam.zero_grad()

    def step(self, rates: dict[str, float], weight_decay: float, clip: float | None) -> float:
        """Returns the gradient's norm before clipping, and changes nothing if that isn't finite."""
        tensors = list(self.tensors.values())
        for tensor in tensors:
            # Rows shorter than a chunk never reach the TTT modules. That must equal a zero gradient.
            if tensor.grad is None:
                tensor.grad = torch.zeros_like(tensor)
        total = nn.utils.get_total_norm([tensor.grad for tensor in tensors if tensor.grad is not None])
        norm = total.item()
        if math.isfinite(norm):
            if clip is not None:
                nn.utils.clip_grads_with_norm_(tensors, clip, total)
            for group in self.adam.param_groups:
                group["lr"] = rates.get(group["name"], rates["default"])
                group["weight_decay"] = weight_decay if group["decays"] else 0
            self.adam.step()
        self.discard_gradients()
        return norm

    def save(self, path: Path) -> None:
        saved = {f"value/{name}": tensor.data for name, tensor in self.tensors.items()}
        for name, tensor in self.tensors.items():
            saved |= {f"{moment}/{name}": value for moment, value in self.adam.state.get(tensor, {}).items()}
        # One metadata key only: several are written in any order, and equal states must be equal bytes.
        save_file(saved, path, {"format": "pt"})

    def load(self, path: Path) -> None:
        with safe_open(path, "pt") as saved:
            names = set(saved.keys())
            for name, tensor in self.tensors.items():
                tensor.data.copy_(saved.get_tensor(f"value/{name}"))
                self.adam.state[tensor] = {
                    moment: saved.get_tensor(f"{moment}/{name}").to(tensor.device, copy=True)
                    for moment in MOMENTS
                    if f"{moment}/{name}" in names
                }
        self.discard_gradients()
