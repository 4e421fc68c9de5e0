"""The prefix tree of a set of token sequences, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from recnb.ragged import Array, Ragged, offsets_of


@dataclass(frozen=True, eq=False)
class Trie:
    """Node 0 is the root. Nodes are numbered level by level, so siblings are adjacent."""

    parent: Array
    token: Array
    paths: Ragged
    """The nodes that each sequence passes through, without the root."""

    @classmethod
    def build(cls, sequences: Ragged) -> Trie:
        """No sequence may be a prefix of another, so close them with an end mark."""
        span = sequences.values.max() + 1
        nodes = np.zeros_like(sequences.values)
        at = np.zeros(len(sequences), np.int64)
        edges, count = [np.zeros(1, np.int64)], 1
        for depth in range(sequences.lengths.max()):
            going = np.flatnonzero(sequences.lengths > depth)
            places = sequences.starts[going] + depth
            level, which = np.unique(
                at[going] * span + sequences.values[places], return_inverse=True
            )
            nodes[places] = at[going] = count + which
            edges.append(level)
            count += len(level)
        parent, token = np.divmod(np.concatenate(edges), span)
        return cls(parent, token, Ragged(nodes, sequences.offsets))

    def __len__(self) -> int:
        return len(self.parent)

    @cached_property
    def children(self) -> Ragged:
        counts = np.bincount(self.parent[1:], minlength=len(self))
        return Ragged(np.arange(1, len(self)), offsets_of(counts))

    @cached_property
    def sizes(self) -> Array:
        """The number of sequences below each node; 0 for the root."""
        return np.bincount(self.paths.values, minlength=len(self))

    @cached_property
    def inner(self) -> Array:
        """The nodes that have children. Each heads one group of siblings."""
        return np.flatnonzero(self.children.lengths)

    @cached_property
    def group(self) -> Array:
        """The place of each node's parent in `inner`."""
        return np.searchsorted(self.inner, self.parent)

    @cached_property
    def depths(self) -> Array:
        depths = np.zeros(len(self), np.int64)
        depths[self.paths.values] = self.paths.positions + 1
        return depths

    @cached_property
    def inner_levels(self) -> list[range]:
        """The places in `inner` of the nodes at each depth."""
        counts = np.bincount(self.depths[self.inner])
        return [range(*ends) for ends in pairwise(offsets_of(counts))]

    @property
    def leaves(self) -> Array:
        """The last node of each sequence."""
        return self.paths.last(1).values


def choices(ids: Ragged, end_mark: int) -> tuple[Trie, Ragged]:
    """The trie of `ids` with only the nodes that have siblings, and the tokens of each node.

    A token without siblings is certain once its parent is chosen, so it joins its parent's tokens.
    """
    full = Trie.build(ids.append(end_mark))
    is_choice = (full.children.lengths[full.parent] > 1) | (full.parent == 0)
    nodes = full.paths.values
    trie = Trie.build(full.paths.where(is_choice[nodes]))
    owner = np.zeros(len(full), np.int64)
    owner[nodes] = trie.paths.values[np.cumsum(is_choice[nodes]) - 1]
    members = 1 + np.flatnonzero((is_choice | (full.token != end_mark))[1:])
    members = members[np.argsort(owner[members], kind="stable")]
    counts = np.bincount(owner[members], minlength=len(trie))
    return trie, Ragged(full.token[members], offsets_of(counts))
