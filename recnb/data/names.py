"""Which columns of a table hold what: as the user names them, or by their usual names."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from recnb.errors import RecnbError
from recnb.settings import Settings

Names = str | list[str] | None


def _with_ids(*stems: str) -> list[str]:
    return [stem + ending for stem in stems for ending in ("", "id", "key", "code", "no")]


USUAL = {
    "user": [_with_ids("user"), _with_ids("customer", "client", "visitor", "reviewer", "member")],
    "item": [
        _with_ids("item"),
        ["parentasin"],
        [*_with_ids("product", "article", "movie", "business"), "sku", "asin", "stockcode"],
    ],
    "time": [
        ["timestamp", "unixreviewtime"],
        [
            *("time", "datetime", "date", "ts", "eventtime", "eventdate", "createdat"),
            *("orderdate", "orderedat", "purchasedate", "purchasedat", "invoicedate"),
        ],
    ],
    "title": [["title"], ["name", "itemname", "productname", "producttitle"], ["description"]],
    "categories": [["categories"], ["category", "categorypath"]],
    "tags": [["tags", "genres"]],
    "brand": [["brand"]],
    "text": [["text"]],
}
"""For each role, groups of names without case or punctuation. An earlier group wins."""
LEVEL = re.compile(r"(?:cat|category|level|categorylevel|categoryl)(\d+)")
LIKE_A_TIME = re.compile(r"(time|date|stamp|_at|^ts)($|[^a-z])")


def plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


class Columns(Settings):
    """A column that is left at None is found by its usual names."""

    user: str | None = None
    item: str | None = None
    """In the log and, unless it has a usual name there, in the catalogue."""
    time: Names | bool = None
    """A list joins a date and a time of day. False takes the rows in their order."""
    title: str | None = None
    categories: Names = None
    """A list holds one column for each level, from coarse to fine."""
    tags: str | None = None

    def find(self, role: str, header: Iterable[Any], source: str) -> list[Any]:
        """The columns that hold `role`; none if the table lacks it."""
        header, given = list(header), getattr(self, role, None)
        if given is False:
            return []
        if isinstance(given, str | list):
            found = [_among([plain(name)], header) for name in _listed(given)]
            if all(found):
                return [_single(role, columns, source) for columns in found]
            if role != "item" or source == "the log":
                raise lacking(repr(_listed(given)[found.index([])]), header, source)
        if role == "categories" and len(levels := _levels(header)) > 1:
            return levels
        for names in USUAL[role]:
            if columns := _among(names, header):
                if role == "time" and sorted(map(plain, columns)) == ["date", "time"]:
                    return sorted(columns, key=plain)
                return [_single(role, columns, source)]
        # Falling back to row order beside an unread time column would give a wrong split.
        likely = [name for name in header if LIKE_A_TIME.search(str(name).lower())]
        if role == "time" and likely:
            raise RecnbError(
                f"{source} has no usual time column, but has {' and '.join(map(repr, likely))}; "
                "set time to the column that orders the events, or to false for row order"
            )
        return []

    def need(self, role: str, header: Iterable[Any], source: str) -> Any:
        if not (found := self.find(role, header, source)):
            hint = f"; set {role} to the column that holds the {role}s"
            raise lacking(repr(role), header, source, hint)
        return found[0]

    def _names(self, role: str, row: Sequence[Any]) -> bool:
        names = [name for group in USUAL[role] for name in group]
        return bool(_among([*names, plain(getattr(self, role) or role)], row))

    def is_log_header(self, row: Sequence[Any]) -> bool:
        return self._names("user", row) and self._names("item", row)

    def is_catalogue_header(self, row: Sequence[Any]) -> bool:
        return self._names("item", row) and not self._names("user", row)


def lacking(name: str, header: Iterable[Any], source: str, hint: str = "") -> RecnbError:
    found = ", ".join(repr(str(column)[:40]) for column in header) or "none"
    return RecnbError(f"{source} has no {name} column (its columns: {found}){hint}")


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def _among(names: Sequence[str], header: Iterable[Any]) -> list[Any]:
    return [column for column in header if plain(column) in names]


def _single(role: str, columns: list[Any], source: str) -> Any:
    if len(columns) > 1:
        raise RecnbError(
            f"{source} has both {columns[0]!r} and {columns[1]!r}; set {role} to one of them"
        )
    return columns[0]


def _levels(header: list[Any]) -> list[Any]:
    """Columns such as category_1 and category_2, or category and subcategory, in order."""
    numbered = {int(m[1]): name for name in header if (m := LEVEL.fullmatch(plain(name)))}
    named = [_among([level], header) for level in ("department", "category", "subcategory")]
    return [numbered[n] for n in sorted(numbered)] or [found[0] for found in named if found]
