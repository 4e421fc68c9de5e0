"""Streaming files that hold a record a line."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from recnb.data.read import opened
from recnb.errors import RecnbError

Record = dict[str, Any]


def records(path: Path, parse: Callable[[str], Record | None] = json.loads) -> Iterator[Record]:
    """`parse` may skip a line by giving None."""
    with opened(path, "rt", encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                record = parse(line) if line.strip() else None
            except ValueError, SyntaxError:
                raise RecnbError(f"line {number} of {path} is no record: {line[:40]!r}") from None
            if record is not None:
                yield record


def fields(path: Path, **columns: str) -> pd.DataFrame:
    """A column for each named field of a JSON-lines file. The other fields are never kept."""
    rows = ([record[name] for name in columns.values()] for record in records(path))
    return pd.DataFrame(rows, columns=list(columns))


def delimited(path: Path, encoding: str = "utf-8-sig", **options: Any) -> pd.DataFrame:
    """A table in a layout that is known, as text."""
    with opened(path) as file:
        return pd.read_csv(file, dtype="str", na_filter=False, encoding=encoding, **options)
