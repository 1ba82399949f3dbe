"""A prompt and its samples, from when the scheduler takes it until the last of them has ended."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..layers.packing import KVCache
from ..protocol.messages import Prompt, SamplingParams
from .prefix_cache import ChunkedRow
from .sampler import Sample
from .structured_output import Schemas


@dataclass(eq=False)
class Request:
    id: int
    prompt: Prompt
    params: SamplingParams
    schemas: Schemas | None
    row: ChunkedRow
    prefill_tokens: int
    """What the request counts for in a prefill pass. It must not depend on what is cached."""
    reserved_tokens: int
    """The room in the KV cache that is set aside for each sample."""
    unread_chunks: Iterator[tuple[KVCache, int]] = field(init=False)
    kv_cache: KVCache = field(default_factory=KVCache)
    """Of the chunks that are prefilled, until the runner takes them."""
    computed_tokens: int = 0
    """The prompt's other tokens came from the prefix cache."""
    live_samples: list[Sample] = field(default_factory=list)
    given_scores: list[float] = field(default_factory=list)

    @cached_property
    def samples(self) -> list[Sample]:
        """Made on first use, since a call may have thousands waiting, each with a copy of its schema's matcher."""
        return [Sample.of(self.prompt, branch, self.params, self.schemas) for branch in range(self.params["samples"])]

    def output(self) -> dict[str, Any]:
        return {"samples": [sample.tokens for sample in self.samples], "given": array("d", self.given_scores)}

    def take_deltas(self) -> Iterator[dict[str, Any]]:
        """Each sample's tokens since the last call."""
        for sample in self.samples:
            if sample.sent_tokens < len(sample.tokens):
                yield {
                    "id": self.id,
                    "sample": sample.branch,
                    "tokens": sample.tokens[sample.sent_tokens :],
                    "logprobs": sample.logprobs[sample.sent_tokens :],
                    "hasEnded": not sample.is_live,
                    "computed": self.computed_tokens,
                }
                sample.sent_tokens = len(sample.tokens)
