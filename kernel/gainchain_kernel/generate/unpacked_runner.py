"""Decoding for models that can't be packed: a prompt at a time, its branches as one batch, in transformers' cache."""

from array import array
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from ..layers.packing import KVCache, Pack, Span, pack_documents
from ..models.transformers_backend import TransformersModel
from ..protocol.messages import Progress, Prompt
from .sampler import Sample, extend

CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class Branches:
    """The continuations of one prompt. Without a cache that can branch, each step reads them from the start."""

    def __init__(self, model: TransformersModel, prompt: Prompt, progress: Progress) -> None:
        self.model, self.prompt = model, prompt
        # Progress is counted in prompt tokens, so after the prompt it only listens for cancellation.
        self.listen: Progress = lambda _: progress(0)
        self.cache_name = next((name for name in CACHE_NAMES if name in model.arguments), "")
        length = len(prompt["tokens"])
        self.memory = KVCache()
        pack = pack_documents([prompt["tokens"]], model.hardware.device, [self.memory], [prompt])
        # Earlier documents would pad the prompt, and the padding would enter the cache.
        caches = bool(self.cache_name) and len(pack.spans) == 1
        hidden, output = model.read(pack, torch.tensor([length - 1]), progress, use_cache=caches)
        self.first = model.log_probabilities(hidden)
        cache = getattr(output, self.cache_name, None) if caches else None
        # A model's own kind of cache may hold more than it reorders, as MiniMax's does.
        self.cache: Any = cache if type(cache) is DynamicCache else None
        self.cached: list[int] = []
        """The branch in each of the cache's rows."""

    def extend(self, texts: dict[int, list[int]]) -> Tensor:
        """The log-probabilities after each branch's tokens, of which the last is new. All are of one length."""
        model, device, count = self.model, self.model.hardware.device, len(texts)
        length = len(self.prompt["tokens"]) + len(next(iter(texts.values())))
        if self.cache is None or model.rotates_otherwise(len(self.prompt["tokens"]), length):
            documents = [[*self.prompt["tokens"], *tokens] for tokens in texts.values()]
            pack = pack_documents(documents, device, leads=[self.prompt] * count)
            ends = torch.arange(1, count + 1) * length - 1
            return model.log_probabilities(model.hidden_states(pack, ends, self.listen))
        if list(texts) != self.cached:
            rows = [self.cached.index(branch) if self.cached else 0 for branch in texts]
            self.cache.reorder_cache(torch.tensor(rows, device=device))
            self.cached = list(texts)
        newest = torch.tensor([tokens[-1] for tokens in texts.values()], device=device)
        pack = Pack(newest, torch.full_like(newest, length - 1), [Span([(branch, 1) for branch in texts], self.memory)])
        more = {self.cache_name: self.cache, "use_cache": True}
        if "position_ids" in model.arguments:
            more["position_ids"] = pack.positions[:, None]
        return model.log_probabilities(model.read(pack, torch.arange(count), self.listen, **more)[0])


class Writer:
    """One prompt's samples, and its given continuations, which are numbered after them."""

    def __init__(self, branches: Branches, samples: list[Sample], given: list[list[int]]) -> None:
        self.branches, self.samples, self.given = branches, samples, given
        self.texts = [*(sample.tokens for sample in samples), *([] for _ in given)]
        self.totals = array("d", [0] * len(given))
        self._write(list(range(len(self.texts))), branches.first.expand(len(self.texts), -1))

    def live(self) -> list[int]:
        given = enumerate(self.given, len(self.samples))
        unfinished = [branch for branch, tokens in given if len(self.texts[branch]) < len(tokens)]
        return [sample.branch for sample in self.samples if sample.goes_on] + unfinished

    def _write(self, live: list[int], scores: Tensor) -> None:
        sampled = [self.samples[branch] for branch in live if branch < len(self.samples)]
        extend(sampled, scores[: len(sampled)])
        for branch, own in zip(live[len(sampled) :], scores[len(sampled) :], strict=True):
            token = self.given[branch - len(self.samples)][len(self.texts[branch])]
            self.texts[branch].append(token)
            self.totals[branch - len(self.samples)] += own[token].item()

    def step(self) -> None:
        live = self.live()
        self._write(live, self.branches.extend({branch: self.texts[branch] for branch in live}))


def sample_unpacked(
    model: TransformersModel, prompt: Prompt, samples: list[Sample], given: list[list[int]], progress: Progress
) -> dict[str, Any]:
    writer = Writer(Branches(model, prompt, progress), samples, given)
    while writer.live():
        writer.step()
    return {"samples": [own.tokens for own in samples], "given": writer.totals}
