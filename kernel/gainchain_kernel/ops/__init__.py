"""Tensor operations that know nothing of a model. Those under `@with_kernel` are the twins of Triton kernels."""
