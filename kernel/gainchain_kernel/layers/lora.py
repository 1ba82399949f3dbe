"""Low-rank adapters on linear layers."""

import torch
from torch import Tensor, nn

from ..distributed.sharding import whole
from ..ops.matmul import linear_of, matmul
from ..weights.factors import Factors


class LoraLinear(nn.Module):
    """Takes a linear layer's place and keeps its tensors' names. At rank 0 it has only finished phases' adapters."""

    def __init__(self, base: nn.Linear, rank: int, alpha: float, generator: torch.Generator) -> None:
        super().__init__()
        self.weight = base.weight
        self.bias = base.bias
        self.rank = rank
        self.enabled = True
        self.finished: list[Factors] = []
        """Finished phases' adapters count as part of the weight, so they are never switched off."""
        if rank == 0:
            return
        self.scale = alpha / rank
        bound = base.in_features**-0.5
        # Drawn on the CPU, so that a seed gives the same start on every device.
        start = torch.empty(rank, base.in_features).uniform_(-bound, bound, generator=generator)
        self.lora_A = nn.Parameter(start)
        self.lora_B = nn.Parameter(torch.zeros(base.out_features, rank))

    def terms(self) -> list[Factors]:
        """The finished adapters, and then the current one."""
        return [*self.finished, Factors(self.lora_A, self.lora_B, self.scale)] if self.rank else self.finished

    def active_terms(self) -> list[Factors]:
        """The terms that are switched on, which are a prefix of `terms`."""
        return self.terms() if self.enabled else self.finished

    def forward(self, inputs: Tensor) -> Tensor:
        # Adapters first: recomputation stops at the last tensor that it needs, and so skips the wide matmul.
        additions = [matmul(matmul(inputs, down) * scale, up) for down, up, scale in self.active_terms()]
        outputs = linear_of(self, inputs)
        # Summed while they are small, so that the output is rounded once.
        return outputs.add_(sum(additions[1:], additions[0])) if additions else outputs

    def factors(self) -> Factors:
        """A float32 copy on the CPU. Under FSDP this is a collective, so every rank must call it."""
        down, up = (whole(half).to("cpu", torch.float32, copy=True) for half in (self.lora_A, self.lora_B))
        return Factors(down, up, self.scale)

    def delta(self) -> Tensor:
        return (whole(self.lora_B) @ whole(self.lora_A)) * self.scale
