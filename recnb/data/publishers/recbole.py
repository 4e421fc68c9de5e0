"""RecBole's atomic files, and the form in which UniSRec and CoWPiRec release their splits."""

import csv
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from recnb.data.prepare import Log
from recnb.data.publishers.lines import delimited

SPLITS = ("train", "valid", "test")


def logs(files: list[Path]) -> Iterator[tuple[str, Path]]:
    for file in files:
        if file.suffix == ".inter":
            yield file.name.split(".")[0], file


def _atomic(path: Path) -> pd.DataFrame:
    """Its columns are called `name:type`."""
    table = delimited(path, sep="\t", quoting=csv.QUOTE_NONE)
    return table.rename(columns=lambda name: name.split(":")[0])


def read(name: str, path: Path) -> Log:
    def beside(ending: str) -> Path:
        return path.with_name(f"{name}.{ending}")

    if path != beside("inter"):
        rows = pd.concat(_atomic(beside(f"{split}.inter")) for split in SPLITS)
        return _from_splits(name, rows, beside("user2index"), beside("item2index"), beside("text"))
    log = Log(name, _atomic(path))
    if beside("item").is_file():
        renamed = {"movie_title": "title", "item_name": "title", "class": "tags", "genre": "tags"}
        log.catalogue = items = _atomic(beside("item")).rename(columns=renamed)
        if "categories" in items:  # Amazon's are quoted, and Yelp's are flat tags.
            if items.categories.str.startswith(("'", '"')).any():
                items["categories"] = "[" + items.categories + "]"
            else:
                items["tags"] = items.pop("categories")
    return log


def _from_splits(name: str, rows: pd.DataFrame, users: Path, items: Path, texts: Path) -> Log:
    """A row is a history and its next item. Histories are cut, so all of a user's rows count."""
    rows["length"] = rows.item_id_list.str.count(" ")
    rows = rows.sort_values("length", kind="stable")
    # Training rows run from the newest to the oldest, which shows only while histories are whole.
    training = rows.groupby("user_id").cumcount(ascending=False) >= 2
    rows["place"] = (-rows.index).where(training.to_numpy(), 1)
    rows = rows.sort_values(["length", "place"], kind="stable")
    first = rows.drop_duplicates("user_id")
    opening = first.assign(item_id=first.item_id_list.str.split()).explode("item_id")
    events = pd.concat([opening, rows])
    events = events.sort_values("user_id", key=pd.to_numeric, kind="stable")
    user_keys, item_keys = (
        delimited(path, sep="\t", names=["key", "number"]).set_index("number").key
        for path in (users, items)
    )
    keyed = {"user": events.user_id.map(user_keys), "item": events.item_id.map(item_keys)}
    return Log(name, pd.DataFrame(keyed), _atomic(texts) if texts.is_file() else None)
