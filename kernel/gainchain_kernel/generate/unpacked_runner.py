"""Runs the scheduler's batch on a model that can't be packed: a pass for each prompt, in transformers' own cache."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from ..layers.packing import KVCache, Pack, Span, pack_documents
from ..models.transformers_backend import TransformersModel
from ..protocol.messages import Progress, Prompt
from .request import Request
from .sampler import append_tokens

CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class Branches:
    """The continuations of one prompt. Without a cache that can branch, each step reads them from the start."""

    def __init__(self, model: TransformersModel, prompt: Prompt, progress: Progress) -> None:
        self.model = model
        self.prompt = prompt
        self.check_cancelled: Progress = lambda _: progress(0)
        self.cache_name = next((name for name in CACHE_NAMES if name in model.arguments), "")
        self.kv_cache = KVCache()
        pack = pack_documents([prompt["tokens"]], model.hardware.device, [self.kv_cache], [prompt])
        # Earlier documents would pad the prompt, and the padding would enter the cache.
        use_cache = bool(self.cache_name) and len(pack.spans) == 1
        hidden, output = model.run_body(pack, torch.tensor([len(prompt["tokens"]) - 1]), progress, use_cache=use_cache)
        self.first_scores = model.log_probabilities(hidden)
        cache = getattr(output, self.cache_name, None) if use_cache else None
        # A model's special kind of cache may hold more than it reorders, as MiniMax's does.
        self.cache: Any = cache if type(cache) is DynamicCache else None
        self.cached_branches: list[int] = []
        self.length = 0
        """Of every branch that is still live."""

    def next_scores(self, texts: dict[int, list[int]]) -> Tensor:
        """The log-probabilities after each branch's tokens, of which the last is new."""
        model = self.model
        device = model.hardware.device
        length = len(self.prompt["tokens"]) + self.length
        if self.cache is None or model.changes_rope_between(len(self.prompt["tokens"]), length):
            documents = [[*self.prompt["tokens"], *tokens] for tokens in texts.values()]
            pack = pack_documents(documents, device, leads=[self.prompt] * len(texts))
            ends = torch.arange(1, len(texts) + 1) * length - 1
            return model.log_probabilities(model.hidden_states(pack, ends, self.check_cancelled))
        if list(texts) != self.cached_branches:
            rows = [self.cached_branches.index(branch) if self.cached_branches else 0 for branch in texts]
            self.cache.reorder_cache(torch.tensor(rows, device=device))
            self.cached_branches = list(texts)
        newest = torch.tensor([tokens[-1] for tokens in texts.values()], device=device)
        span = Span([(branch, 1) for branch in texts], self.kv_cache)
        pack = Pack(newest, torch.full_like(newest, length - 1), [span])
        inputs = {self.cache_name: self.cache, "use_cache": True}
        if "position_ids" in model.arguments:
            inputs["position_ids"] = pack.positions[:, None]
        hidden, _ = model.run_body(pack, torch.arange(len(texts)), self.check_cancelled, **inputs)
        return model.log_probabilities(hidden)


class UnpackedRunner:
    """Given continuations are teacher-forced beside the samples, as branches that are numbered after them."""

    def __init__(self, model: TransformersModel, given: Sequence[list[int]], progress: Progress) -> None:
        self.model = model
        self.given = given
        self.progress = progress
        self.branches: dict[Request, Branches] = {}

    def prefill(self, requests: Sequence[Request]) -> None:
        for request in requests:
            branches = self.branches[request] = Branches(self.model, request.prompt, self.progress)
            request.live_samples = request.samples
            request.given_scores = [0.0] * len(self.given)
            self._advance(request, branches.first_scores.expand(len(request.samples) + len(self.given), -1))

    def decode(self, requests: Iterable[Request]) -> None:
        for request in requests:
            branches = self.branches[request]
            texts = {sample.branch: sample.tokens for sample in request.live_samples}
            for index in self._unscored(request):
                texts[len(request.samples) + index] = self.given[index][: branches.length]
            self._advance(request, branches.next_scores(texts))

    def release_ended(self, request: Request) -> bool:
        """Returns whether the request has finished."""
        request.live_samples = [sample for sample in request.live_samples if sample.is_live]
        if request.live_samples or self._unscored(request):
            return False
        del self.branches[request]
        return True

    def _unscored(self, request: Request) -> list[int]:
        return [index for index, tokens in enumerate(self.given) if len(tokens) > self.branches[request].length]

    def _advance(self, request: Request, scores: Tensor) -> None:
        branches = self.branches[request]
        append_tokens(request.live_samples, scores[: len(request.live_samples)])
        for index, row in zip(self._unscored(request), scores[len(request.live_samples) :], strict=True):
            request.given_scores[index] += row[self.given[index][branches.length]].item()
        branches.length += 1
