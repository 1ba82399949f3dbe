"""Chooses between a tuned path, such as a Triton kernel, and its plain twin, and compares them before first use."""

import os
from collections.abc import Callable, Hashable, Iterator
from functools import cache, wraps
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..protocol import heartbeat
from ..protocol.heartbeat import warn

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

CHECKED_ROWS = 16
# As a share of a tensor's norm. The twins round intermediate values, and the kernels don't.
TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.02, torch.float8_e4m3fn: 0.06}


class KernelMismatchError(RuntimeError):
    pass


def tensors_in(result: Any) -> Iterator[Tensor]:
    if isinstance(result, Tensor):
        yield result
    elif hasattr(result, "filled"):
        yield from result.filled()
    elif isinstance(result, tuple | list):
        for item in result:
            yield from tensors_in(item)


def compare(actual: Any, expected: Any, tolerance: float) -> None:
    """A float32 result of narrower inputs, such as a scale, gets the tolerance of the tensors beside it."""
    pairs = list(zip(tensors_in(actual), tensors_in(expected), strict=True))
    shared = max(
        [tolerance, *(TOLERANCE.get(reference.dtype, 0) for _, reference in pairs if reference.element_size() > 1)]
    )
    for result, reference in pairs:
        if result.shape != reference.shape:
            raise KernelMismatchError(f"its result has the shape {list(result.shape)}")
        # Values that aren't finite come from the model's state, and are reported elsewhere.
        is_finite = reference.float().isfinite()
        error, size = (
            values.where(is_finite, 0).norm() for values in (result.float() - reference.float(), reference.float())
        )
        if not error <= max(shared, TOLERANCE.get(reference.dtype, 0)) * size:
            raise KernelMismatchError(f"it is off by {error / size:.1e} from its twin")


class Kernels:
    def __init__(self) -> None:
        self.configure(torch.device("cpu"), "off")

    def configure(self, device: torch.device, compilation: str) -> None:
        can_run = device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
        self.enabled = can_run and compilation != "off"
        self.are_required = compilation == "on"
        self.checked: dict[tuple[str, Hashable], bool] = {}

    def trusts(
        self, name: str, signature: Hashable, tuned: Callable[[], Any], twin: Callable[[], Any], tolerance: float = 0
    ) -> bool:
        """Whether the tuned path may be used. The two are run only for a signature that is new."""
        if (name, signature) not in self.checked:
            expected = twin()
            fault = None
            try:
                compare(tuned(), expected, tolerance)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                # Triton fails in many ways, most often for want of a C compiler.
                fault = f"The tuned path for {name} can't be used: {str(error).strip()[-300:].rstrip('.')}."
                if self.are_required:
                    raise KernelMismatchError(f"{fault} Set engine.compile to auto or off.") from error
                warn(f"{fault} Going on with plain torch operations, which are slower.")
            self.checked[name, signature] = fault is None
            heartbeat.advance()
        return self.checked[name, signature]

    def passes(self, name: str, signature: Hashable, kernel: Callable[[], Any], twin: Callable[[], Any]) -> bool:
        """`trusts` for a Triton kernel. A failure turns all off, since a CUDA graph can't hold some of the twins."""
        self.enabled = self.enabled and self.trusts(name, signature, kernel, twin)
        return self.enabled


kernels = Kernels()


@cache
def triton_module(name: str) -> Any:
    """Imported on first use, since a CPU build of torch comes without Triton."""
    return import_module(f"{__package__}.triton.{name}")


def signature_of(argument: Any) -> Hashable:
    if isinstance(argument, Tensor):
        return argument.dtype, argument.shape[1:]
    return tuple(map(signature_of, argument)) if isinstance(argument, tuple | list) else argument


def first_rows(*arguments: Any) -> Any:
    """Every matrix has a row for each token. Weights are vectors, and stay whole."""
    return tree_map_only(Tensor, lambda tensor: tensor[:CHECKED_ROWS] if tensor.dim() > 1 else tensor, arguments)


def with_kernel(
    module: str, small_input: Callable[..., Any] = first_rows
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Makes a function the twin of its namesake in triton/`module`.py. Neither may change its arguments."""

    def decorate(twin: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        def kernel(*arguments: Any) -> Any:
            return getattr(triton_module(module), twin.__name__)(*arguments)

        def on_small_input(function: Any, arguments: Any) -> Callable[[], Any]:
            return lambda: function(*small_input(*arguments))

        @wraps(twin)
        def dispatch(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            uses_kernel = kernels.enabled and kernels.passes(
                twin.__name__,
                signature_of(arguments),
                on_small_input(kernel, arguments),
                on_small_input(twin, arguments),
            )
            result: Result = kernel(*arguments, **named) if uses_kernel else twin(*arguments, **named)
            return result

        return dispatch

    return decorate
