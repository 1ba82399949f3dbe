"""A whole model: in the kernel's tuned decoder layer, or through transformers' forward pass."""
