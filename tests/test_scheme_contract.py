"""What every ID scheme must do, on generated logs with the awkward cases built in."""

import shutil

import pandas as pd
import pytest
from helpers import id_texts, log_of, with_held_out_items_permuted
from hypothesis import given, settings
from hypothesis import strategies as st

import recnb
from recnb.files import cache_folder
from recnb.ids.schemes import SCHEMES, scheme_class

VARIANTS = [
    *((scheme, {}) for scheme in SCHEMES),
    *(("sid", {"order": order}) for order in ("random", "short-to-long", "long-to-short", "file")),
    ("cid", {"tokens": "per-cluster"}),
    ("semid", {"tree": False}),
]
TITLES = [
    None,
    "",
    " ",
    "Pen",
    "Pen",
    "Pen 2",
    "Pen  2",
    "<1>",
    "ペン",
    "笔",
    "\u200b",
    "ﬁne",
    "fine",
]
NAMES = ["A", "A1", "A 1", "A_1", "B", "1", "IID0", "c0"]


@st.composite
def shops(draw):
    """Users stay on one of a few islands, so graphs are disconnected; many items go untrained."""
    sequences = {"first": ["0-0", "0-1", "0-0"]}
    for user in range(draw(st.integers(0, 25))):
        island = draw(st.integers(0, 3))
        numbers = draw(st.lists(st.integers(0, 11), min_size=1, max_size=8))
        sequences[f"u{user}"] = [f"{island}-{number}" for number in numbers]
    events = log_of(sequences)
    if draw(st.booleans()):
        events["timestamp"] = [draw(st.integers(0, 5)) for _ in events.index]
    items = events.item.unique()
    paths = st.none() | st.lists(st.sampled_from(NAMES), max_size=3)
    catalogue = pd.DataFrame(
        {
            "item": items,
            "title": ["Pen", *(draw(st.sampled_from(TITLES)) for _ in items[1:])],
            "categories": [["A"], *(draw(paths) for _ in items[1:])],
        }
    )
    return recnb.load(events, catalogue, min_events=1)


@pytest.mark.parametrize(("scheme", "options"), VARIANTS, ids=str)
@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    data=shops(), n=st.integers(2, 4), spare=st.sampled_from([0, 1, 3, 500]), seed=st.integers(0, 9)
)
def test_ids_are_one_to_one_and_blind_to_held_out_items(scheme, options, data, n, spare, seed):
    if "n" in scheme_class(scheme).model_fields:
        options = options | {"n": n, "k": n + spare}
    if scheme.startswith("rq"):
        options = {"vectors": "collaborative", "codes": n} | (
            {"steps": 3} if "vae" in scheme else {}
        )
    ids = id_texts(recnb.index(data, scheme, seed=seed, **options))
    assert ids.keys() == set(data.items)
    assert len(set(ids.values())) == len(ids)
    assert all(ids.values())
    shutil.rmtree(cache_folder("trees"), ignore_errors=True)
    permuted = with_held_out_items_permuted(data, seed)
    assert id_texts(recnb.index(permuted, scheme, seed=seed, **options)) == ids


@pytest.mark.parametrize("scheme", ["rid", "iid", "cid", "semid"])
def test_numbers_and_counters_follow_the_seed(small, scheme):
    first, other = (id_texts(recnb.index(small, scheme, seed=seed)) for seed in (0, 1))
    assert first != other


def test_a_users_own_scheme_is_kept_as_given(small):
    own = {item: ["shelf", place] for place, item in enumerate(sorted(small.items))}
    ids = recnb.index(small, own | {"filtered out": ["x"]})
    assert id_texts(ids) == {item: f"shelf {tokens[1]}" for item, tokens in own.items()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"P0001": ["P0002"]}, "have the same ID, 'P0002'"),
        ({"P0001": []}, "'P0001' is empty"),
        ({"P0001": "a b"}, "must be a list of tokens"),
        ({"P0001": None}, "no ID for 1 items, such as 'P0001'"),
    ],
)
def test_a_users_own_scheme_is_checked(small, change, message):
    own = {item: [item] for item in small.items} | change
    with pytest.raises(recnb.RecnbError, match=message):
        recnb.index(small, {item: tokens for item, tokens in own.items() if tokens is not None})
