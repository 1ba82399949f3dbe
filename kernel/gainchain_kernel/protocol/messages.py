"""The shapes of what the controller sends. src/engines/contract.ts documents them."""

from collections.abc import Callable, Sequence
from typing import Literal, NotRequired, TypedDict

Progress = Callable[[float], None]
Adapters = bool | Literal["teacher"]


def no_progress(_: float) -> None:
    pass


class TttConfig(TypedDict):
    layers: list[int]
    chunk: int
    rate: float
    projection: bool
    target: Literal["hidden_states", "input_embed"]
    updateCap: float | None


class LoraConfig(TypedDict):
    rank: int
    alpha: float
    layers: list[int]
    modules: list[str]


class PhaseOptions(TypedDict, total=False):
    tttStart: Literal["next-token"]
    ridge: list[int]
    prefix: int
    teacherRate: float


class PhaseSetup(PhaseOptions):
    seed: int
    lora: LoraConfig | None
    ttt: TttConfig | None
    tensors: list[str] | Literal["all"]


class RidgeWrite(TypedDict):
    rate: float
    damping: float


class Lead(TypedDict, total=False):
    earlier: list[Sequence[int]]
    fresh: bool


class Targets(TypedDict):
    positions: Sequence[int]
    tokens: Sequence[int]
    weights: Sequence[float]


class Row(Lead, total=False):
    tokens: Sequence[int]
    targets: Targets
    nextTokenWeight: float
    positions: Sequence[int]


class Schema(TypedDict):
    json: str
    stringTokens: int | None


class PromptOptions(Lead, total=False):
    schema: Schema
    continues: bool


class Prompt(PromptOptions):
    tokens: Sequence[int]
    seed: int


class SamplingOptions(TypedDict, total=False):
    bias: list[tuple[int, float]]
    presencePenalty: float
    frequencyPenalty: float
    logprobs: int


class SamplingParams(SamplingOptions):
    samples: int
    maxNewTokens: int
    temperature: float
    topP: float
    stopTokens: list[int]
    given: list[list[int]]


class DecodeRequest(Prompt):
    id: int
    cacheSalt: NotRequired[str]
    decoding: SamplingParams


class CancelledError(Exception):
    """The controller no longer wants the result of the call in flight."""


class BadCheckpointError(Exception):
    """A checkpoint's files don't match its config."""


class BadSchemaError(Exception):
    """No reply can be held to it."""
