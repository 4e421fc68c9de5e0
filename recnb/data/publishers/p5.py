"""The sequences of P5 and of the indexing paper: a user's number and item numbers on each line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from recnb.data.prepare import Log
from recnb.data.read import opened


def logs(files: list[Path]) -> Iterator[tuple[str, Path]]:
    for file in files:
        if file.name == "sequential_data.txt":
            yield file.absolute().parent.name, file


def _json(path: Path) -> dict[str, Any]:
    """Nothing, if the file is not there."""
    if not path.is_file():
        return {}
    with opened(path) as file:
        return dict(json.load(file))


def read(name: str, path: Path) -> Log:
    with opened(path, "rt", encoding="utf-8-sig") as file:
        pairs = [(row[0], item) for row in map(str.split, file) for item in row[1:]]
    events = pd.DataFrame(pairs, columns=["user", "item"])
    # Yelp's release: category paths by item number, and names and tags by that number less one.
    paths = _json(path.with_name("closed_categories.json"))
    described = _json(path.with_name("Yelp.item.json"))
    items = pd.DataFrame({"item": events["item"].unique()})
    items["categories"] = [
        [name for name in paths.get(item, []) if not name.isdigit()] for item in items["item"]
    ]
    for column, field in {"title": "title", "tags": "description"}.items():
        values = {str(int(number) + 1): item[field] for number, item in described.items()}
        items[column] = items["item"].map(values)
    if maps := _json(path.with_name("datamaps.json")):
        for table, column in [(events, "user"), (events, "item"), (items, "item")]:
            table[column] = table[column].map(maps[f"id2{column}"])
    return Log(name, events, items)
