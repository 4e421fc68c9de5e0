"""Dropout that is fast on a CPU and in compiled code."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Rate = float | Tensor
"""A dropout probability. Compiled code takes a scalar tensor, which can change between calls."""


def _drop_(x: Tensor, rate: float) -> Tensor:
    """In-place dropout on a CPU: 16 random bits an element, drawn a cache-sized part at a time."""
    source = np.random.SFC64(int(torch.randint(2**62, ())))
    for part in x.view(-1).split(1 << 16):
        draws = torch.from_numpy(source.random_raw(-(-len(part) // 4)).view(np.int16)[: len(part)])
        part.mul_(draws.float().ge_(round(rate * 65536) - 32768).mul_(1 / (1 - rate)))
    return x


def _apply_hashed_dropout(x: Tensor, rate: Tensor) -> Tensor:
    """The mask is a hash of each element's index and one random seed.

    Compiled, it takes three multiplications an element, where torch's Philox takes twenty. With
    only two, the masks of elements 64 apart correlate.
    """
    # The compiler would inline `randint`, so that every thread drew the seed again.
    seed = (torch.rand((), device=x.device) * 2**24).int() * 127
    bits = torch.arange(x.numel(), dtype=torch.int32, device=x.device).view(x.shape) ^ seed
    bits = bits * -2048144789
    bits = (bits ^ ((bits >> 13) & 0x7FFFF)) * -1028477387
    bits = (bits ^ ((bits >> 16) & 0xFFFF)) * -1640531535
    return torch.where(bits >> 8 >= ((rate - 0.5) * 2**24).int(), x * (1 / (1 - rate)), 0)


def dropout(x: Tensor, rate: Rate, training: bool = True) -> Tensor:
    """`F.dropout`, but faster. The masks follow torch's seed."""
    if isinstance(rate, Tensor):
        return _apply_hashed_dropout(x, rate) if training else x
    if not training or not rate or x.is_cuda:
        return F.dropout(x, rate, training)
    return x * _drop_(x.new_ones(x.shape), rate)


class _ReluDropout(torch.autograd.Function):
    """The output's zeros show where no gradient passes, so no mask is stored."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        ctx.mark_dirty(x)
        ctx.save_for_backward(_drop_(x.relu_(), rate))
        ctx.scale = 1 / (1 - rate)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(grad, *ctx.saved_tensors, 0).mul_(ctx.scale), None


def relu_dropout(x: Tensor, rate: Rate, training: bool = True) -> Tensor:
    """ReLU and then dropout, overwriting `x`."""
    if isinstance(rate, Tensor) or not training or not rate or x.is_cuda:
        return dropout(x.relu_(), rate, training)
    return _ReluDropout.apply(x, rate)
