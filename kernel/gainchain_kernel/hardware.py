"""Chooses the device and precision, and says how much memory they leave."""

import os
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import torch

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @staticmethod
    def choose(device: str, precision: str) -> "Hardware":
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if device == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(f"engine.device is cuda, but torch {torch.__version__} sees no GPU")
        if precision == "auto":
            native = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
            precision = "bfloat16" if native else "float32"
        return Hardware(torch.device(device), precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> AbstractContextManager[Any]:
        # The cache would hold a bf16 copy of every trained weight for a whole pass.
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False)

    def activation_budget(self) -> int:
        """Bytes that a backward pass may keep. The rest is left for one layer's work and the logits."""
        if self.is_gpu:
            total: int = torch.cuda.get_device_properties(self.device).total_memory
            return (total - torch.cuda.memory_allocated(self.device)) // 2
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4

    def describe(self) -> dict[str, Any]:
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return {
            "device": self.device.type,
            "precision": self.precision,
            "threads": torch.get_num_threads(),
            "gpus": [{"name": gpu.name, "bytes": gpu.total_memory} for gpu in gpus],
            "versions": {
                "python": platform.python_version(),
                "torch": str(torch.__version__),
                "transformers": version("transformers"),
            },
        }
