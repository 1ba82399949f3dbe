"""One rank's part of the primitives of the engine contract, which src/engines/contract.ts documents."""

from .calls_asking import AskingCalls
from .calls_checkpoint import CheckpointCalls
from .calls_serving import ServingCalls
from .calls_training import TrainingCalls


class Engine(CheckpointCalls, TrainingCalls, AskingCalls, ServingCalls):
    """Each public method is a call that the controller can make."""
