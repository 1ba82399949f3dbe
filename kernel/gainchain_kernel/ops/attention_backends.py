"""Attention, by a fused kernel where one applies and otherwise a block of queries at a time."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from .copies import to_device
from .dispatch import kernels, signature_of

WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# cuDNN builds a plan for every new length. So rows are rounded up to few lengths for it.
CUDNN_STRIDE = 512
FLASH_WIDEST = 256
QUERY_BLOCK = 256

gradient_checkpoint = partial(checkpoint, use_reentrant=False, preserve_rng_state=False)


class AttentionParams(NamedTuple):
    scale: float
    window: int | None = None
    """A query sees this many positions, counting itself."""
    soft_cap: float | None = None
    sinks: Tensor | None = None
    """For each head, the score of a further key whose value is zero."""

    def scores(self, products: Tensor) -> Tensor:
        if self.soft_cap is None:
            return products * self.scale
        return (products * (self.scale / self.soft_cap)).tanh() * self.soft_cap

    def sees(self, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        seen = key_positions <= query_positions
        return seen if self.window is None else seen & (key_positions > query_positions - self.window)


class Ragged(NamedTuple):
    """Where each of several sequences starts, among the queries and among the keys. It ends with their totals."""

    query_starts: Tensor
    key_starts: Tensor
    longest_query: int
    longest_key: int

    @staticmethod
    def of(queries: Sequence[int], keys: Sequence[int], device: torch.device) -> "Ragged":
        starts = torch.tensor([list(accumulate(lengths, initial=0)) for lengths in (queries, keys)], dtype=torch.int32)
        query_starts, key_starts = to_device(starts, device)
        # Told that no sequence has two queries, flash attention would take a path that is meant for its KV cache.
        return Ragged(query_starts, key_starts, max(2, *queries), max(keys))


def suits_flash(query: Tensor, value: Tensor, params: AttentionParams) -> bool:
    """For tensors of [tokens, heads, width]."""
    width = query.shape[-1]
    fits = width == value.shape[-1] <= FLASH_WIDEST and width % 8 == 0 and value.dtype != torch.float32
    if not (fits and params.soft_cap is None and params.sinks is None and query.is_cuda and has_flash(query.device)):
        return False
    by_flash, by_row = (
        partial(ragged_example, query, value, backend) for backend in (attend_ragged, attend_ragged_by_row)
    )
    return kernels.trusts("attention", signature_of((query, value)), by_flash, by_row)


def ragged_example(query: Tensor, value: Tensor, backend: Callable[..., Tensor]) -> list[Tensor]:
    """Outputs and gradients for rows with a past and without, and an empty one, with a window and without."""
    ragged = Ragged.of([5, 19, 0], [12, 19, 0], query.device)
    generator = torch.Generator().manual_seed(0)
    shapes = [(24, *query.shape[1:]), *[(31, *value.shape[1:])] * 2]
    # The hooks keep these tensors out of a gradient checkpoint that is under way.
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, lambda saved: saved):
        parts = [torch.randn(shape, generator=generator).to(value).requires_grad_() for shape in shapes]
        outputs = torch.stack(
            [backend(*parts, AttentionParams(query.shape[-1] ** -0.5, window), ragged) for window in (None, 7)]
        )
        return [outputs.detach(), *torch.autograd.grad(outputs, parts, outputs.detach())]


def attend_ragged_by_row(query: Tensor, key: Tensor, value: Tensor, params: AttentionParams, ragged: Ragged) -> Tensor:
    queries, keys = (starts.diff().tolist() for starts in (ragged.query_starts, ragged.key_starts))
    rows = zip(query.split(queries), key.split(keys), value.split(keys), strict=True)
    return torch.cat([attend_row(q, k, v, params) for q, k, v in rows if len(q)])


@cache
def has_flash(device: torch.device) -> bool:
    return torch.backends.cuda.is_flash_attention_available() and torch.cuda.get_device_capability(device) >= (8, 0)


def attend_ragged(query: Tensor, key: Tensor, value: Tensor, params: AttentionParams, ragged: Ragged) -> Tensor:
    """Flash attention. `varlen_attn` wraps this operator, but its arguments vary by release."""
    window = {} if params.window is None else {"window_size_left": params.window - 1, "window_size_right": 0}
    attended: Tensor = torch.ops.aten._flash_attention_forward(
        query, key, value, *ragged, 0.0, True, False, scale=params.scale, **window
    )[0]
    return attended


def attend_batch(query: Tensor, key: Tensor, value: Tensor, scale: float, lengths: Sequence[int]) -> Tensor:
    """Rows of [tokens, heads, width] as one batch for cuDNN. Padding comes after every real token, so none sees it."""
    padded = padded_length(lengths)

    def as_batch(part: Tensor) -> Tensor:
        if min(lengths) < padded:
            zeros = part.new_zeros(padded - min(lengths), *part.shape[1:])
            part = torch.cat([piece for row in part.split(lengths) for piece in (row, zeros[: padded - len(row)])])
        return part.view(len(lengths), padded, *part.shape[1:]).transpose(1, 2)

    query, key, value = map(as_batch, (query, key, value))
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, *WITHOUT_CUDNN], set_priority=True):
        batch = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale, enable_gqa=True)
    attended = batch.transpose(1, 2).flatten(0, 1)
    if min(lengths[:-1], default=padded) == padded:
        # A view, since the backward pass keeps both the batch and what is returned.
        return attended[: sum(lengths)] if lengths[-1] < padded else attended
    return torch.cat(attended.split([size for length in lengths for size in (length, padded - length)])[::2])


def padded_length(lengths: Sequence[int]) -> int:
    return -(-max(lengths) // CUDNN_STRIDE) * CUDNN_STRIDE


@sdpa_kernel(WITHOUT_CUDNN)
def causal(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    if query.is_cuda and (value.dtype == torch.float32 or query.shape[3] > FLASH_WIDEST):
        # The only fused CUDA kernel for these lacks grouped heads, and the fallback is quadratic in memory.
        key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], dim=1) for part in (key, value))
    grouped = query.shape[1] != key.shape[1]
    if query.shape[2] == key.shape[2]:
        return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale, enable_gqa=grouped)
    # Imported here, since it brings in the compiler.
    from torch.nn.attention.bias import causal_lower_right

    bias = causal_lower_right(query.shape[2], key.shape[2])
    return scaled_dot_product_attention(query, key, value, bias, scale=scale, enable_gqa=grouped)


def cascade(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """On the CPU, a call for the past and one for the new tokens beat a masked one. Their join has no gradient."""
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    count = query.shape[2]
    new, new_lse = fused(query, key[:, :, -count:], value[:, :, -count:], is_causal=True, scale=scale)
    folded = query.reshape(1, key.shape[1], -1, query.shape[3])
    past, past_lse = fused(folded, key[:, :, :-count], value[:, :, :-count], scale=scale)
    share = (past_lse.reshape(new_lse.shape) - new_lse).sigmoid()[..., None]
    return torch.lerp(new.float(), past.reshape(new.shape).float(), share).to(value.dtype)


# The backend is set on the function, since the backward pass calls it again, and must get the same backend.
@sdpa_kernel(WITHOUT_CUDNN)
def masked(query: Tensor, key: Tensor, value: Tensor, params: AttentionParams, branches: Tensor | None) -> Tensor:
    count = query.shape[2]
    total = key.shape[2]
    positions = torch.arange(total, device=query.device)
    if branches is None:
        seen = params.sees(positions[-count:, None], positions)
    else:
        owners = branches[0]
        trunk = total - branches.shape[1]
        positions[trunk:] = trunk + branches[1]
        seen = params.sees(positions[-count:, None], positions)
        seen[:, trunk:] &= owners[-count:, None] == owners
    # Fused kernels take a mask or grouped heads, not both, so a group's heads go as extra queries.
    folded = query.reshape(1, key.shape[1], -1, query.shape[3])
    if params.soft_cap is None and params.sinks is None:
        mask = seen.repeat(query.shape[1] // key.shape[1], 1)
        return scaled_dot_product_attention(folded, key, value, mask, scale=params.scale).reshape(query.shape)
    scores = params.scores((folded @ key.mT).float()).view(-1, count, total).masked_fill(~seen, -torch.inf)
    if params.sinks is not None:
        scores = torch.cat((scores, params.sinks.float()[:, None, None].expand(-1, count, 1)), dim=2)
    weights = scores.softmax(2)[..., :total].to(value.dtype)
    return (weights.reshape(1, key.shape[1], -1, total) @ value).view(query.shape)


def in_blocks(query: Tensor, key: Tensor, value: Tensor, params: AttentionParams, branches: Tensor | None) -> Tensor:
    """No block's mask or scores are kept for the backward pass, so memory is linear in the length."""
    run = partial(gradient_checkpoint, masked) if torch.is_grad_enabled() else masked
    outputs = []
    end = key.shape[2] - query.shape[2]
    for block in query.split(QUERY_BLOCK, dim=2):
        start = max(0, end - params.window + 1) if params.window is not None and branches is None else 0
        end += block.shape[2]
        so_far = None if branches is None else branches[:, : branches.shape[1] - (key.shape[2] - end)]
        outputs.append(run(block, key[:, :, start:end], value[:, :, start:end], params, so_far))
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=2)


