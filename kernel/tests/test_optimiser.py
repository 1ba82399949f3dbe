from typing import Any

import torch
from gainchain_kernel.distributed.group import Group
from gainchain_kernel.train.optimiser import Optimiser
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


class HostReads(TorchDispatchMode):
    """Counts the reads of a value, each of which would wait for a GPU."""

    count = 0

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += operation is torch.ops.aten._local_scalar_dense.default
        return operation(*args, **(kwargs or {}))


def test_a_limited_step_reads_no_value_on_the_host() -> None:
    tensors = {name: nn.Parameter(torch.ones(4, 4)) for name in ("mlp.ttt_conv.weight", "mlp.down_proj.weight")}
    optimiser = Optimiser(tensors, Group())
    with HostReads() as reads:
        for _ in range(2):
            for tensor in tensors.values():
                tensor.grad = torch.full_like(tensor, 100)
            optimiser.step({"default": 0.1}, 0, 1, ttt_step_limit=1.6)
    assert reads.count == 0
    assert torch.allclose(tensors["mlp.ttt_conv.weight"], torch.tensor(1 - 2 * 1.6 / 1600))
