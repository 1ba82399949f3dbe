"""Each file has the Triton kernels for the torch twins in the file of the same name in ops/."""
