"""Sets up the device, and chooses the precision and whether to use Triton kernels and CUDA graphs."""

import ctypes
import platform
import resource
import sys
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypedDict

import torch

from ..ops.dispatch import kernels
from .group import Group

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
FP8_CAPABILITY = (8, 9)
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """glibc gives a step's activations back to the system, and faulting them in again takes a fifth of the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)


def release_freed_memory() -> None:
    """Before loading or writing a model, whose tensors would otherwise come on top of what training has freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def peak_resident_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    # On Linux getrusage starts from the size of the process that started this one.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def runtime_bytes() -> int:
    """The memory of Python and the libraries that any model needs."""
    import_module("transformers.modeling_utils")
    import_module("transformers.models.auto.modeling_auto")
    return peak_resident_bytes()


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    compiles: bool
    fp8: bool = False
    """For the frozen weights' matmuls in training."""

    @staticmethod
    def choose(device: str, precision: str, compilation: str, matmul: str | None, local_rank: int) -> "Hardware":
        if device == "cuda":
            torch.cuda.set_device(local_rank)
            device = f"cuda:{local_rank}"
        else:
            keep_freed_memory()
        if precision == "auto":
            native = device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False)
            precision = "bfloat16" if native else "float32"
        compiles = compilation == "on" or (compilation == "auto" and device != "cpu")
        if matmul == "fp8" and device != "cpu" and torch.cuda.get_device_capability() < FP8_CAPABILITY:
            raise ValueError(f"engine.matmul is fp8, which {torch.cuda.get_device_name()} lacks. Remove it.")
        kernels.configure(torch.device(device), compilation)
        return Hardware(torch.device(device), precision, compiles, matmul == "fp8")

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> AbstractContextManager[Any]:
        # The cache would hold a bf16 copy of every trained weight for a whole pass.
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False)

    def peak_bytes(self) -> int:
        """The peak since the process began: of tensors on a GPU, and of the whole process on the CPU."""
        if self.is_gpu:
            return torch.cuda.max_memory_allocated(self.device)
        return peak_resident_bytes()

    def free_bytes(self) -> int | None:
        return torch.cuda.mem_get_info(self.device)[0] if self.is_gpu else None

    def describe(self) -> dict[str, Any]:
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count() if self.is_gpu else 0))
        return {
            "device": self.device.type,
            "precision": self.precision,
            "runtimeBytes": runtime_bytes(),
            "threads": torch.get_num_threads(),
            "gpus": [{"name": gpu.name, "bytes": gpu.total_memory} for gpu in gpus],
            "versions": {
                "python": platform.python_version(),
                "torch": str(torch.__version__),
                "transformers": version("transformers"),
            },
        }


class NoGpu(TypedDict):
    reason: str
    isPresent: bool
    """Whether torch found a GPU or a driver that it can't use, as against nothing at all."""


def try_gpu(local_rank: int) -> NoGpu | None:
    """torch counts GPUs that it can't use, and may have no code for one that is available. So this runs a kernel."""
    subject = f"torch {torch.__version__}"
    try:
        # torch gives its reason, such as an old driver, only as a warning.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            is_available = torch.cuda.is_available()
        if not is_available:
            detail = str(caught[0].message).split(" (Triggered internally")[0] if caught else ""
            return {"reason": f"{subject} sees no GPU. {detail}".strip(), "isPresent": bool(detail)}
        torch.cuda.set_device(min(local_rank, torch.cuda.device_count() - 1))
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        detail = str(error).partition("\n")[0].rstrip(".")
        return {"reason": f"{subject} can't compute on the GPU: {detail}.", "isPresent": True}
    return None


def why_no_gpu(group: Group) -> NoGpu | None:
    """The ranks decide together, since one that went another way would leave the rest waiting for it."""
    fault = try_gpu(group.local_rank)
    ranks = group.all_gather(
        {"fault": fault, "place": group.local_rank, "gpus": 0 if fault else torch.cuda.device_count()}
    )
    faults: list[NoGpu] = [rank["fault"] for rank in ranks if rank["fault"]]
    if faults:
        return {"reason": faults[0]["reason"], "isPresent": faults[0]["isPresent"] or len(faults) < len(ranks)}
    for rank in ranks:
        if rank["place"] >= rank["gpus"]:
            raise RuntimeError(f"engine.processes is more than the {rank['gpus']} GPUs that torch sees")
    return None
