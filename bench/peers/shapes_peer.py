"""LoRA steps with loss on every token, by transformers and PEFT at their fastest: with Liger, where a GPU has it."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import groupby
from typing import Any

import torch
from peer_common import Job, adapters, copy_adapters, loaded, now, serve
from peft import get_peft_model


def passes_of(rows: list[list[int]], most_tokens: int) -> Iterator[torch.Tensor]:
    """Only rows of one length share a pass, so that no time goes to padding or to a mask."""
    for length, alike in groupby(sorted(rows, key=len), key=len):
        yield from torch.tensor(list(alike)).split(max(1, most_tokens // length))


def timed_steps(job: Job, model: Any, batch: Job) -> Job:
    passes = [tokens.to(job["device"]) for tokens in passes_of(batch["rows"], job["passTokens"])]
    if max(tokens.numel() for tokens in passes) > job["passTokens"]:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    else:
        model.gradient_checkpointing_disable()
    trained = [tensor for tensor in model.parameters() if tensor.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=0, weight_decay=0, fused=True)
    targets = sum(len(row) - 1 for row in batch["rows"])
    seconds = []
    for _ in range(batch["steps"]):
        started = now()
        for tokens in passes:
            mean_loss = model(input_ids=tokens, labels=tokens, use_cache=False).loss
            (mean_loss * (tokens[:, 1:].numel() / targets)).backward()
        norm = torch.nn.utils.clip_grad_norm_(trained, 1)
        optimiser.step()
        optimiser.zero_grad()
        seconds.append(now() - started)
    return {"seconds": seconds, "gradNorm": norm.item()}


def shapes(job: Job) -> Job:
    has_liger = job["device"] == "cuda" and find_spec("liger_kernel") is not None
    if has_liger:
        from liger_kernel.transformers import apply_liger_kernel_to_llama, apply_liger_kernel_to_qwen3

        apply_liger_kernel_to_llama()
        apply_liger_kernel_to_qwen3()
    # Adapters in the model's own precision are PEFT's fastest setting.
    model = get_peft_model(loaded(job, job["model"]), adapters(), autocast_adapter_dtype=False).train()
    copy_adapters(job, model)
    return {"hasLiger": has_liger, "batches": [timed_steps(job, model, batch) for batch in job["batches"]]}


if __name__ == "__main__":
    serve({"shapes": shapes})
