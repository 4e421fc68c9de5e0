"""The Amazon reviews of 2014, 2018 and 2023: reviews or ratings, beside `meta_<category>`."""

import html
import json
import re
from ast import literal_eval
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from recnb.data.prepare import Log
from recnb.data.publishers.lines import Record, delimited, fields, records

META = re.compile(r"meta_(.+)\.jsonl?(\.gz)?")
EVENT_FILES = (
    *("reviews_{}_5.json", "reviews_{}.json", "ratings_{}.csv"),  # 2014
    *("{}.csv", "{}_5.json", "{}.json", "{}.jsonl"),  # 2018 and 2023
)
LEADING_KEY = re.compile(r"\{'asin': '(\w+)'")
LONGEST_FIELD = 2000


def logs(files: list[Path]) -> Iterator[tuple[str, Path]]:
    names = {file.name.removesuffix(".gz"): file for file in files}
    for category in [match[1] for file in files if (match := META.fullmatch(file.name))]:
        for form in EVENT_FILES:
            if file := names.get(form.format(category)):
                yield category, file


def _events(path: Path, year: int) -> pd.DataFrame:
    if ".csv" not in path.suffixes:
        names = ("reviewerID", "asin", "overall", "unixReviewTime")
        if year == 2023:
            names = ("user_id", "parent_asin", "rating", "timestamp")
        return fields(
            path, **dict(zip(("user", "item", "rating", "timestamp"), names, strict=True))
        )
    keys = ["item", "user"] if year == 2018 else ["user", "item"]
    header = 0 if year == 2023 else None
    return delimited(path, names=[*keys, "rating", "timestamp"], header=header, usecols=range(4))


def _sentence(field: str | list[str]) -> str:
    """A field as UniSRec's text has it: one line, without double quotes, ending in a full stop."""
    text = html.unescape(" ".join(field) if isinstance(field, list) else field)
    text = re.sub(r'["\n\r]', "", text).rstrip(".") + "."
    return text if len(text) < LONGEST_FIELD else ""


def _item(record: Record, year: int) -> Record:
    path = record.get("category" if year == 2018 else "categories") or []
    item = {
        "title": html.unescape(record.get("title") or ""),
        "categories": [
            html.unescape(name) for name in (path[0] if year == 2014 and path else path)
        ],
        "brand": html.unescape(record.get("store" if year == 2023 else "brand") or ""),
    }
    if year == 2018:
        known = [record[name] for name in ("title", "category", "brand") if name in record]
        item["text"] = " ".join(map(_sentence, known))
    return item


def read(category: str, path: Path) -> Log:
    meta = next(
        file
        for file in sorted(path.parent.iterdir())
        if (match := META.fullmatch(file.name)) and match[1] == category
    )
    old = path.name.startswith(("reviews_", "ratings_"))
    year = 2023 if ".jsonl" in meta.suffixes else 2014 if old else 2018
    log = Log(category, _events(path, year))
    wanted = set(log.events["item"])

    def literal(line: str) -> Record | None:
        """Parsing is slow, so the lines of other items are skipped unread."""
        key = LEADING_KEY.match(line)
        return None if key and key[1] not in wanted else literal_eval(line)

    items: dict[str, Record] = {}
    for record in records(meta, literal if year == 2014 else json.loads):
        key = record["parent_asin" if year == 2023 else "asin"]
        if key in wanted and key not in items:
            items[key] = {"item": key, **_item(record, year)}
    if year == 2018:
        log.drop(log.events.duplicated(), "duplicate rows")
        log.drop(~log.events["item"].isin(items), "items without metadata")
    log.catalogue = pd.DataFrame(list(items.values())) if items else None
    return log
