"""The loss and its backward pass, and what turns gradients into updates."""
