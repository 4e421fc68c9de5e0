"""Beam search with the compact backbone, to measure what a beam loses against exact ranking."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from recnb.data.dataset import Data
from recnb.evaluation import rank_targets
from recnb.ids.trie import Trie
from recnb.models.compact import Compact
from recnb.models.tensors import tensor
from recnb.ragged import Array, offsets_of


def in_beam(trie: Trie, scores: Tensor, widths: Sequence[int]) -> list[Tensor]:
    """For each width, which items the search ends with. `scores` are their log-probabilities."""
    parents, leaves = tensor(trie.parent, scores), tensor(trie.leaves, scores)
    edges = offsets_of(np.bincount(trie.depths))[1:].tolist()
    mass = scores.new_zeros(len(trie), len(scores)).index_copy_(0, leaves, scores.T.exp() + 1e-30)
    for start, stop in zip(edges[-2::-1], edges[:0:-1], strict=True):
        mass.index_add_(0, parents[start:stop], mass[start:stop].clone())
    mass, ended, found = mass.T.contiguous(), tensor(trie.children.lengths == 0, scores), []
    for width in widths:
        alive = torch.ones_like(mass, dtype=torch.bool)
        for start, stop in pairwise(edges):
            alive[:, start:stop] = alive[:, parents[start:stop]]
            alive[:, :start] &= ended[:start]
            kept = (mass[:, :stop] * alive[:, :stop]).topk(min(width, stop))[1]
            alive[:, :stop] &= torch.zeros_like(alive[:, :stop]).scatter_(1, kept, True)
        found.append(alive[:, leaves])
    return found


@torch.no_grad()
def beam_ranks(model: Compact, data: Data, widths: Sequence[int]) -> dict[int, Array]:
    """Test ranks with seen items kept, for each width. A target outside the beam has none."""
    histories, targets = data.held_out("test")
    seen, luck = histories.distinct(), np.random.default_rng(0).random(len(targets))
    ranks = {width: np.empty(len(targets)) for width in widths}
    for rows, scores in model.scores(histories, data.evaluated, 10, "keep"):
        for width, kept in zip(widths, in_beam(model.trie, scores, widths), strict=True):
            left = scores.masked_fill(~kept, -torch.inf)
            found = rank_targets(left, targets[rows], seen.take(rows), luck[rows])
            ranks[width][rows] = found["keep"]
    return ranks
