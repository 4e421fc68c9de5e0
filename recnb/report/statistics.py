"""The sizes of the data sets: Table 1 of the indexing paper, and Table II of CoWPiRec's."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from recnb.data.dataset import Data
from recnb.report import published
from recnb.report.listing import Listing
from recnb.text.texts import item_texts

COUNTED = {
    "users": ("users", ",.0f"),
    "items": ("items", ",.0f"),
    "interactions": ("events", ",.0f"),
}
COLUMNS = {
    "indexing-table1": COUNTED | {"sparsity_percent": ("density, %", ".4f")},
    "transfer-table2": COUNTED
    | {"avg_n": ("events a user", ".2f"), "avg_c": ("characters an item", ".2f")},
}
REMARKS = {
    "indexing-table1": "The paper calls the density sparsity.",
    "transfer-table2": "The paper calls the characters tokens.",
}


def statistics(datasets: Iterable[Data], params: str, table: str) -> Listing:
    theirs, rows = published.read(table).set_index(["dataset", "metric"]).value, []
    for data in datasets:
        name, (users, items, events) = published.name(data.name), data.counts
        ours = {
            **{"users": users, "items": items, "interactions": events, "avg_n": events / users},
            "sparsity_percent": 100 * events / users / items,
            "avg_c": np.mean([len(text) for text in item_texts(data.catalogue)]),
        }
        for metric, (heading, form) in COLUMNS[table].items():
            paper = theirs.get((name, metric))
            text = f"{ours[metric]:{form}}" + ("" if paper is None else f" ({paper:{form}})")
            rows.append((name, None, metric, ours[metric], paper, heading, text))
    tidy = ["dataset", "method", "metric", "value", "published"]
    frame = pd.DataFrame(rows, columns=[*tidy, "heading", "text"])
    shown = frame.pivot_table("text", "dataset", "heading", aggfunc="first", sort=False)
    notes = [f"In brackets: the published value. {REMARKS[table]}"]
    title = f"The data sets of params {params}."
    return Listing(
        title, frame[tidy], shown.reset_index(), notes * int(frame.published.notna().any())
    )


def count_verdicts(datasets: Iterable[Data]) -> Listing:
    def verdict(data: Data) -> str:
        if data.name not in published.COUNTS:
            return "not in the paper"
        return "holds" if published.is_papers(data) else "fails"

    rows = [("The counts are the paper's", published.name(d.name), verdict(d)) for d in datasets]
    frame = pd.DataFrame(rows, columns=["claim", "dataset", "verdict"])
    return Listing("The paper's description of its data.", frame)
