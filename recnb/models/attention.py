"""Attention over packed sequences: all real positions in one matrix, with no padding."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from recnb.models.dropout import Rate, dropout
from recnb.models.tensors import tensor
from recnb.ragged import Array, offsets_of

FUSED_BACKENDS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""cuDNN's attention is left out: it builds a plan for every new shape."""


def attend(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor, rate: Rate = 0.0, scale: float = 1.0
) -> Tensor:
    """Attention over tensors of (sequences, length, heads, size)."""
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))
    # No fused kernel takes a tensor as its dropout probability, and the CPU's has no dropout.
    if isinstance(rate, Tensor) or (rate and not q.is_cuda):
        scores = ((q if scale == 1 else q * scale) @ k.transpose(2, 3)).float()
        return (dropout(scores.add_(bias).softmax(-1), rate) @ v).transpose(1, 2)
    mask = bias.to(q.dtype).contiguous()
    with sdpa_kernel(FUSED_BACKENDS) if q.is_cuda else nullcontext():
        return F.scaled_dot_product_attention(q, k, v, mask, rate, scale=scale).transpose(1, 2)


def bucket_lengths(lengths: Array, device: torch.device, ratio: float) -> Array:
    """A bucket for each length. Those in a bucket differ by at most `ratio`, or are under 4.

    A CPU pays for padding and a GPU for kernel launches, so a GPU gets fewer buckets.
    """
    short, ratio = (64, 2) if device.type == "cuda" else (4, ratio)
    return np.ceil(np.log(np.maximum(lengths, short)) / np.log(ratio))


class LengthGroups:
    """Packed sequences arranged for attention as a few matrices, one for each of `kinds`."""

    def __init__(self, lengths: Array, kinds: Array, device: torch.device) -> None:
        starts = offsets_of(lengths)
        self.shapes: list[tuple[int, int]] = []
        sources, home, filled = [], np.empty(starts[-1], np.int64), 0
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            steps = np.arange(lengths[rows].max())
            real = (steps < lengths[rows, None]).ravel()
            source = (starts[rows, None] + np.minimum(steps, lengths[rows, None] - 1)).ravel()
            home[source[real]] = filled + np.flatnonzero(real)
            filled += len(source)
            sources.append(source)
            self.shapes.append((len(rows), len(steps)))
        self.source = torch.as_tensor(np.concatenate(sources)).to(device, non_blocking=True)
        self.home = tensor(home, self.source)

    @classmethod
    def by_length(cls, lengths: Array, device: torch.device, ratio: float) -> LengthGroups:
        return cls(lengths, bucket_lengths(lengths, device, ratio), device)

    def _by_group(self, spread: Tensor) -> list[Tensor]:
        parts = spread.split([n * m for n, m in self.shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def key_masks(self) -> list[Tensor]:
        """For each group, (sequences, 1, 1, length): 0 at real positions and -inf beyond them."""
        masks = torch.full(self.source.shape, -torch.inf, device=self.source.device)
        return [mask[:, None, None] for mask in self._by_group(masks.index_fill_(0, self.home, 0))]

    def causal_masks(self) -> list[Tensor]:
        """For each group, (length, length): -inf for the future, which holds all the filling."""
        device = self.source.device
        return [torch.full((m, m), -torch.inf, device=device).triu(1) for _, m in self.shapes]

    def spread(self, packed: Tensor) -> list[Tensor]:
        """One (sequences, length, ...) tensor a group. Short rows repeat their last position."""
        return self._by_group(packed.index_select(0, self.source))

    def pack(self, parts: list[Tensor]) -> Tensor:
        return torch.cat([part.flatten(0, 1) for part in parts]).index_select(0, self.home)
