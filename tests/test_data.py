import numpy as np
import pandas as pd
import pytest
from helpers import data_of, log_of
from hypothesis import given, settings
from hypothesis import strategies as st

import recnb
from recnb.data.demo import demo_shop
from recnb.data.prepare import k_core

ABC = log_of({"u": "abc"})


def test_the_last_two_items_are_held_out_and_short_users_only_train():
    data = data_of({"ann": "abcd", "bob": "ba"})
    assert data.to_frame().to_numpy().tolist() == [
        ["ann", "a", "train"],
        ["ann", "b", "train"],
        ["ann", "c", "valid"],
        ["ann", "d", "test"],
        ["bob", "b", "train"],
        ["bob", "a", "train"],
    ]
    for split, history, target in [("valid", "ab", "c"), ("test", "abc", "d")]:
        histories, targets = data.held_out(split)
        assert "".join(data.items[histories.values]) == history
        assert "".join(data.items[targets]) == target


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1), st.integers(1, 4))
def test_k_core_equals_removing_one_event_at_a_time(events, k):
    left = list(events)
    while weak := [e for e in left if any(sum(o[i] == e[i] for o in left) < k for i in (0, 1))]:
        left.remove(weak[0])
    users, items = np.array(events).T
    assert [events[row] for row in k_core(users, items, k)] == left


@pytest.mark.parametrize(
    "times",
    [
        [20, 9, 20, 100],
        ["20", "9", "20", "100"],
        ["2024-02-01", "2024-01-02 10:00", "2024-02-01", "2024-02-01T01:00:00Z"],
        pd.to_datetime(["2024-02-01", "2024-01-02", "2024-02-01", "2024-03-01"]),
    ],
)
def test_events_sort_by_time_and_ties_keep_file_order(times):
    data = recnb.load(log_of({"u": "zbad"}).assign(timestamp=times), min_events=1)
    assert "".join(data.to_frame().item) == "bzad"
    assert data.summary()["ties in time"] == "33.3%"


def test_shuffled_ties_follow_the_seed_and_stay_within_their_time():
    events = log_of({"u": range(20)}).assign(timestamp=[0] * 10 + [1] * 10)

    def order(seed):
        data = recnb.load(events, min_events=1, ties="shuffle", seed=seed)
        return data.to_frame().item.astype(int).tolist()

    assert order(0) == order(0) != order(1)
    assert sorted(order(0)[:10]) == list(range(10)) != order(0)[:10]


def test_item_numbers_follow_neither_keys_nor_row_order():
    events, _ = demo_shop(users=200, items=100)
    items = recnb.load(events, min_events=1).items
    assert items.equals(recnb.load(events[::-1], min_events=1).items)
    assert abs(np.corrcoef(np.arange(len(items)), items.argsort())[0, 1]) < 0.3


def test_a_time_cut_trains_on_nothing_after_it():
    events = log_of({"ann": "abcde", "bob": "abc", "cat": "de", "dan": "ab"})
    times = [1, 2, 3, 8, 9, 1, 2, 3, 8, 9, 4, 8]
    data = recnb.load(events.assign(timestamp=times), min_events=1, time_cut=0.6)
    assert data.to_frame().groupby("user").agg("".join).to_numpy().tolist() == [
        ["abcd", "traintrainvalidtest"],
        ["abc", "traintraintrain"],
        ["a", "train"],
    ]
    assert data.dropped == {"after the time cut": 4}


@pytest.mark.parametrize("time_cut", [None, 0.6])
def test_a_sample_of_users_keeps_its_targets_and_the_rest_only_train(time_cut):
    events = log_of(dict.fromkeys(range(40), "abcde")).assign(timestamp=[1, 2, 3, 8, 9] * 40)
    whole, same, some, again = (
        recnb.load(events, time_cut=time_cut, evaluated_users=count) for count in (None, 99, 7, 7)
    )
    assert (same.digest, again.digest) == (whole.digest, some.digest)
    assert some.evaluated.tolist() != list(range(7))
    (usual,) = set(whole.to_frame().groupby("user").split.agg(tuple))
    found = some.to_frame().groupby("user").split.agg(tuple).value_counts()
    assert found.to_dict() == {usual: 7, ("train",) * (3 if time_cut else 5): 33}


def test_catalogue_fields_are_cleaned():
    data = data_of(
        {"u": "abc"},
        title={"a": " Pen ", "b": "", "z": "Unsold"},
        categories={"a": "Office > Pens", "b": "['Office', ' ']", "c": []},
        brand={"z": "Only on an unsold item"},
    )
    assert list(data.catalogue.columns) == ["title", "categories"]
    assert data.catalogue.title.dropna().to_dict() == {"a": "Pen"}
    assert data.catalogue.categories.dropna().to_dict() == {
        "a": ["Office", "Pens"],
        "b": ["Office"],
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": ABC[:0]}, "the log is empty"),
        ({"source": ABC[["user"]]}, "no 'item' column"),
        ({"source": ABC, "min_events": 5}, "nothing is left of 3 events"),
        ({"source": ABC[:2]}, "no user has the 3 events"),
        ({"source": ABC.assign(item=["a", None, "c"])}, "lacks a key .* row 2"),
        ({"source": ABC.assign(timestamp=[1, None, 3])}, "lacks a time"),
        ({"source": ABC.assign(timestamp=["01/02/2024"] * 3)}, "either way.*01/02/2024"),
        ({"source": ABC.assign(signup_date=[3, 2, 1])}, "has 'signup_date'; set time"),
        ({"source": ABC.assign(timestamp=[1.7e9, 1.6e12, 1.8e9])}, "seconds with milliseconds"),
        ({"source": ABC, "time_cut": 0.5}, "time_cut needs a timestamp"),
        ({"source": ABC.assign(timestamp=["1", "nan", "3"])}, "all numbers"),
        ({"source": ABC, "items": pd.DataFrame({"item": ["x"]})}, "none of the log's items"),
        ({"source": ABC, "items": pd.DataFrame({"item": "a", "title": ["x", "y"]})}, "differing"),
        ({"source": ABC, "min_event": 1}, "did you mean 'min_events'"),
        ({"source": "beuty"}, "did you mean 'beauty'"),
        ({"source": "orders.csv"}, "no file or folder orders.csv"),
    ],
)
def test_bad_input_gets_one_line_with_the_cause(arguments, message):
    with pytest.raises(recnb.RecnbError, match=message) as error:
        recnb.load(**{"min_events": 1} | arguments)
    assert "\n" not in str(error.value)


def test_the_demo_shop_follows_its_seed():
    first, again, other = (demo_shop(50, 30, seed)[0] for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("beauty", (22_363, 12_101, 198_502, 33)),
        ("sports", (35_598, 18_357, 296_337, 73)),
        ("yelp", (30_431, 20_033, 316_354, 14)),
    ],
)
def test_real_sets_have_the_papers_counts(real_data, name, counts):
    events = recnb.load(name).to_frame()
    items, trained = events.item.nunique(), events.item[events.split == "train"].nunique()
    assert (events.user.nunique(), items, len(events), items - trained) == counts


def test_online_retail_does_not_keep_its_stock_code_order(real_data):
    def ascending(**settings):
        items = recnb.load("online-retail", **settings).to_frame().item
        return (items > items.shift()).mean()

    assert ascending(ties="file") > 0.6
    assert ascending() == pytest.approx(0.5, abs=0.01)
