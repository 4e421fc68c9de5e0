import numpy as np
import pytest
import torch
from helpers import log_of, score

import recnb
from recnb.models.best import best_columns
from recnb.models.blend import evidence, graphs
from recnb.ragged import Ragged
from recnb.runs.spec import Spec

QUICK = {"epochs": 2, "min_steps": 24, "encoder": "tiny"}


def test_it_is_the_default_unless_a_scheme_is_given_and_needs_no_text(small):
    bare = recnb.load(small.to_frame(), min_events=1)
    run = recnb.fit(bare, max_steps=2, encoder="no such model")
    assert run.spec.model == "blend"
    assert len(run.recommend({"ann": ["P0001"]})) == 10
    assert Spec.of(small, scheme="cid").model == "compact"


def test_the_ranker_helps_on_test_and_learns_to_avoid_seen_items(demo):
    ranked, plain = recnb.fit(demo, **QUICK), recnb.fit(demo, candidates=0, **QUICK)
    assert score(ranked, "NDCG@10", seen="hide") > 1.1 * score(plain, "NDCG@10", seen="hide")
    assert score(ranked) == pytest.approx(score(ranked, seen="hide"), abs=0.005)
    assert score(plain) < score(plain, seen="hide") - 0.005


def test_the_ranker_learns_to_repeat_where_users_do():
    rng = np.random.default_rng(0)
    data = recnb.load(log_of({u: np.tile(rng.choice(90, 3), 2) for u in range(400)}), min_events=1)
    assert score(recnb.fit(data, epochs=1, min_steps=4)) > 0.9


def test_evidence_equals_its_definition():
    train = Ragged.from_lists([[0, 1, 2], [0, 2], [3]])
    words, text = Ragged.from_lists([[0], [0, 1], [1], []]), np.eye(4)[[0, 0, 1, 2]]
    source = evidence.Evidence(train, 4, text, words, graph=True)
    found = source(Ragged.from_lists([[3], [1, 0]]), torch.tensor([[0, 1], [2, 1]]))[1].numpy()
    seen, recency, near, after, before, shared, alike, _ = np.split(found, range(1, 20, 3), 1)
    assert found.shape[1] == source.width
    assert seen.ravel().tolist() == [0, 1]
    np.testing.assert_allclose(recency, [[0, 0, 0], [0, 0.7, 1]])
    from_0, from_1 = (1 / 2 + 1) / (3 * 3) ** 0.25, 1 / (2 * 3) ** 0.25
    np.testing.assert_allclose(after[0] ** 3, from_0 + from_1 * np.array([0, 0.7, 1]), rtol=1e-5)
    assert near[0, 0] == pytest.approx((1 / 3 + 1 / 2) / (1 / 3 + 1 / 2 + 1))
    assert not before.any()
    np.testing.assert_allclose(shared[:, 0], [0, 0.5**0.5], rtol=1e-5)
    np.testing.assert_allclose(alike, [[0, 0, 0], [1, 1, 1]], rtol=1e-5)


def test_a_popular_item_keeps_only_its_strongest_neighbours(monkeypatch):
    monkeypatch.setattr(graphs, "KEPT_NEIGHBOURS", 2)
    train = Ragged.from_lists([[0, 1], [0, 2], [0, 2], [0, 3], [0, 3], [1, 2]])
    kept = graphs.strongest(graphs.following(train, 4)).toarray()
    assert (kept[:2] > 0).tolist() == [[0, 0, 1, 1], [0, 0, 1, 0]]


@pytest.mark.parametrize(("columns", "count"), [(1003, 1), (1003, 10), (50, 50)])
def test_best_columns_are_those_of_topk(columns, count):
    scores = torch.randn(columns, 300).T
    assert torch.equal(best_columns(scores, count), scores.topk(count)[1])
