"""Which items go with which, counted on the training events."""

import numpy as np
from scipy import sparse

from recnb.data.matrices import counts_of
from recnb.models.samples import windows
from recnb.ragged import Ragged

REACH, BASKET = 8, 100
"""How far apart two events may be, to count as following and as being together."""
KEPT_NEIGHBOURS, BLOCK_ITEMS = 100, 4096


def strongest(matrix: sparse.csr_array) -> sparse.csr_array:
    """Only the largest entries of each row, so that a popular item costs no more than another."""
    matrix = matrix.tocsr().astype(np.float32)
    for row in np.flatnonzero(np.diff(matrix.indptr) > KEPT_NEIGHBOURS):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argsort(-values, kind="stable")[KEPT_NEIGHBOURS:]] = 0
    matrix.eliminate_zeros()
    return matrix


def following(train: Ragged, items: int) -> sparse.csr_array:
    """How often and how closely each item was followed by each other, less for popular ones."""
    scale = (np.bincount(train.values, minlength=items) + np.float32(1)) ** -0.25
    total = sparse.csr_array((items, items), dtype=np.float32)
    for gap in range(1, REACH + 1):
        later = np.flatnonzero(train.positions >= gap)
        first, second = train.values[later - gap], train.values[later]
        weights = (scale[first] * scale[second] / gap).astype(np.float32)
        total += sparse.csr_array((weights, (first, second)), total.shape)
    return total


def together(train: Ragged, items: int) -> sparse.csr_array:
    """The cubed cosine of two items' users, among whom one with a long history counts for less."""
    baskets = counts_of(windows(train, BASKET)[0].distinct(), items)
    baskets = sparse.diags_array(baskets.sum(axis=1) ** -0.5) @ baskets
    baskets = (baskets @ sparse.diags_array(((baskets**2).sum(axis=0) + 1) ** -0.5)).tocsr()
    holders, blocks = baskets.T.tocsr(), []
    for start in range(0, items, BLOCK_ITEMS):
        block = holders[start : start + BLOCK_ITEMS] @ baskets
        block.data[block.indices == start + Ragged(block.indices, block.indptr).rows] = 0
        blocks.append(strongest(block) ** 3)
    return sparse.vstack(blocks, format="csr")
