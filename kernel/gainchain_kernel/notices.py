"""Warnings for the user. They go by standard output, which reaches the controller from every rank."""

import os
import sys


def warn(message: str) -> None:
    os.write(sys.stdout.fileno(), f"gainchain-warning: {' '.join(message.split())}\n".encode())
