import numpy as np
import pytest
from helpers import data_of, with_held_out_items_permuted
from hypothesis import given, settings
from hypothesis import strategies as st
from stock_cowpirec import pairwise_graph

import recnb
from recnb.data.matrices import counts_of
from recnb.ragged import Ragged
from recnb.text import neighbours


def rows(largest, **sizes):
    return st.lists(st.lists(st.integers(0, largest), max_size=6), **sizes)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(users=rows(5, min_size=1, max_size=8), texts=rows(8, min_size=6, max_size=6))
@pytest.mark.parametrize("cells", [1, 30])
@pytest.mark.parametrize("dense_above", [0, 1])
def test_it_equals_pairwise_counting(users, texts, cells, dense_above):
    owned = counts_of(Ragged.from_lists(users).distinct(), 6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "BLOCK_CELLS", cells)
        patch.setattr(neighbours, "DENSE_ABOVE", dense_above)
        found = neighbours.strongest_neighbours(owned, counts_of(Ragged.from_lists(texts), 9), 3)
    for row, words, weights in zip(
        pairwise_graph(users, texts, 9, 3), *found.values(), strict=True
    ):
        assert words[words >= 0].tolist() == [word for word, _ in row]
        assert weights[words >= 0] == pytest.approx([weight for _, weight in row])


def test_words_are_looked_up_by_name_and_held_out_items_do_not_count(small):
    titles = {"a": "Red tent", "b": "Stove", "c": "Pegs", "d": "Held out"}
    graph = recnb.word_graph(data_of({"u": "abdd", "v": "acdd"}, title=titles), "tiny")
    assert set(graph["Tent"].index) == {"stove", "peg", "##s", "."}
    for word, cause in [("held", "has no neighbours"), ("pegs", "is split into")]:
        with pytest.raises(recnb.RecnbError, match=cause):
            graph[word]
    first, second = (
        recnb.word_graph(d, "tiny") for d in (small, with_held_out_items_permuted(small))
    )
    assert np.array_equal(first.neighbours, second.neighbours)


def test_a_damaged_graph_is_built_again(small, cache):
    first = recnb.word_graph(small, "tiny")
    (path,) = cache.glob("graphs/*.safetensors")
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    assert np.array_equal(recnb.word_graph(small, "tiny").neighbours, first.neighbours)
