"""Sequences as sparse matrices."""

import numpy as np
from scipy import sparse

from recnb.ragged import Array, Ragged


def counts_of(rows: Ragged, columns: int) -> sparse.csr_array:
    """How often each row holds each value."""
    cells = (np.ones(len(rows.values)), (rows.rows, rows.values))
    return sparse.csr_array(cells, (len(rows), columns))


def unit_rows(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
