import numpy as np
import pandas as pd
import pytest
import torch
from helpers import id_texts

import recnb
from recnb.ids import quantisers
from recnb.models.compact_beam import in_beam
from recnb.ragged import Ragged
from recnb.report.diagnostics import describe
from recnb.runs.spec import Spec

QUICK = {"rq-kmeans": {"codes": 4}, "rq-vae": {"codes": 4, "steps": 150}}


@pytest.mark.parametrize("scheme", QUICK)
def test_the_first_code_finds_clear_groups_and_equal_vectors_get_a_counter(small, scheme):
    group = np.arange(len(small.items)) % 4
    vectors = np.eye(8)[group] + 0.02 * np.random.default_rng(0).normal(size=(len(group), 8))
    vectors[4] = vectors[0]
    ids = recnb.index(small, scheme, vectors=pd.DataFrame(vectors, small.items), **QUICK[scheme])
    tokens = [ids[item].split() for item in small.items]
    assert len({(row[0], g) for row, g in zip(tokens, group, strict=True)}) == 4
    assert len({row[0] for row in tokens}) == 4
    assert tokens[0][:-1] == tokens[4][:-1]
    assert tokens[0][-1] != tokens[4][-1]


def test_each_level_quantises_what_the_last_one_left():
    vectors = np.random.default_rng(0).normal(size=(500, 6)).astype("f4")
    books = quantisers.fit_kmeans(vectors, 3, 8, 0)
    codes, errors = quantisers.codes_of(vectors, books), []
    for level, book in enumerate(books.values()):
        vectors = vectors - book[codes[:, level]]
        errors.append((vectors**2).mean())
    assert errors[0] > 1.2 * errors[1] > 1.44 * errors[2]


@pytest.mark.parametrize("scheme", QUICK)
def test_new_items_get_ids_and_no_old_one_changes(small, scheme):
    ids = recnb.index(small, scheme, vectors="text", encoder="tiny", **QUICK[scheme])
    wider = ids
    for name in ("twin", "triplet"):
        wider = wider.with_items(small.catalogue.loc[["P0001"]].rename(index={"P0001": name}))
    found = id_texts(wider)
    assert found.items() > id_texts(ids).items()
    assert len({found[item].rsplit(" ", 1)[0] for item in ("P0001", "twin", "triplet")}) == 1
    with pytest.raises(recnb.RecnbError, match="rq-kmeans or rq-vae"):
        recnb.index(small, "cid").with_items(small.catalogue)


def test_p5_trains_on_learned_ids(small):
    quick = {"checkpoint": "tiny", "max_steps": 2, "batch_size": 4, "max_history": 2}
    run = recnb.fit(small, "p5", scheme="rq-kmeans", vectors="collaborative", codes=4, **quick)
    assert run.recommend({"ann": ["P0001"]}).item.nunique() == 10


def test_auto_picks_a_length_of_3_to_4_and_keeps_what_is_given(demo):
    ids = recnb.index(demo, "cid", n="auto", k="auto")
    assert 3 <= ids.mean_length <= 4
    assert id_texts(recnb.index(demo, "cid", **ids.settings)) == id_texts(ids)
    assert recnb.index(demo, "cid+iid", n=3, k="auto").settings["n"] == 3
    assert recnb.index(demo, "cid", n="auto", k=7).settings["n"] == 5


def test_the_shared_prefix_tells_informed_ids_from_random_ones(demo):
    cid, rid = (
        describe(demo, recnb.index(demo, s, **o)) for s, o in [("cid", {"k": 60}), ("rid", {})]
    )
    assert cid["shared prefix"] > 0.1
    assert rid["shared prefix"] == pytest.approx(0, abs=0.01)


@torch.no_grad()
def test_the_beam_audit_is_beam_search(small):
    torch.manual_seed(0)
    model = Spec.of(small, scheme="cid", n=3, k=5).build().eval()
    ((_, scores),) = model.scores(Ragged.from_lists([[1, 2], [3]]), np.arange(2), 10, "keep")
    paths = [tuple(path) for path in model.trie.paths]
    for width, found in zip([1, 4, 99], in_beam(model.trie, scores, [1, 4, 99]), strict=True):
        for chances, kept in zip(scores.exp().tolist(), found.tolist(), strict=True):
            beam = {()}
            for depth in range(1, max(map(len, paths)) + 1):
                mass = {}
                for path, chance in zip(paths, chances, strict=True):
                    if path[: depth - 1] in beam:
                        mass[path[:depth]] = mass.get(path[:depth], 0) + chance
                beam = set(sorted(mass, key=mass.get)[-width:])
            assert kept == [path in beam for path in paths]
