"""A continuation that is being written, and how its next token is picked."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..ops.kv_pages import BlockTable
from ..ops.sampler import sample_tokens
from ..ops.transfers import to_device
from ..protocol.messages import Prompt, SamplingParams
from .fast_decoding import FastTrack
from .structured_output import Guide, Schemas

# Finite, since the controller gets them as JSON.
LEAST_LOG_PROBABILITY = -9999.0
STEERING = ("bias", "presencePenalty", "frequencyPenalty")


@dataclass(eq=False)
class Sample:
    branch: int
    draws: random.Random
    """Its own, so that it doesn't depend on what it is batched with."""
    decoding: SamplingParams
    guide: Guide | None
    tokens: list[int] = field(default_factory=list)
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    block_tables: list[BlockTable] = field(default_factory=list)
    fast: FastTrack | None = None
    is_dropped: bool = False

    @property
    def goes_on(self) -> bool:
        if self.is_dropped or (self.guide and self.guide.has_failed):
            return False
        return len(self.tokens) < self.decoding["maxNewTokens"] and self.tokens[-1] not in self.decoding["stopTokens"]

    @property
    def is_plain(self) -> bool:
        """Whether the device can pick its next token before the host has seen the last."""
        return not self.guide and "logprobs" not in self.decoding and not any(map(self.decoding.get, STEERING))

    def steered(self, scores: Tensor) -> Tensor:
        decoding = self.decoding
        changes = list(decoding.get("bias", []))
        present, frequent = decoding.get("presencePenalty", 0), decoding.get("frequencyPenalty", 0)
        if present or frequent:
            changes += [(token, -present - frequent * times) for token, times in Counter(self.tokens).items()]
        if changes:
            tokens, sizes = zip(*changes, strict=True)
            scores = scores.index_add(0, torch.tensor(tokens, device=scores.device), scores.new_tensor(sizes))
        return scores.where(self.guide.allowed(len(scores)).to(scores.device), -torch.inf) if self.guide else scores

    def append(self, token: int, scores: Tensor) -> None:
        """`scores` are the model's own, before any steering or temperature."""
        self.tokens.append(token)
        if self.guide:
            self.guide.advance(token)
        if "logprobs" in self.decoding:
            finite = scores.clamp(min=LEAST_LOG_PROBABILITY)
            top = finite.topk(self.decoding["logprobs"])
            likeliest = list(zip(top.indices.tolist(), top.values.tolist(), strict=True))
            self.logprobs.append({"logprob": finite[token].item(), "top": likeliest})


def samples_of(prompt: Prompt, decoding: SamplingParams, schemas: Schemas | None) -> list[Sample]:
    def guide() -> Guide | None:
        if "schema" not in prompt:
            return None
        assert schemas
        return Guide(schemas, prompt["schema"]["json"], decoding["maxNewTokens"], prompt["schema"]["stringTokens"])

    draws = (random.Random(f"{prompt['seed']}/{branch}") for branch in range(decoding["samples"]))
    return [Sample(branch, own, decoding, guide()) for branch, own in enumerate(draws)]


def draw_tokens(samples: Sequence[Sample], scores: Tensor) -> Tensor:
    settings = [(sample.draws.random(), sample.decoding["temperature"], sample.decoding["topP"]) for sample in samples]
    return sample_tokens(scores, to_device(torch.tensor(settings, dtype=torch.float32), scores.device))


def extend(samples: Sequence[Sample], log_probabilities: Tensor) -> None:
    """Adds a token to each, from its row."""
    if not samples:
        return
    rows, scores = log_probabilities.unbind(), log_probabilities
    if not all(sample.is_plain for sample in samples):
        scores = torch.stack([sample.steered(row) for sample, row in zip(samples, rows, strict=True)])
    for sample, token, row in zip(samples, draw_tokens(samples, scores).tolist(), rows, strict=True):
        sample.append(token, row)
