"""Keeps the ranks of a sharded model making equal numbers of passes, as torch's Join does for uneven inputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from ..distributed.group import Group
from ..layers.packing import pack_rows
from ..models.model import Model
from ..protocol.messages import CancelledError, Row, no_progress
from .loss import training_pass

FILLER: Row = {"tokens": [0, 0], "nextTokenWeight": 0}


def idle_pass(model: Model) -> None:
    if torch.is_grad_enabled():
        training_pass(model, [FILLER], (), no_progress)
    else:
        model.hidden_states(pack_rows([FILLER], model.hardware.device), None)


@contextmanager
def join_uneven_passes(model: Model, group: Group, is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """A rank that has finished its rows makes idle passes until all have. All cancel together, between passes."""

    def anyone_has_work(working: bool) -> bool:
        votes = group.all_gather({"working": working, "cancelled": is_cancelled()})
        if any(vote["cancelled"] for vote in votes):
            raise CancelledError
        return any(vote["working"] for vote in votes)

    def announce() -> None:
        anyone_has_work(True)

    model.before_pass = announce
    try:
        yield
    finally:
        model.before_pass = lambda: None
    while anyone_has_work(False):
        idle_pass(model)
