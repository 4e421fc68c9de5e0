"""The paper's worked examples, and the authors' released IDs."""

import numpy as np
import pandas as pd
import pytest
from helpers import data_of, id_texts, log_of

import recnb
from recnb.hub import T5_SMALL
from recnb.ids.pieces import split_numbers
from recnb.ids.sid import SidSettings, number_items

TABLE_3 = [
    "1001 1002 1003 1004 1005 1006 1007 1008 1009 1018 1019",
    "1010 1011 1001 1012 1008 1009 1013 1014 1022 1023",
    "1015 1016 1017 1007 1018 1019 1020 1021 1009 1015 1016",
    "1022 1023 1005 1002 1006 1024 1002 1008",
    "1025 1026 1027 1028 1029 1030 1024 1020 1021 1031 1032 1033",
]
TABLE_8 = {
    "a": "Beauty > Skin Care > Eyes > Combinations",
    "b": "Beauty > Makeup > Makeup Remover > Eyes",
    "c": "Beauty > Skin Care > Eyes > Creams",
    "d": "Beauty > Makeup > Body > Moisturizers > Creams",
}


def numbers(ids):
    return {item: int(text.replace(" ", "")) for item, text in id_texts(ids).items()}


def test_numbers_split_as_in_the_paper():
    rows = split_numbers([4332, 4389, 1001, 1002, 1014, 1015], T5_SMALL)
    texts = [" ".join(token.text for token in row) for row in rows]
    assert texts == ["43 32", "43 89", "100 1", "100 2", "10 14", "10 15"]


def test_rid_draws_from_the_papers_range(demo):
    drawn = numbers(recnb.index(demo, "rid")).values()
    assert 1000 <= min(drawn) < 2000
    assert 29_000 < max(drawn) < 30_000


def test_tid_splits_titles_and_tells_duplicates_apart():
    titles = {"a": "Las Vegas Cigar Outlet", "b": "Pizza", "c": "Pizza"}
    ids = recnb.index(data_of({"u": "abcd"}, title=titles), "tid")
    assert ids["a"] == "▁Las ▁Vegas ▁Ci gar ▁Outlet"
    assert {ids["b"], ids["c"]} == {"▁Pizza <1>", "▁Pizza <2>"}
    assert ids["d"].startswith("<IID")


def test_table_3_comes_back_from_relabelled_items():
    sequences = {user: [item[::-1] for item in row.split()] for user, row in enumerate(TABLE_3)}
    found = numbers(recnb.index(data_of(sequences), "sid"))
    assert {found.pop("2301"), found.pop("3301")} == {1032, 1033}
    assert found == {str(number)[::-1]: number for number in range(1001, 1032)}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"order": "file"}, "abcd"),
        ({}, "dbca"),
        ({"order": "short-to-long"}, "dabc"),
        ({"order": "long-to-short"}, "bcda"),
        ({"order": "short-to-long", "ties": "file"}, "adbc"),
    ],
)
def test_sid_orders(settings, expected):
    events = log_of({"late": "aaa", "long": "bcaa", "early": "daa"})
    events["timestamp"] = events.user.map({"late": 3, "long": 2, "early": 1})
    found = numbers(recnb.index(recnb.load(events, min_events=1), "sid", **settings))
    assert "".join(sorted(found, key=found.get)) == expected


@pytest.mark.parametrize("name", ["beauty", "sports", "yelp"])
def test_sid_equals_the_authors_on_training_items(real_data, name):
    data, folder = recnb.load(name), real_data / "oracles" / name
    trained = data.items[np.unique(data.train.values)]
    ours = {
        theirs: pd.Series(numbers(recnb.index(data, "sid", order=order, ties="file")))
        for theirs, order in [
            ("time", "file"),
            *[(o, o) for o in ("short-to-long", "long-to-short")],
        ]
    }
    listed = pd.read_csv(folder / "sid-random-user-order.txt.xz", header=None, dtype=str)[0]
    users = data.users.get_indexer(listed)
    ours["random"] = pd.Series(number_items(data, users, SidSettings()), data.items)
    for order, found in ours.items():
        oracle = (
            pd.read_csv(folder / f"sid-{order}.csv.xz", dtype={"item": str}).set_index("item").id
        )
        assert (found[trained] - 1000).tolist() == oracle[trained].tolist(), order


def test_table_8_shares_names_without_the_tree_and_places_with_it():
    data = data_of({"u": "abcd"}, categories=TABLE_8)
    assert id_texts(recnb.index(data, "semid", tree=False)) == {
        "a": "<Skin_Care> <Eyes> <Combinations> <1>",
        "b": "<Makeup> <Makeup_Remover> <Eyes> <1>",
        "c": "<Skin_Care> <Eyes> <Creams> <1>",
        "d": "<Makeup> <Body> <Moisturizers> <Creams> <1>",
    }
    assert id_texts(recnb.index(data, "semid")) == {
        "a": "<Skin_Care> <Eyes2> <Combinations> <1>",
        "b": "<Makeup> <Makeup_Remover> <Eyes1> <1>",
        "c": "<Skin_Care> <Eyes2> <Creams2> <1>",
        "d": "<Makeup> <Body> <Moisturizers> <Creams1> <1>",
    }


def test_semid_keeps_roots_that_differ_and_counts_leaves_from_one():
    data = data_of({"u": "abcd"}, categories={"a": "Food", "b": "Food", "c": "Bars"})
    ids = recnb.index(data, "semid")
    assert {ids["a"], ids["b"], ids["c"]} == {"<Food> <1>", "<Food> <2>", "<Bars> <1>"}
    assert ids["d"].startswith("<IID")


def test_hybrids_join_their_parts(small):
    def parts(scheme):
        return [text.split() for text in recnb.index(small, scheme).to_frame().id]

    rows = list(zip(*map(parts, ["sid", "cid", "semid", "iid"]), strict=True))
    assert parts("sid+iid") == [sid + iid for sid, _, _, iid in rows]
    assert parts("cid+iid") == [cid[:-1] + iid for _, cid, _, iid in rows]
    assert parts("semid+iid") == [semid[:-1] + iid for _, _, semid, iid in rows]
    assert parts("semid+cid") == [semid[:-1] + cid for _, cid, semid, _ in rows]
    assert parts("cid+semid") == [cid + semid[:-1] for _, cid, semid, _ in rows]


@pytest.mark.parametrize(("scheme", "field"), [("tid", "title"), ("semid+cid", "categories")])
def test_a_missing_field_is_named(scheme, field):
    with pytest.raises(recnb.MissingInput, match=field):
        recnb.index(data_of({"u": "abc"}), scheme)


@pytest.mark.parametrize(
    ("scheme", "settings", "message"),
    [
        ("cid", {"n": 20, "k": 10}, "N must not exceed k, but n=20 and k=10"),
        ("sid", {"order": "tim"}, "order='tim'.*'time'"),
        ("sid", {"ordr": "time"}, "did you mean 'order'"),
        ("semmid", {}, "did you mean 'semid'"),
    ],
)
def test_bad_settings(small, scheme, settings, message):
    with pytest.raises(recnb.RecnbError, match=message):
        recnb.index(small, scheme, **settings)
