"""What every model must do."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TRAINED, data_of, quick_arguments, with_held_out_items_permuted

import recnb
from recnb.checkpoint import weights_of
from recnb.hardware import autocast
from recnb.models.registry import MODELS
from recnb.runs.spec import Spec


@pytest.fixture(params=MODELS)
def fit(request, small):
    quick = quick_arguments(request.param, small)
    return lambda data, **settings: recnb.fit(data, request.param, **quick | settings)


def test_a_moved_run_reopens_with_the_same_answers(fit, small, tmp_path, cache):
    run = fit(small)
    asked = {"a stranger": ["P0003", "P0001"], small.users[0]: ["P0002"]}
    assert (
        Spec.of(small, run.spec.model, scheme=run.ids, **run.spec.settings.model_dump()).key
        == run.key
    )
    answers, copy = run.recommend(asked, k=5), shutil.copytree(run.path, tmp_path / "moved")
    shutil.rmtree(cache)
    reopened = recnb.open_run(copy)
    pd.testing.assert_frame_equal(reopened.recommend(asked, k=5), answers)
    pd.testing.assert_frame_equal(reopened.ranks, run.ranks)
    pd.testing.assert_frame_equal(reopened.data.to_frame(), small.to_frame())
    assert reopened.spec.settings == run.spec.settings
    assert list(answers.columns) == ["user", "rank", "item", "score", "title"]
    assert answers.user.tolist() == ["a stranger"] * 5 + [small.users[0]] * 5
    assert answers.title.tolist() == small.catalogue.title[answers.item].tolist()


@pytest.fixture
def deterministic_cuda(monkeypatch):
    """By default, a GPU's atomic additions round in another order in every run."""
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(torch.cuda.is_available())
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("deterministic_cuda")
def test_the_seed_alone_decides_the_weights_and_held_out_items_have_no_effect(fit, small):
    run = fit(small)
    weights = weights_of(run.model)
    shutil.rmtree(run.path)
    torch.manual_seed(123)
    state = torch.get_rng_state()
    again = fit(small)
    assert torch.equal(torch.get_rng_state(), state)
    pd.testing.assert_frame_equal(again.ranks, run.ranks)
    # Blend's ranker is fitted to the validation items, and nothing else may learn from them.
    tested = ["test"] if run.spec.model == "blend" else ["valid", "test"]
    for other in (again, fit(with_held_out_items_permuted(small, splits=tested))):
        torch.testing.assert_close(weights_of(other.model), weights, rtol=0, atol=0)
    if run.spec.model == "blend":
        other = fit(with_held_out_items_permuted(small)).model
        torch.testing.assert_close(weights_of(other.network), weights_of(run.model.network))
    assert not fit(small, seed=1).ranks.equals(run.ranks) or run.spec.model == "popularity"


def test_lists_hold_k_distinct_items_or_all_that_are_left(fit, small):
    run, items = fit(small), sorted(small.items)
    for history, k, expected in [
        (items[:3], 25, 25),
        (items[:30], 10, 10),
        (items[5:], 10, 5),
        (items, 3, 0),
    ]:
        found = run.recommend({"ann": history}, k=k, seen="hide")
        assert len(set(found.item) - set(history)) == len(found) == expected
        assert found.score.is_monotonic_decreasing
        assert found["rank"].tolist() == list(range(1, expected + 1))
    assert sorted(run.recommend({"ann": items[:3]}, k=99, seen="keep").item) == items
    assert run.recommend({}).empty


@pytest.mark.parametrize("seen", ["keep", "hide"])
def test_reported_ranks_are_places_in_the_recommended_list(fit, small, seen):
    run, events = fit(small, precision="fp32"), small.to_frame()
    lists = run.recommend(
        events[events.split != "test"].groupby("user").item.agg(list).to_dict(), 20, seen
    )
    hits = lists[~lists.duplicated(["user", "score"], keep=False)].merge(
        events[events.split == "test"]
    )
    hits = hits[hits["rank"] < 20]
    ranks = run.ranks.query("split == 'test' and seen == @seen").set_index("user")["rank"]
    assert len(hits) > 10
    assert ranks[hits.user].tolist() == hits["rank"].tolist()


@pytest.mark.parametrize("name", TRAINED)
def test_bf16_has_nearly_the_fp32_loss(name, small):
    model, losses = Spec.of(small, name, **quick_arguments(name, small)).build().eval(), []
    for stage in filter(None, [model.pretraining(small), model]):
        batch = stage.to(model.device).batches(np.random.default_rng(0))[0]
        for dtype in (torch.float32, torch.bfloat16):
            torch.manual_seed(0)
            with autocast(dtype, model.device):
                losses.append(stage.loss(batch))
        losses[-1].backward()
        assert losses[-1].item() == pytest.approx(losses[-2].item(), rel=0.05)


@pytest.mark.parametrize("sequences", [{"u": "aaaa"}, {"u": "abab", "v": "c"}])
def test_the_smallest_catalogues_work(fit, sequences):
    data = data_of(sequences, brand={"a": "Acme"})
    assert sorted(fit(data).recommend(["u"]).item) == sorted(data.items)


@pytest.mark.parametrize("name", TRAINED)
def test_every_part_starts_with_its_dropout_on(name, small):
    model = Spec.of(small, name, **quick_arguments(name, small)).build()
    assert [part for part, module in model.named_modules() if not module.training] == []
