"""The socket to the controller: calls in; replies, progress and heartbeats out."""

import os
import queue
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from ..protocol import wire

HEARTBEAT_SECONDS = 0.5


class Connection:
    def __init__(self, path: str) -> None:
        self.calls: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.cancelled_call = -1
        self.on_cancel: Callable[[int], None] = lambda _: None
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(path)
        self._sending = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._beat, daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        frame = wire.encode(message)
        with self._sending:
            self._socket.sendall(frame)

    def _listen(self) -> None:
        stream = self._socket.makefile("rb")
        try:
            while True:
                message = wire.read(stream)
                if message["type"] == "cancel":
                    self.cancelled_call = message["id"]
                    self.on_cancel(message["id"])
                else:
                    self.calls.put(message)
        finally:
            # Nobody is left to take a result, so don't wait for the call in flight. As a failure, so that
            # torchrun ends the other ranks.
            os._exit(1)

    def _beat(self) -> None:
        while True:
            self.send({"type": "heartbeat"})
            time.sleep(HEARTBEAT_SECONDS)
