"""One continuation of a prompt, and how its next token is drawn."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..ops.copies import to_device
from ..ops.kv_pages import BlockTable
from ..ops.sampler import sample_tokens
from ..protocol.messages import Prompt, SamplingParams
from .fast_decoding import FastTrack
from .structured_output import Guide, Schemas

# Finite, since the controller gets log-probabilities as JSON.
LEAST_LOG_PROBABILITY = -9999.0
LOGIT_CONTROLS = ("bias", "presencePenalty", "frequencyPenalty")


@dataclass(eq=False)
class Sample:
    branch: int
    draws: random.Random
    """One generator for each sample, so that its tokens don't depend on the batch."""
    params: SamplingParams
    guide: Guide | None
    tokens: list[int] = field(default_factory=list)
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    block_tables: list[BlockTable] = field(default_factory=list)
    """All but the last are shared with other samples."""
    fast: FastTrack | None = None
    is_aborted: bool = False
    sent_tokens: int = 0

    @staticmethod
    def of(prompt: Prompt, branch: int, params: SamplingParams, schemas: Schemas | None) -> "Sample":
        guide = None
        if "schema" in prompt:
            assert schemas
            guide = Guide(schemas, prompt["schema"]["json"], params["maxNewTokens"], prompt["schema"]["stringTokens"])
        return Sample(branch, random.Random(f"{prompt['seed']}/{branch}"), params, guide)

    @property
    def tokens_left(self) -> int:
        return self.params["maxNewTokens"] - len(self.tokens)

    @property
    def is_live(self) -> bool:
        if self.is_aborted or (self.guide and self.guide.has_failed):
            return False
        return self.tokens_left > 0 and self.tokens[-1] not in self.params["stopTokens"]

    @property
    def is_plain(self) -> bool:
        """Whether the device can pick its next token before the host has seen the last."""
        return not self.guide and "logprobs" not in self.params and not any(map(self.params.get, LOGIT_CONTROLS))

    def process_logits(self, scores: Tensor) -> Tensor:
        """Applies the logit bias, the penalties and the schema's mask."""
        changes = list(self.params.get("bias", []))
        presence = self.params.get("presencePenalty", 0)
        frequency = self.params.get("frequencyPenalty", 0)
        if presence or frequency:
            changes += [(token, -presence - frequency * times) for token, times in Counter(self.tokens).items()]
        if changes:
            tokens, sizes = zip(*changes, strict=True)
            scores = scores.index_add(0, torch.tensor(tokens, device=scores.device), scores.new_tensor(sizes))
        return scores.where(self.guide.allowed(len(scores)).to(scores.device), -torch.inf) if self.guide else scores

    def append(self, token: int, raw_scores: Tensor) -> None:
        self.tokens.append(token)
        if self.guide:
            self.guide.advance(token)
        if "logprobs" in self.params:
            finite = raw_scores.clamp(min=LEAST_LOG_PROBABILITY)
            top = finite.topk(self.params["logprobs"])
            likeliest = list(zip(top.indices.tolist(), top.values.tolist(), strict=True))
            self.logprobs.append({"logprob": finite[token].item(), "top": likeliest})


def draw_tokens(samples: Sequence[Sample], scores: Tensor) -> Tensor:
    settings = [(sample.draws.random(), sample.params["temperature"], sample.params["topP"]) for sample in samples]
    return sample_tokens(scores, to_device(torch.tensor(settings, dtype=torch.float32), scores.device))


def append_tokens(samples: Sequence[Sample], scores: Tensor) -> None:
    """Draws a token for each sample from its row of log-probabilities. This waits for the device."""
    if not samples:
        return
    rows = scores.unbind()
    if not all(sample.is_plain for sample in samples):
        scores = torch.stack([sample.process_logits(row) for sample, row in zip(samples, rows, strict=True)])
    for sample, token, row in zip(samples, draw_tokens(samples, scores).tolist(), rows, strict=True):
        sample.append(token, row)
