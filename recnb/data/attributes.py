"""Item attributes, as S3-Rec and FDSA read them."""

from collections import Counter

import pandas as pd

from recnb.data.dataset import Data
from recnb.errors import MissingInput
from recnb.ragged import Ragged

ROOT_SHARE = 0.9

Path = tuple[str, ...]


def _paths_from_tags(tags: pd.Series) -> pd.Series:
    """The indexing paper's rule for Yelp: an item's five commonest tags, less the rare ones."""
    holders = Counter(tag for row in tags.dropna() for tag in set(row))
    rare = min(10, len(tags) // 1000)

    def path(row: list[str]) -> list[str] | None:
        common = {tag for tag in row if holders[tag] > rare}
        return sorted(common, key=lambda tag: (-holders[tag], tag))[:5] or None

    return tags.map(path, na_action="ignore")


def category_paths(data: Data, purpose: str) -> list[Path | None]:
    """Category paths, less a root that nearly all of them share and so says nothing."""
    if "categories" not in data.catalogue and "tags" in data.catalogue:
        column = _paths_from_tags(data.catalogue["tags"])
    else:
        column = data.require("categories", purpose)
    if not column.count():
        raise MissingInput(
            f"{purpose} needs tags that several items share, and {data.name} has none"
        )
    root, holders = Counter(path[0] for path in column.dropna()).most_common(1)[0]
    drop = holders >= ROOT_SHARE * column.count()
    return [
        tuple(path[1:] if drop and path[0] == root else path) if known else None
        for path, known in zip(column, column.notna(), strict=True)
    ]


def attributes(data: Data, purpose: str) -> Ragged:
    """Each item's brand and its tags or, without tags, its categories, as numbers.

    An item with none of them has the attribute 0.
    """
    fields = data.catalogue
    if not {"brand", "tags", "categories"} & set(fields):
        raise MissingInput(
            f"{purpose} needs item categories, tags or brands, which {data.name} lacks"
        )
    names: list[list[tuple[str, str]]] = [[] for _ in data.items]
    groups = (
        fields["tags"]
        if "tags" in fields
        else category_paths(data, purpose)
        if "categories" in fields
        else []
    )
    for item, group in enumerate(groups):
        if isinstance(group, list | tuple):
            names[item] += [("group", name) for name in group]
    for item, brand in enumerate(fields.get("brand", [])):
        if isinstance(brand, str):
            names[item].append(("brand", brand))
    numbers: dict[tuple[str, str], int] = {}
    rows = [[numbers.setdefault(name, len(numbers) + 1) for name in row] or [0] for row in names]
    return Ragged.from_lists(rows).distinct()
