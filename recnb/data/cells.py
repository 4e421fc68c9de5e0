"""What the cells of a log must hold: keys and times."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from recnb.errors import RecnbError
from recnb.ragged import Array

DATES_IN_SECONDS, DATES_IN_MILLISECONDS = (1e8, 1e10), (1e11, 1e13)


def is_blank(column: pd.Series) -> pd.Series:
    if types.is_numeric_dtype(column) or types.is_datetime64_any_dtype(column):
        return column.isna()
    return column.isna() | column.astype("str").str.strip().eq("")


def without_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Its index counts the data rows from 0, for messages."""
    empty = table = table.reset_index(drop=True)
    for place in range(table.shape[1]):
        empty = empty[is_blank(empty.iloc[:, place])]
    return table.drop(empty.index) if len(empty) else table


def _refuse(bad: pd.Series | Array, column: pd.Series, fault: str, advice: str = "") -> None:
    if bad.any():
        row = int(np.argmax(bad))
        raise RecnbError(
            f"{fault} in column {column.name!r}: {column.iloc[row : row + 1].tolist()[0]!r} "
            f"in data row {column.index[row] + 1} ({bad.sum():,} such rows){advice}"
        )


def keys_of(column: pd.Series, source: str) -> pd.Series:
    """User or item keys as strings; 7 and 7.0 are both "7"."""
    _refuse(is_blank(column), column, f"{source} lacks a key")
    if types.is_float_dtype(column) and (column % 1 == 0).all():
        column = column.astype("int64")
    return column.astype("str").str.strip()


def times_of(columns: pd.DataFrame, date_format: str | None) -> Array:
    """Numbers that sort like the events' times, from one column or from a date and a time."""
    column = columns.iloc[:, 0]
    for name in columns:
        _refuse(is_blank(columns[name]), columns[name], "the log lacks a time")
    if columns.shape[1] > 1:
        rest = [columns[name].astype("str") for name in columns.columns[1:]]
        column = column.astype("str").str.removesuffix(" 00:00:00").str.cat(rest, sep=" ")
    if not types.is_datetime64_any_dtype(column):
        if date_format is None and (numbers := _numbers(column)) is not None:
            return numbers
        column = _dates(column.astype("str").str.strip(), date_format)
    dates = pd.to_datetime(column, utc=True)
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def _numbers(column: pd.Series) -> Array | None:
    for kind in ("int64[pyarrow]", "float64[pyarrow]"):
        with suppress(ValueError, TypeError):
            text = not types.is_numeric_dtype(column)
            parsed = column.astype("str").str.strip().astype(kind) if text else column
            numbers = parsed.to_numpy()
            break
    else:
        return None
    _refuse(~np.isfinite(numbers), column, "times must be all numbers or all dates")
    seconds, thousandths = (
        (low < numbers) & (numbers < high)
        for low, high in (DATES_IN_SECONDS, DATES_IN_MILLISECONDS)
    )
    if seconds.any() and (seconds | thousandths).all():
        _refuse(thousandths, column, "times mix seconds with milliseconds")
    return numbers


def _dates(column: pd.Series, date_format: str | None) -> pd.Series:
    """Only a reading that fits every row counts, and all such readings must agree."""
    codes, texts = pd.factorize(column)

    def read(form: str, **order: bool) -> pd.DatetimeIndex:
        return pd.to_datetime(texts, format=form, utc=True, errors="coerce", **order)

    with warnings.catch_warnings(action="ignore"):
        readings = [read(date_format or "ISO8601")]
        if date_format is None and readings[0].hasnans:
            forms = {guess_datetime_format(texts[0], dayfirst=first) for first in (False, True)}
            readings = [read(form) for form in forms if form and not form.startswith("%Y%d")]
            if all(reading.hasnans for reading in readings):
                orders = [{}, {"dayfirst": True}, {"yearfirst": True}]
                readings = [read("mixed", **order) for order in orders]
    whole = [reading for reading in readings if not reading.hasnans] or readings
    advice = "; set date_format, as in '%d/%m/%Y %H:%M'"
    fault = (
        f"a date is not {date_format!r}"
        if date_format
        else "times must be all numbers or all dates"
    )
    _refuse(whole[0].isna()[codes], column, fault, advice)
    for other in whole[1:]:
        _refuse((other != whole[0])[codes], column, "day and month could be either way", advice)
    return pd.Series(whole[0][codes])
