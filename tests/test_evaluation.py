import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import ndcg_score, top_k_accuracy_score

import recnb
from recnb import evaluation
from recnb.evaluation import rank_split, rank_targets
from recnb.hardware import using_threads
from recnb.metrics import per_user
from recnb.models import samples, spreading
from recnb.ragged import Ragged
from recnb.report.significance import paired_p
from recnb.runs.spec import Spec

USERS, ITEMS = 400, 30


def ranks(scores, targets, seen=None):
    seen = Ragged.from_lists([[]] * len(targets) if seen is None else seen)
    luck = np.random.default_rng(1).random(len(targets))
    return rank_targets(torch.tensor(scores, dtype=torch.float32), np.array(targets), seen, luck)


@pytest.mark.parametrize("k", [5, 10])
@pytest.mark.parametrize("rule", ["keep", "hide"])
def test_metrics_equal_scikit_learns(k, rule):
    rng = np.random.default_rng(0)
    scores, targets = rng.normal(size=(USERS, ITEMS)), rng.integers(ITEMS, size=USERS)
    seen = [rng.permutation(ITEMS)[: user % 8] for user in range(USERS)]
    found = ranks(scores, targets, seen)[rule]
    if rule == "hide":
        for user, items in enumerate(seen):
            scores[user, items] -= 100
    hit_rate = top_k_accuracy_score(targets, scores, k=k, labels=range(ITEMS))
    assert per_user(found, f"HR@{k}").mean() == pytest.approx(hit_rate)
    ndcg = ndcg_score(np.eye(ITEMS)[targets], scores, k=k)
    assert per_user(found, f"NDCG@{k}").mean() == pytest.approx(ndcg)


@pytest.mark.parametrize("target", [0, 99])
def test_a_constant_model_scores_at_chance_whichever_item_is_wanted(target):
    found = ranks(np.zeros((5000, 100)), [target] * 5000, [range(10, 60)] * 5000)
    assert per_user(found["keep"], "HR@10").mean() == pytest.approx(10 / 100, abs=0.015)
    assert per_user(found["hide"], "HR@10").mean() == pytest.approx(10 / 50, abs=0.015)


def test_hidden_and_unscored_targets_are_misses_even_in_a_tiny_catalogue():
    found = ranks([[3, 2, 1], [3, -np.inf, 1]], [0, 1], [[0], []])
    assert found["keep"].tolist() == [1, np.inf]
    assert found["hide"].tolist() == [np.inf, np.inf]


@pytest.mark.parametrize("target", [0, 1])
def test_scores_that_are_not_numbers_never_count_as_hits(target):
    with pytest.raises(recnb.RecnbError, match="not numbers"):
        ranks([[np.nan, 2, 1]], [target])


def test_ranks_are_the_same_on_any_threads_and_in_any_pieces(small, monkeypatch):
    model = Spec.of(small, scheme="cid").build()
    monkeypatch.setattr(spreading, "BLOCK_ROWS", 16)
    alone = rank_split(model, small, "test")
    monkeypatch.setattr(evaluation, "chunk_rows", lambda *_: 7)
    with using_threads(3):
        together = rank_split(model, small, "test")
    assert len(set(alone["keep"])) > 10
    np.testing.assert_equal(together, alone)


def test_training_validates_on_a_sample_and_the_run_ranks_everyone(small, monkeypatch):
    monkeypatch.setattr(samples, "VALIDATION_USERS", 25)
    run = recnb.fit(small, scheme="iid", epochs=1, select_by="NDCG@20")
    ranks = run.ranks.query("split == 'valid' and seen == 'keep'")["rank"].to_numpy()
    assert len(ranks) == len(small.evaluated) > 25
    sampled = per_user(ranks[samples.validation_sample(len(ranks))], "NDCG@20").mean()
    assert run.record["history"][0]["valid"] == pytest.approx(sampled)
    assert sampled != pytest.approx(per_user(ranks, "NDCG@20").mean())


def test_the_paired_test_is_scipys_and_copes_without_variance():
    first, second = np.random.default_rng(0).random((2, 50))
    assert paired_p(first, second) == pytest.approx(stats.ttest_rel(first, second).pvalue)
    assert paired_p(first, first) == 1
    assert paired_p(np.ones(50), np.zeros(50)) == 0
