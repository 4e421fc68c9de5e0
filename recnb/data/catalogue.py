"""From a table of items to the fields that schemes and models read."""

import re
from ast import literal_eval
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api import types

from recnb.data.cells import keys_of, without_empty_rows
from recnb.data.names import Columns
from recnb.data.read import Table, read_table
from recnb.errors import RecnbError

SOURCE = "the catalogue"
PATH_SEPARATORS, TAG_SEPARATORS = r"[>|]|::| / ", r"[,;|]"


def _names(value: Any, separators: str) -> list[str] | None:
    """A list of names, from a list or from text such as "a > b" or "['a', 'b']"."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError, SyntaxError):
            value = literal_eval(value)
    if isinstance(value, str):
        value = re.split(separators, value)
    elif not types.is_list_like(value):
        value = [value]
    if any(types.is_list_like(name) for name in value):
        raise RecnbError(f"categories and tags must be flat lists of names, not {value!r}")
    return [text for name in value if pd.notna(name) and (text := str(name).strip())] or None


def fields_of(table: pd.DataFrame, columns: Columns, separator: str | None = None) -> pd.DataFrame:
    """Each listed item's title, categories, tags, brand and text, as far as the table has them."""
    if table.index.name and not columns.find("item", table.columns, SOURCE):
        table = table.reset_index()
    key = columns.need("item", table.columns, SOURCE)
    table = without_empty_rows(table)
    fields = pd.DataFrame({"item": keys_of(table[key], SOURCE)})
    for role in ("title", "brand", "text"):
        for name in columns.find(role, table.columns, SOURCE):
            text = table[name].astype("str").str.strip()
            fields[role] = text.mask(text == "")
    for role, usual in {"categories": PATH_SEPARATORS, "tags": TAG_SEPARATORS}.items():
        if names := columns.find(role, table.columns, SOURCE):
            cells = table[names[0]].tolist() if len(names) == 1 else table[names].to_numpy()
            separators = re.escape(separator) if separator else usual
            lists = [_names(cell, separators) for cell in cells]
            fields[role] = pd.Series(lists, table.index, object)
    if fields["item"].duplicated().any():
        fields = fields[~fields.map(repr).duplicated()]
        if (twice := fields["item"].duplicated()).any():
            raise RecnbError(f"{SOURCE} has differing rows for {fields['item'][twice].iloc[0]!r}")
    return fields.set_index("item")


def of_items(fields: pd.DataFrame, items: pd.Index) -> pd.DataFrame:
    """The fields of `items`, in their order. A field that no item has is left out."""
    if not (fields.index.get_indexer(items) >= 0).any():
        raise RecnbError(f"{SOURCE} has none of the log's items, such as {items[0]!r}")
    return fields.reindex(items).dropna(axis="columns", how="all")


def read_catalogue(items: Table, columns: Columns) -> pd.DataFrame:
    if isinstance(items, pd.DataFrame):
        return items
    return read_table(Path(items).expanduser(), columns.is_catalogue_header)


def new_items(catalogue: Table, known: pd.Index) -> pd.DataFrame:
    """The fields of those items in `catalogue` that are not `known`."""
    fields = fields_of(read_catalogue(catalogue, Columns()), Columns())
    fields = fields[~fields.index.isin(known)]
    if not len(fields):
        raise RecnbError("the catalogue has no item that is new")
    if (bare := fields.isna().all(axis="columns")).any():
        raise RecnbError(f"the new item {bare.idxmax()!r} has no text, title, categories or brand")
    return fields
