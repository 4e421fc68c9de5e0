"""The Yelp Open Dataset: its review and business files, unpacked."""

from collections.abc import Iterator
from pathlib import Path

from recnb.data.prepare import Log
from recnb.data.publishers.lines import fields


def logs(files: list[Path]) -> Iterator[tuple[str, Path]]:
    for file in files:
        if file.name.startswith("yelp_academic_dataset_review.json"):
            yield "yelp-open-dataset", file


def read(name: str, path: Path) -> Log:
    log = Log(name, fields(path, user="user_id", item="business_id", timestamp="date"))
    if (businesses := path.with_name(path.name.replace("review", "business"))).is_file():
        log.catalogue = fields(businesses, item="business_id", title="name", tags="categories")
    return log
