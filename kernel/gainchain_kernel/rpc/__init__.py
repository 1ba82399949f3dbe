"""The socket to the controller, and the loop that runs its calls on every rank."""
