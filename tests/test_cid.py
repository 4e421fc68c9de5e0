import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import data_of
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

import recnb
from recnb.ids import spectral
from recnb.ids.cid import CidSettings, grow_tree, name_tree
from recnb.report import published


def named(tokens):
    """The tree of Figure 2, with five items in each final cluster."""
    paths = [(a,) for a in range(4)] + [(a, b) for a in range(4) for b in range(4)]
    paths += [(*parent, c) for parent in [(0, 0), (1, 1)] for c in range(4)]
    finals = [path for path in paths if (*path, 0) not in paths]
    holder = np.repeat(range(len(finals)), 5)
    tree = {p: np.flatnonzero([finals[h][: len(p)] == p for h in holder]) for p in paths}
    ids = name_tree(tree, len(holder), CidSettings(n=4, k=20, tokens=tokens))
    return {path: {"".join(t.text for t in ids[item]) for item in tree[path]} for path in finals}


def test_shared_tokens_run_on_across_levels_and_wrap_at_k():
    ids = named("shared")
    assert ids[1, 1, 1] == {f"<1><9><5><{leaf}>" for leaf in range(5)}
    assert "<0><4><0><0>" in ids[0, 0, 0]
    assert "<3><19><4>" in ids[3, 3]


def test_per_cluster_tokens_are_keyed_by_path():
    assert "<c1><c1-1><c1-1-2><4>" in named("per-cluster")[1, 1, 2]


def test_only_the_root_and_clusters_of_more_than_k_items_are_split():
    def halves(items):
        return np.arange(len(items)) % 2

    assert list(grow_tree(4, halves, k=100)) == [(0,), (1,)]
    assert list(grow_tree(7, halves, k=3)) == [(0,), (1,), (0, 0), (0, 1)]


@pytest.mark.parametrize("count", [150, 592])
def test_a_split_equals_scikit_learns(demo, count):
    links = spectral.incidence(demo)
    links = links[np.argsort(-links.sum(axis=1))[:count]]
    adjacency = (links @ links.T).toarray()
    np.fill_diagonal(adjacency, 0)
    theirs = SpectralClustering(
        6, affinity="precomputed", assign_labels="cluster_qr", random_state=0
    )
    assert adjusted_rand_score(theirs.fit_predict(adjacency), spectral.split(links, 6)) > 0.99


@pytest.mark.parametrize("n", [2, 3, 4])
def test_islands_are_not_mixed_or_cut_needlessly(n):
    rng = np.random.default_rng(0)
    sequences = {u: [f"{u % 3}-{i}" for i in rng.permutation(90)[:20]] for u in range(150)}
    ids = recnb.index(data_of(sequences), "cid", n=n, k=500).to_frame()
    meetings = pd.crosstab(ids.item.str[0], ids.id.str.split().str[0]) > 0
    assert meetings.shape == (3, n)
    assert meetings.to_numpy().sum() == max(3, n)


def test_a_very_long_history_and_a_very_popular_item_make_no_pairs():
    """The collector's 6,000 items make 36 million pairs, and the hit's buyers as many."""
    sequences = {f"u{n}": ["hit", f"i{n}", f"i{n // 50 * 50}", "hit", "hit"] for n in range(6000)}
    data = data_of(sequences | {"collector": [f"i{n}" for n in range(6000)]})
    tracemalloc.start()
    try:
        ids = recnb.index(data, "cid")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(ids.items) == 6001
    assert peak < 30e6


def test_the_paper_scheme_needs_at_most_k_tokens(demo):
    assert len(recnb.index(demo, "cid", n=4, k=12).vocabulary) == 12


@pytest.mark.parametrize("k", [200, 500])
def test_mean_length_on_beauty_is_table_7s(beauty, k):
    table = published.read("indexing-table7").set_index(["dataset", "N", "k"]).value
    length = recnb.index(beauty, "cid", n=10, k=k).mean_length
    assert length == pytest.approx(table["Beauty", 10, k], abs=0.1)


def test_mean_length_at_k_1000_is_that_of_the_authors_released_tree(real_data, beauty):
    """Table 7 prints 3.54 here, which their own tree, pruned to k = 1000, does not give either."""
    paths = pd.read_csv(real_data / "oracles/beauty/openp5-cid-N10-k500.csv.xz").id.str.findall(
        "<.*?>"
    )
    prefixes = (paths.map(lambda path, depth=depth: tuple(path[:depth])) for depth in range(1, 5))
    theirs = 2 + sum(
        (prefix.groupby(prefix).transform("size") > 1000).mean() for prefix in prefixes
    )
    assert recnb.index(beauty, "cid", n=10, k=1000).mean_length == pytest.approx(theirs, abs=0.01)
