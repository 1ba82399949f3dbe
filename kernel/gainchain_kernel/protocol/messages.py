"""What the controller sends, which src/engines/contract.ts documents, and the errors that it tells apart."""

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


class PhaseSetup(TypedDict):
    seed: int
    lora: LoraConfig | None
    ttt: TttConfig | None
    tensors: list[str] | Literal["all"]
    tttStart: NotRequired[Literal["next-token"]]
    ridge: NotRequired[list[int]]
    prefix: NotRequired[int]
    teacherRate: NotRequired[float]


class RidgeWrite(TypedDict):
    rate: float
    damping: float


class Lead(TypedDict, total=False):
    """Where a row's fast weights start: after `earlier` documents, and if `fresh` without the carried ones."""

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
    next: Sequence[int]
    """For each of `positions`, a token that is scored beside the likeliest."""


class Schema(TypedDict):
    json: str
    stringTokens: int | None


class Prompt(Lead):
    tokens: Sequence[int]
    seed: int
    schema: NotRequired[Schema]
    continues: NotRequired[bool]


class LogitControls(TypedDict, total=False):
    bias: list[tuple[int, float]]
    presencePenalty: float
    frequencyPenalty: float
    logprobs: int


class SamplingParams(LogitControls):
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
    """Decoding can't be constrained to the JSON schema."""
