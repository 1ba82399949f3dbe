"""The passes over memory between matmuls. Each `NAME_triton.py` holds the kernels for the torch twins in `NAME.py`."""
