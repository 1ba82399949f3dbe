"""Finds out whether every rank can compute on a GPU of its own."""

import warnings
from typing import TypedDict

import torch

from .group import Group


class NoGpu(TypedDict):
    reason: str
    isPresent: bool
    """Whether torch found a GPU or a driver that it can't use, as against nothing at all."""


def try_gpu(local_rank: int) -> NoGpu | None:
    """torch counts GPUs that it can't use, and may have no code for one that is available. So this computes."""
    subject = f"torch {torch.__version__}"
    try:
        # It gives its reason, such as an old driver, only as a warning.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            is_available = torch.cuda.is_available()
        if not is_available:
            said = str(caught[0].message).split(" (Triggered internally")[0] if caught else ""
            return {"reason": f"{subject} sees no GPU. {said}".strip(), "isPresent": bool(said)}
        torch.cuda.set_device(min(local_rank, torch.cuda.device_count() - 1))
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        said = str(error).partition("\n")[0].rstrip(".")
        return {"reason": f"{subject} can't compute on the GPU: {said}.", "isPresent": True}
    return None


def why_no_gpu(group: Group) -> NoGpu | None:
    """The ranks decide together, since one that went another way would leave the rest waiting for it."""
    own = try_gpu(group.local_rank)
    ranks = group.exchange({"fault": own, "place": group.local_rank, "gpus": 0 if own else torch.cuda.device_count()})
    faults: list[NoGpu] = [rank["fault"] for rank in ranks if rank["fault"]]
    if faults:
        return {"reason": faults[0]["reason"], "isPresent": faults[0]["isPresent"] or len(faults) < len(ranks)}
    for rank in ranks:
        if rank["place"] >= rank["gpus"]:
            raise RuntimeError(f"engine.processes is more than the {rank['gpus']} GPUs that torch sees")
    return None
