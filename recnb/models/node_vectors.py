"""A vector for every node of an ID trie, made from tokens alone."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.ids.trie import Trie
from recnb.models.tensors import chunk_rows, register
from recnb.ragged import Ragged, offsets_of

INITIAL_SCALE = 0.15
MAX_FOLDED = 4
"""The width that W reads, as a multiple of the width that it gives."""


class _Sums(nn.Module):
    """Weighted sums of fixed rows of a table."""

    rows: Tensor
    starts: Tensor
    weights: Tensor

    def __init__(self, bags: Ragged, weights: np.ndarray) -> None:
        super().__init__()
        register(self, rows=bags.values, starts=bags.starts, weights=weights.astype(np.float32))

    def forward(self, table: Tensor) -> Tensor:
        return F.embedding_bag(
            self.rows, table.contiguous(), self.starts, mode="sum", per_sample_weights=self.weights
        )


class _Transposed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, sums: _Sums, transposed: _Sums) -> Tensor:
        ctx.transposed = transposed
        return sums(table.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed(grad), None, None


class Bags(nn.Module):
    """Each bag's rows, summed over the root of their count.

    The bags never change, so the backward pass is a fixed set of sums too, and needs no sorting.
    """

    def __init__(self, bags: Ragged, table_rows: int) -> None:
        super().__init__()
        weights, order = bags.lengths[bags.rows] ** -0.5, np.argsort(bags.values, kind="stable")
        holders = Ragged(
            bags.rows[order], offsets_of(np.bincount(bags.values, minlength=table_rows))
        )
        self.sums, self.transposed = _Sums(bags, weights), _Sums(holders, weights[order])

    def forward(self, table: Tensor) -> Tensor:
        return _Transposed.apply(table, self.sums, self.transposed)


class _FoldedProducts(torch.autograd.Function):
    """Row n is `left[i[n]] * right[j[n]]`, cut into pieces of `width` that are then added up.

    It works a chunk at a time, so the wide products never leave the processor's cache.
    """

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, i: Tensor, j: Tensor, width: int) -> Tensor:
        ctx.save_for_backward(left, right, i, j)
        ctx.step = step = chunk_rows(2 * left.shape[1], left)
        folded = left.new_empty(len(i), width)
        for a, b, part in zip(i.split(step), j.split(step), folded.split(step), strict=True):
            products = left.index_select(0, a).mul_(right.index_select(0, b))
            torch.sum(products.view(len(a), -1, width), 1, out=part)
        return folded

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        left, right, i, j = ctx.saved_tensors
        d_left, d_right = torch.zeros_like(left), torch.zeros_like(right)
        for a, b, part in zip(*(x.split(ctx.step) for x in (i, j, grad)), strict=True):
            for total, rows, other in (
                (d_left, a, right.index_select(0, b)),
                (d_right, b, left.index_select(0, a)),
            ):
                other.view(len(rows), -1, part.shape[1]).mul_(part[:, None])
                total.index_add_(0, rows, other)
        return d_left, d_right, None, None, None


class NodeVectors(nn.Module):
    """vector = W fold(token embedding ⊙ parent's gate), and gate = norm(g ⊙ (1 + parent's gate)).

    g is a second embedding of the token, and fold adds up pieces of a wide product, which keeps W
    small. A node has no parameter of its own, so the scheme alone decides what items share.
    """

    above: Tensor
    bag: Tensor
    group: Tensor

    def __init__(self, trie: Trie, tokens: Ragged, token_width: int, width: int) -> None:
        """`tokens` holds each node's tokens."""
        super().__init__()
        self.folded = min(MAX_FOLDED * width, token_width)
        token_width -= token_width % self.folded
        own, gating = _renumbered(tokens), _renumbered(tokens.take(trie.inner))
        self.embeddings, self.gate_embeddings = (
            nn.Parameter(INITIAL_SCALE * torch.randn(bags.values.max(initial=0) + 1, token_width))
            for bags in (own, gating)
        )
        self.root_gate = nn.Parameter(torch.ones(token_width))
        self.project = nn.Linear(self.folded, width, bias=False)
        self.project.weight.data *= (self.folded / token_width) ** 0.5
        distinct: dict[bytes, int] = {}
        bag = np.array([distinct.setdefault(row.tobytes(), len(distinct)) for row in own])
        own = own.take(np.unique(bag, return_index=True)[1])
        self.own, self.gating = (
            Bags(own, len(self.embeddings)),
            Bags(gating, len(self.gate_embeddings)),
        )
        self.levels = trie.inner_levels
        register(self, above=trie.group[trie.inner], bag=bag, group=trie.group)

    def forward(self) -> Tensor:
        _, *embedded = self.gating(self.gate_embeddings).split(
            [len(level) for level in self.levels]
        )
        gates = [self.root_gate[None]]
        for upper, level, g in zip(self.levels[:-1], self.levels[1:], embedded, strict=True):
            inherited = gates[-1].index_select(
                0, self.above[level.start : level.stop] - upper.start
            )
            gates.append(F.rms_norm(torch.addcmul(g, g, inherited), g.shape[1:]).float())
        factors = self.own(self.embeddings), torch.cat(gates)
        products = _FoldedProducts.apply(*factors, self.bag, self.group, self.folded)
        return self.project(products).float()


def _renumbered(bags: Ragged) -> Ragged:
    return Ragged(np.unique(bags.values, return_inverse=True)[1], bags.offsets)
