"""One training step of a model with no real tensors, to see the most bytes that they would take at once."""

import json
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig, AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).parents[2] / "kernel"))

from gainchain_kernel.distributed.hardware import Hardware
from gainchain_kernel.layers.packing import pack_documents
from gainchain_kernel.models.attach import attach
from gainchain_kernel.models.decoder_layer import RecomputePolicy
from gainchain_kernel.models.model import Model
from gainchain_kernel.train.loss import BlockTargets, loss_gradient


class Tracker(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def track(self, values):
        for tensor in values:
            if isinstance(tensor, torch.Tensor) and id(storage := tensor.untyped_storage()) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.track(tree_leaves(result))
        return result


def peak_of(config, setup, tokens, kept):
    hardware = Hardware(torch.device("cpu"), "bfloat16", False)
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config), dtype=torch.bfloat16)
    model = Model(network, SimpleNamespace(file_of={}, folder=Path("absent")), None, hardware)
    attach(model, setup)
    for module in network.modules():
        for name, tensor in module._parameters.items():
            # What `place` does, though not in place, which fake tensors can't follow.
            if tensor is not None and tensor.requires_grad:
                module._parameters[name] = torch.nn.Parameter(tensor.float())
    model.prepare()
    trained = [tensor for tensor in network.parameters() if tensor.requires_grad]
    # As in any row but a step's first: the moments and the gradients so far are there.
    held = [torch.zeros_like(tensor) for tensor in trained for _ in range(3)]
    tracker = Tracker()
    tracker.track([*network.parameters(), *held])
    for tensor, gradient in zip(trained, held[::3], strict=True):
        tensor.grad = gradient
    with tracker:
        wanted = torch.arange(tokens - 2 if setup["lora"] else 0, tokens)
        pack = pack_documents([[0] * tokens], hardware.device)
        hidden = model.hidden_states(pack, wanted, lambda _: None, [RecomputePolicy(level) for level in kept])
        # The head picks targets by their values, which fake tensors lack. One block of logits stands for it.
        first = torch.zeros(1, dtype=torch.long)
        loss_gradient(model, hidden[:1024], BlockTargets(first, first, torch.ones(1), torch.ones(len(hidden[:1024]))))
        hidden.backward(torch.zeros_like(hidden))
    return tracker.peak


with FakeTensorMode(allow_non_fake_inputs=True):
    print(json.dumps([peak_of(**case) for case in json.load(sys.stdin)]))