def attend_row(
    query: Tensor, key: Tensor, value: Tensor, params: AttentionParams, branches: Tensor | None = None
) -> Tensor:
    """For one row's tensors of [tokens, heads, width], where the queries belong to the last of the keys' tokens.

    If the last tokens are on branches that don't see each other, `branches` has a row of their branches and a row of
    their places in them.
    """
    if query.shape[2] != value.shape[2]:
        # Fused kernels want one width, and zeros change no product.
        width = max(query.shape[2], value.shape[2])
        padded = [pad(part, (0, width - part.shape[2])) for part in (query, key, value)]
        return attend_row(padded[0], padded[1], padded[2], params, branches)[..., : value.shape[2]]
    query, key, value = (part[None].transpose(1, 2) for part in (query, key, value))
    is_plain = branches is None and params.soft_cap is None and params.sinks is None
    sees_all = params.window is None or params.window >= key.shape[2]
    # The CPU's kernel is causal only where queries and keys start together.
    if is_plain and sees_all and (query.is_cuda or query.shape[2] == key.shape[2]):
        attended: Tensor = causal(query, key, value, params.scale)
    elif is_plain and sees_all and not torch.is_grad_enabled():
        attended = cascade(query, key, value, params.scale)
    else:
        attended = in_blocks(query, key, value, params, branches)
    return attended.transpose(1, 2).squeeze(0)
