"""One rank's part of the primitives of the engine contract, which src/engines/contract.ts documents."""

from .checkpoints import CheckpointCalls
from .inference import InferenceCalls
from .training import TrainingCalls


class Engine(CheckpointCalls, TrainingCalls, InferenceCalls):
    """Each public method is a call that the controller can make."""
