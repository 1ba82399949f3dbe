import os

import torch

# Triton reads this as it is imported. With it, `compilation="on"` runs the real kernels on a CPU.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
