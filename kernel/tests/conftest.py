import contextlib
import dataclasses
import os
import sys

import torch

# Triton reads this as it is imported. With it, `compilation="on"` runs the real kernels on a CPU.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# The Triton kernels are the default on a GPU, so their tests may skip only where Triton has no build.
if sys.platform == "linux":
    from triton.runtime import interpreter

    # For each integer operation the interpreter computes an overflow check, which it reads only in debug mode.
    # Another release of Triton may keep the option elsewhere, and is then only slower.
    with contextlib.suppress(AttributeError, TypeError):
        builder = interpreter.interpreter_builder
        builder.options = dataclasses.replace(builder.options, sanitize_overflow=builder.options.debug)
