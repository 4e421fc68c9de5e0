"""Spectral clustering of the item co-occurrence graph, without building the graph.

With B the binary user × item matrix, the adjacency is A = BᵀB less its diagonal. The eigensolver
needs only products with A, which cost two passes over the events however long a history is.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from recnb.data.dataset import Data
from recnb.data.matrices import counts_of
from recnb.ragged import Array

DENSE_UP_TO = 200


def incidence(data: Data) -> sparse.csr_array:
    """Bᵀ: items × users, 1 where the item is in the user's training sequence."""
    return counts_of(data.train.distinct(), len(data.items)).T.tocsr()


def split(items_by_users: sparse.csr_array, n: int) -> Array:
    """A label below `n` for each of two or more items. At least two labels are in use."""
    count = items_by_users.shape[0]
    links = items_by_users[:, np.flatnonzero(items_by_users.sum(axis=0) > 1)]
    linked = np.diff(links.indptr) > 0
    labels = np.zeros(count, np.int64)
    if linked.any():
        labels[linked] = _cluster(links[np.flatnonzero(linked)], n)
        # Items without an edge say nothing about where they belong: they join the smallest cluster.
        labels[~linked] = np.bincount(labels[linked], minlength=n).argmin()
    if (labels == labels[0]).all():
        return np.arange(count) * n // count
    return labels


def _cluster(links: sparse.csr_array, n: int) -> Array:
    count = links.shape[0]
    # Items come first and users after them. An edge need be given in one direction only.
    ends = np.pad(links.indptr, (0, links.shape[1]), "edge")
    bipartite = sparse.csr_array((links.data, links.indices + count, ends), (sum(links.shape),) * 2)
    parts, part = connected_components(bipartite, directed=False)
    part = part[:count]
    if parts >= n:
        return _pack(np.bincount(part), n)[part]
    return _pivoted_qr_labels(_embed(links, part, min(n, count)))


def _pack(sizes: Array, n: int) -> Array:
    """Deal whole components into `n` clusters: largest first, each to the emptiest."""
    loads, labels = np.zeros(n), np.zeros(len(sizes), np.int64)
    for part in np.argsort(-sizes, kind="stable"):
        labels[part] = loads.argmin()
        loads[labels[part]] += sizes[part]
    return labels


def _embed(links: sparse.csr_array, part: Array, n: int) -> Array:
    """The `n` lowest eigenvectors of the normalised Laplacian, scaled by degree^(-1/2)."""
    count = links.shape[0]
    own = links.sum(axis=1)
    degree = links @ links.sum(axis=0) - own
    scale = degree**-0.5
    left = sparse.diags_array(scale) @ links
    right, diagonal = left.T.tocsr(), own / degree
    if count <= max(DENSE_UP_TO, 3 * n):
        adjacency = (left @ right).toarray() - np.diag(diagonal)
        return linalg.eigh(adjacency, subset_by_index=[count - n, count - 1])[1] * scale[:, None]

    # Every component has the eigenvalue 1, and Lanczos iteration can miss repeated eigenvalues.
    # Their eigenvectors are known, so they are moved to the bottom of the spectrum instead.
    known = np.eye(part.max() + 1)[part] / scale[:, None]
    known /= np.linalg.norm(known, axis=0)

    def product(x: Array) -> Array:
        return left @ (right @ x) - diagonal * x - 3 * (known @ (x @ known))

    operator = LinearOperator((count, count), product, dtype=float)
    wanted = n - known.shape[1]
    rest = eigsh(operator, wanted, which="LA", tol=1e-8, rng=np.random.default_rng(0))[1]
    return np.hstack([known, rest]) * scale[:, None]


def _pivoted_qr_labels(embedding: Array) -> Array:
    """Damle, Minden and Ying's assignment, which scikit-learn calls `cluster_qr`."""
    pivots = linalg.qr(embedding.T, mode="r", pivoting=True)[1][: embedding.shape[1]]
    rotation = linalg.polar(embedding[pivots].T)[0]
    return np.abs(embedding @ rotation).argmax(axis=1)
