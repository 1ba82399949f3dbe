"""What the controller and the kernel agree on. Nothing here imports torch, so that start-up is quick."""
