"""The Triton kernels. A torch twin in ops/ names its file here with `@with_kernel`, and has a namesake in it."""
