"""Each word's strongest neighbours, without holding the co-occurrence counts.

With R the binary users × items matrix, X the items × words counts and d the users of each item,
the counts are C = XᵀRᵀRX - Xᵀ diag(d) X. A block of rows of C is computed from left to right, so
nothing as large as RX or C is ever held. C is symmetric, so a word's row gives both its idf and
its weight as a neighbour of every other word, and each row is needed once.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recnb.hardware import cores
from recnb.ragged import Array, Ragged, offsets_of

BLOCK_CELLS, BLOCK_WORDS = 1 << 24, 32
DENSE_ABOVE = 0.04
"""The share of filled cells from which a dense product is the faster."""
MAX_THREADS = 4


class Edges(NamedTuple):
    word: Array
    other: Array
    weight: Array


class Strongest:
    """The `count` strongest of each word's edges so far. Ties go to the lower neighbour."""

    def __init__(self, size: int, count: int) -> None:
        self.others, self.weights = np.full((size, count), -1), np.zeros((size, count))
        self.floor = self.weights[:, -1].copy()
        """An edge lighter than this has lost already. It only rises, so any thread may read it."""

    def merge(self, parts: Iterable[Edges]) -> None:
        known = self.others >= 0
        kept = Edges(np.nonzero(known)[0], self.others[known], self.weights[known])
        word, other, weight = map(np.concatenate, zip(kept, *parts, strict=True))
        short = np.min_scalar_type(len(self.others))  # numpy sorts 16 bits by radix.
        order = np.lexsort((other.astype(short), -weight, word.astype(short)))
        place = Ragged(order, offsets_of(np.bincount(word))).positions
        fits = place < self.others.shape[1]
        best, place = order[fits], place[fits]
        self.others[word[best], place], self.weights[word[best], place] = other[best], weight[best]
        self.floor = self.weights[:, -1].copy()


def _narrow(matrix: sparse.csr_array) -> sparse.csr_array:
    indices = sparse.safely_cast_index_arrays(matrix, np.int32)
    return sparse.csr_array((matrix.data, *indices), matrix.shape)


def strongest_neighbours(
    owned: sparse.csr_array, words: sparse.csr_array, count: int
) -> dict[str, Array]:
    """Each word's `count` neighbours by tf-idf, filled up with -1, and their weights.

    `owned` is R and `words` is X.
    """
    size, users, lengths = words.shape[1], owned.sum(axis=0), words.sum(axis=1)
    totals = (owned @ lengths @ owned - users * lengths) @ words
    # With the encoder's unused pieces in the idf, punctuation would keep a weight and lead.
    used = np.flatnonzero(totals)
    owned, words, totals = _narrow(owned), _narrow(words[:, used]), totals[used]
    holders, items = owned.T.tocsr(), words.T.tocsr()
    alone, strongest = items @ sparse.diags_array(users), Strongest(len(used), count)

    def edges_to(rows: Array) -> Edges:
        near = items[rows] @ holders @ owned
        if near.nnz > DENSE_ABOVE * np.prod(near.shape):
            block = near.toarray(order="F") @ words
        else:
            block = (near @ words).toarray()
        within = (alone[rows] @ words).tocoo()
        block[within.coords] -= within.data
        linked = block > 0
        block /= totals
        block *= np.log10(len(used) / linked.sum(axis=1))[:, None]
        linked[np.arange(len(rows)), rows] = False
        row, word = np.nonzero(linked & (block >= strongest.floor))
        return Edges(word, rows[row], block[row, word])

    # A block's words are about equally common. In a random order of blocks, the floors rise early.
    step, order = np.clip(BLOCK_CELLS // max(owned.shape), 1, BLOCK_WORDS), np.argsort(totals)
    starts = np.random.default_rng(0).permutation(np.arange(0, len(used), step))
    waiting: list[Edges] = []
    with ThreadPoolExecutor(min(cores(), MAX_THREADS)) as threads:
        blocks, held = (order[start : start + step] for start in starts), 0
        for edges in threads.map(edges_to, blocks, buffersize=2 * MAX_THREADS):
            waiting.append(edges)
            if (held := held + len(edges.word)) > strongest.others.size:
                strongest.merge(waiting)
                waiting, held = [], 0
    strongest.merge(waiting)
    neighbours, weights = np.full((size, count), -1), np.zeros((size, count))
    neighbours[used], weights[used] = np.append(used, -1)[strongest.others], strongest.weights
    return {"neighbours": neighbours, "weights": weights}
