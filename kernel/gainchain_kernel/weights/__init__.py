"""Tensors in safetensors files, with a chain's changes laid over them."""
