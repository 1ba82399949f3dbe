"""Low-rank adapters on linear layers."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class LoraLinear(nn.Module):
    """Takes a linear layer's place and keeps its tensors' names."""

    def __init__(self, base: nn.Linear, rank: int, alpha: float, generator: torch.Generator) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        self.scale = alpha / rank
        self.enabled = True
        bound = base.in_features**-0.5
        # Drawn on the CPU, so that a seed gives the same start on every device.
        start = torch.empty(rank, base.in_features).uniform_(-bound, bound, generator=generator)
        self.lora_A = nn.Parameter(start.to(base.weight.device))
        self.lora_B = nn.Parameter(torch.zeros(base.out_features, rank, device=base.weight.device))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = linear(inputs, self.weight, self.bias)
        if not self.enabled:
            return outputs
        return outputs + linear(linear(inputs, self.lora_A) * self.scale, self.lora_B)

    def delta(self) -> Tensor:
        return (self.lora_B @ self.lora_A) * self.scale
