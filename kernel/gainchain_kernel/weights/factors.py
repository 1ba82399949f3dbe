"""A low-rank adapter's two matrices, apart from any module."""

from typing import NamedTuple

import torch
from torch import Tensor


class Factors(NamedTuple):
    """Adds scale · B A to a weight."""

    lora_A: Tensor
    lora_B: Tensor
    scale: float

    @property
    def rank(self) -> int:
        return len(self.lora_A)

    def delta(self, device: torch.device | str = "cpu") -> Tensor:
        return (self.lora_B.to(device) @ self.lora_A.to(device)).mul_(self.scale)

    def widened(self, fresh: "Factors") -> "Factors":
        """The same product at the rank and scale of `fresh`, whose further rows and zero columns it takes."""
        down = torch.cat((self.lora_A, fresh.lora_A[self.rank :]))
        up = torch.cat((self.lora_B * (self.scale / fresh.scale), fresh.lora_B[:, self.rank :]), dim=1)
        return Factors(down, up, fresh.scale)

    def towards(self, other: "Factors", share: float) -> "Factors":
        """The product of this rank that is nearest to (1 - share) of this one plus `share` of the other.

        The mixture has twice the rank. Of the ways to factor the result, this takes the one closest to mixing the
        A's, so that a later phase finds factors of the size that training left.
        """
        ups = torch.cat((self.lora_B * (1 - share), other.lora_B * share), dim=1).double()
        basis, triangle = torch.linalg.qr(torch.cat((self.lora_A, other.lora_A)).double().T)
        mixture = ups @ triangle.T
        kept = torch.linalg.svd(mixture, full_matrices=False).Vh[: self.rank]
        down = self.lora_A.lerp(other.lora_A, share).double() @ basis @ kept.T @ kept
        up = mixture @ torch.linalg.pinv(down, rtol=1e-6)
        return Factors((down @ basis.T).float().contiguous(), up.float().contiguous(), self.scale)
