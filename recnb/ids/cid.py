"""Collaborative indexing: an item's path in a tree of spectral clusters."""

import json
from collections import deque
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from threadpoolctl import threadpool_limits

from recnb.code import code_digest
from recnb.data.dataset import Data
from recnb.digest import digest
from recnb.files import cached_arrays
from recnb.ids import spectral
from recnb.ids.base import SchemeSettings, Token, Tokens, new_token
from recnb.ragged import Array

Tree = dict[tuple[int, ...], Array]
"""The items of every cluster below the root, by its path of labels, in breadth-first order."""


AUTO = {"n": [5, 10, 20], "k": [5, 10, 20, 50, 100, 200, 500, 1000]}


class CidSettings(SchemeSettings):
    n: int = Field(10, ge=2)
    """The number of clusters that each split makes."""
    k: int = Field(500, ge=2)
    """A cluster with more items than this is split again."""
    tokens: Literal["shared", "per-cluster"] = "shared"
    """The paper's k tokens for clusters and leaves alike, or its code's token per cluster."""

    @model_validator(mode="after")
    def _siblings_get_distinct_tokens(self) -> Self:
        if self.n > self.k:
            raise ValueError(f"N must not exceed k, but n={self.n} and k={self.k}")
        return self

    @classmethod
    def chosen(cls, data: Data, settings: dict[str, Any]) -> dict[str, Any]:
        """The paper advises a mean length of 3 to 4, so the N and k nearest to 3.5 win."""
        auto = {name: values for name, values in AUTO.items() if settings.get(name) == "auto"}
        if not auto:
            return settings
        given = {name: value for name, value in settings.items() if name not in auto}
        usual, fixed = cls.parse({}, "cid"), cls.parse({"n": 2, "k": 2**31} | given, "cid")
        # The paper finds small k poor, so those are tried only where a catalogue is small too.
        auto["k"] = [k for k in AUTO["k"] if k >= min(200, len(data.items) / 30)] * ("k" in auto)
        lengths: dict[tuple[int, int], float] = {}
        for n in auto.get("n") or [given.get("n", usual.n)]:
            ks = [k for k in auto["k"] or [given.get("k", usual.k)] if k >= n]
            if ks:
                # A larger k only prunes the tree of the smallest.
                tree = cluster_tree(data, fixed.model_copy(update={"n": n, "k": min(ks)}))
                sizes = np.array([len(items) for items in tree.values()])
                lengths |= {(n, k): 2 + sizes[sizes > k].sum() / len(data.items) for k in ks}
        n, k = min(lengths, key=lambda pair: abs(lengths[pair] - 3.5), default=(2, fixed.k))
        return given | {"n": n, "k": k}


def grow_tree(count: int, split: Callable[[Array], Array], k: int) -> Tree:
    """Split the root, and then every cluster of more than `k` items. Larger siblings go first."""
    tree: Tree = {}
    waiting: deque[tuple[tuple[int, ...], Array]] = deque([((), np.arange(count))])
    while waiting:
        path, items = waiting.popleft()
        labels = split(items)
        clusters = [items[labels == label] for label in np.unique(labels)]
        for place, cluster in enumerate(sorted(clusters, key=lambda c: (-len(c), c[0]))):
            tree[*path, place] = cluster
            if len(cluster) > k:
                waiting.append(((*path, place), cluster))
    return tree


def spectral_tree(data: Data, n: int, k: int) -> Tree:
    links = spectral.incidence(data)
    # One thread is faster on these thin matrices, and rounds alike whatever the core count.
    with threadpool_limits(1):
        return grow_tree(len(data.items), lambda items: spectral.split(links[items], n), k)


def cluster_tree(data: Data, settings: CidSettings) -> Tree:
    """`spectral_tree`, cached."""

    def build() -> dict[str, Array]:
        tree = spectral_tree(data, settings.n, settings.k)
        return {json.dumps(path): items for path, items in tree.items()}

    key = digest(data.train_digest, settings.n, settings.k, code_digest(__name__))
    tree = {tuple(json.loads(p)): items for p, items in cached_arrays("trees", key, build).items()}
    return {path: tree[path] for path in sorted(tree, key=lambda path: (len(path), path))}


def name_tree(tree: Tree, count: int, settings: CidSettings) -> Tokens:
    """Each item's cluster tokens from the top down, then its counter in the final cluster."""
    prefixes: dict[tuple[int, ...], list[Token]] = {(): []}
    ids: Tokens = [[] for _ in range(count)]
    turn = settings.shuffled(count)
    for visit, (path, items) in enumerate(tree.items()):
        label = (
            visit % settings.k if settings.tokens == "shared" else "c" + "-".join(map(str, path))
        )
        prefixes[path] = [*prefixes[path[:-1]], new_token(label)]
        if (*path, 0) not in tree:
            for counter, item in enumerate(items[np.argsort(turn[items])]):
                ids[item] = [*prefixes[path], new_token(counter)]
    return ids


def cid(data: Data, settings: CidSettings) -> Tokens:
    return name_tree(cluster_tree(data, settings), len(data.items), settings)
