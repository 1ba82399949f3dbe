import os
import sys

import torch

# Triton reads this as it is imported. With it, `compilation="on"` runs the real kernels on a CPU.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# The Triton kernels are the default on a GPU, so their tests may skip only where Triton has no build.
if sys.platform == "linux":
    import triton  # noqa: F401
