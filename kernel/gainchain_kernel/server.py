"""Runs the controller's calls on the engine, one at a time."""

import errno
import os
import time
import traceback
from typing import Any

import torch
from safetensors import SafetensorError

from .connection import Connection
from .engine import Engine
from .errors import BadCheckpointError, CancelledError

PROGRESS_SECONDS = 0.25


class CallProgress:
    """Counts a call's tokens for the controller, and is where the call learns it was cancelled."""

    def __init__(self, connection: Connection, call: int) -> None:
        self.connection, self.call = connection, call
        self.tokens = 0.0
        self.sent_at = time.monotonic()

    def __call__(self, tokens: float) -> None:
        if self.connection.cancelled_call == self.call:
            raise CancelledError
        self.tokens += tokens
        if time.monotonic() - self.sent_at >= PROGRESS_SECONDS:
            self.sent_at = time.monotonic()
            self.connection.send({"type": "progress", "id": self.call, "tokens": round(self.tokens)})


def kind_of(error: Exception) -> str:
    if isinstance(error, CancelledError):
        return "cancelled"
    # The CPU allocator and safetensors have no exception classes for these two.
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
        return "out-of-memory"
    if any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT)):
        return "disk-full"
    if isinstance(error, BadCheckpointError):
        return "bad-checkpoint"
    # After a device fault every later call in this process fails too, but a new process may work.
    if isinstance(error, torch.AcceleratorError):
        return "crash"
    return "bad-checkpoint" if isinstance(error, SafetensorError) and "deserializing" in str(error) else "failed"


def serve(connection: Connection) -> None:
    engine = Engine()
    while True:
        call = connection.calls.get()
        engine.progress = CallProgress(connection, call["id"])
        reply: dict[str, Any]
        try:
            reply = {"type": "result", "value": getattr(engine, call["method"])(**call["arguments"])}
        except Exception as error:
            reply = {"type": "error", "kind": kind_of(error), "message": str(error) or type(error).__name__}
            if reply["kind"] != "cancelled":
                traceback.print_exc()
        connection.send({"id": call["id"], **reply})
