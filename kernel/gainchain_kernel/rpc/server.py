"""Runs the controller's calls on every rank's engine, one at a time."""

import errno
import os
import re
import sys
import time
import traceback
from array import array
from collections.abc import Sequence
from typing import Any

import torch
from safetensors import SafetensorError

from ..distributed.group import Group
from ..engine import Engine
from ..protocol.messages import BadCheckpointError, BadSchemaError, CancelledError
from .connection import Connection

PROGRESS_SECONDS = 0.25
# The calls whose rows are scattered among the ranks, each with the argument that has the rows.
ROWS_ARGUMENT = {
    "forward_backward": "rows",
    "score": "rows",
    "score_top": "rows",
    "sample": "prompts",
    "read_fast_weights": "rows",
}

# Only torch's GPU allocator has an exception class for this. These are the words of CUDA, Triton and NCCL, of cuBLAS,
# cuSOLVER and cuDNN, and of torch's CPU allocator, C++ and mmap.
OUT_OF_MEMORY = re.compile(
    r"out of memory|Failed to CUDA \w*alloc|_ALLOC(ATION)?_FAILED|(can't|Cannot) allocate memory|bad_alloc"
)


class CallProgress:
    """Counts a call's tokens for the controller, and is where the call learns it was cancelled."""

    def __init__(self, connection: Connection | None, group: Group, call: int) -> None:
        self.connection = connection
        self.group = group
        self.call = call
        self.tokens = 0.0
        self.sent_at = time.monotonic()
        self.heard_of_cancel = False

    def is_cancelled(self) -> bool:
        return self.connection.cancelled_call == self.call if self.connection else self.heard_of_cancel

    def __call__(self, tokens: float) -> None:
        self.tokens += tokens
        if time.monotonic() - self.sent_at < PROGRESS_SECONDS:
            return
        self.sent_at = time.monotonic()
        if self.connection:
            # The ranks have about equal shares.
            self.connection.send({"type": "progress", "tokens": round(self.tokens * self.group.size)})
        else:
            self.heard_of_cancel = self.group.cancelled_call() == self.call


def kind_of(error: Exception) -> str:
    if isinstance(error, BadCheckpointError):
        return "bad-checkpoint"
    if isinstance(error, BadSchemaError):
        return "bad-schema"
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or OUT_OF_MEMORY.search(str(error)):
        return "out-of-memory"
    # safetensors has no exception class for a full disk.
    if any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT)):
        return "disk-full"
    # After a device fault every later call in this process fails too, but a new process may work.
    if isinstance(error, torch.AcceleratorError):
        return "crash"
    return "bad-checkpoint" if isinstance(error, SafetensorError) and "deserializing" in str(error) else "failed"


def attempt(engine: Engine, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"type": "result", "value": getattr(engine, method)(**arguments)}
    except CancelledError:
        return {"type": "error", "kind": "cancelled", "message": ""}
    except Exception as error:
        traceback.print_exc()
        failure = {"type": "error", "kind": kind_of(error), "message": str(error) or type(error).__name__}
        if engine.has_collectives(method):
            # The other ranks are waiting for this one's tensors, and only its end releases them.
            print(f"gainchain-fatal {failure['kind']}: {failure['message']}", file=sys.stderr, flush=True)
            os._exit(1)
        return failure


def serve(connection: Connection | None, group: Group) -> None:
    engine = Engine(group)
    if connection:
        connection.on_cancel = group.cancel
    while True:
        call = group.all_gather(connection.calls.get() if connection else {})[0]
        progress = CallProgress(connection, group, call["id"])
        engine.report = progress
        engine.is_cancelled = progress.is_cancelled
        scatter = ScatterGather(call, group.size)
        outcomes = group.all_gather(attempt(engine, call["method"], scatter.arguments_of(group.rank)))
        failure = next((outcome for outcome in outcomes if outcome["type"] == "error"), None)
        if connection:
            connection.send(failure or {"type": "result", "value": scatter.gather(outcomes)})


def balance_rows(lengths: Sequence[int], ranks: int) -> list[list[int]]:
    """Each rank's rows: the longest first, each to the rank with the fewest tokens so far."""
    rows_by_rank: list[list[int]] = [[] for _ in range(ranks)]
    loads = [0] * ranks
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        rank = loads.index(min(loads))
        rows_by_rank[rank].append(row)
        loads[rank] += lengths[row]
    return [sorted(rows) for rows in rows_by_rank]


class ScatterGather:
    def __init__(self, call: dict[str, Any], ranks: int) -> None:
        self.arguments: dict[str, Any] = call["arguments"]
        self.name = ROWS_ARGUMENT.get(call["method"], "")
        self.rows_by_rank = balance_rows([len(row["tokens"]) for row in self.arguments.get(self.name, [])], ranks)

    def arguments_of(self, rank: int) -> dict[str, Any]:
        if not self.name:
            return self.arguments
        return {**self.arguments, self.name: [self.arguments[self.name][row] for row in self.rows_by_rank[rank]]}

    def gather(self, outcomes: list[dict[str, Any]]) -> Any:
        """Puts the rows' results back in order. For a call without rows, returns the first result that any rank has."""
        values = [outcome["value"] for outcome in outcomes]
        if not self.name:
            return next((value for value in values if value is not None), None)
        by_row = {
            row: result
            for rows, rank_results in zip(self.rows_by_rank, values, strict=True)
            for row, result in zip(rows, rank_results, strict=True)
        }
        results = [by_row[row] for row in range(len(by_row))]
        return array(values[0].typecode, results) if isinstance(values[0], array) else results
