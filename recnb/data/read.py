"""Reading a table from a file, with text cells kept as text."""

import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import duckdb
import fsspec
import pandas as pd

from recnb.errors import RecnbError

MAX_BYTES = 10 * 10**9
TITLE_ROWS = 20
"""How far down a sheet its header may stand."""
EXCEL = {".xlsx", ".xlsm", ".xls", ".ods"}
DAMAGE = (ValueError, OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)

type Table = str | os.PathLike[str] | pd.DataFrame
IsHeader = Callable[[Sequence[Any]], bool]


@contextmanager
def opened(path: Path, mode: str = "rb", **options: Any) -> Iterator[IO[Any]]:
    """The file's content, decompressed as it is read. A fault within names the file."""
    if not path.is_file():
        raise RecnbError(f"there is no file {path}")
    try:
        local = fsspec.filesystem("file")
        with local.open(str(path), mode, compression="infer", **options) as file:
            yield file
    except RecnbError:
        raise
    except (*DAMAGE, duckdb.Error) as error:
        raise RecnbError(f"cannot read {path}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if line.strip()] or [repr(error)]
    if isinstance(error, UnicodeError) or "utf-8 encoded" in str(error):
        return "it is not UTF-8 text; save it as UTF-8"
    if "sniffing" in lines[0]:
        return "its rows differ in their number of cells or in their quotes"
    return "; ".join(lines[:3] if isinstance(error, duckdb.Error) else lines[:1])


def _under_header(cells: pd.DataFrame, is_header: IsHeader) -> pd.DataFrame:
    """The rows below the header, which is the first row unless a later one looks like it."""
    top = cells.head(TITLE_ROWS).fillna("").to_numpy().tolist()
    place = next((place for place, row in enumerate(top) if is_header(row)), 0)
    named = [column for column, name in enumerate(top[place]) if name != ""]
    return cells.iloc[place + 1 :, named].set_axis([top[place][c] for c in named], axis="columns")


def _delimited(file: IO[bytes]) -> pd.DataFrame:
    """DuckDB finds the separator and the quotes, and skips lines above the table."""
    content = io.BytesIO(re.sub(rb"\n[ \t]+(?=\n)", b"", file.read().replace(b"\r\n", b"\n")))
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        table = database.read_csv(
            content, header=False, all_varchar=True, comment="", quotechar='"', escapechar='"'
        )
        return table.to_arrow_table().to_pandas()


def read_table(path: Path, is_header: IsHeader) -> pd.DataFrame:
    """A delimited, JSON-lines, Parquet or Excel file, compressed or not."""
    suffixes = {suffix.lower() for suffix in path.suffixes}
    with opened(path) as file:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise RecnbError(f"{path} has {size / 1e9:.0f} GB; the limit is {MAX_BYTES / 1e9:.0f}")
        if suffixes & {".parquet", ".pq"}:
            return pd.read_parquet(file)
        if suffixes & {".jsonl", ".ndjson", ".json"}:
            return pd.read_json(file, lines=True, dtype=False, encoding="utf-8-sig")
        if suffixes & EXCEL:
            sheets = pd.read_excel(
                file, None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
            return _only_table(path, sheets, is_header)
        cells = _delimited(file) if size else pd.DataFrame()
    if cells.empty:
        raise RecnbError(f"{path} is empty")
    return _under_header(cells, is_header)


def _only_table(path: Path, sheets: dict[Any, pd.DataFrame], is_header: IsHeader) -> pd.DataFrame:
    tables = {name: _under_header(s, is_header) for name, s in sheets.items() if not s.empty}
    if not tables:
        raise RecnbError(f"{path} is empty")
    fitting = [name for name, table in tables.items() if is_header(list(table.columns))]
    if len(fitting) > 1:
        raise RecnbError(f"{path} has such a table on the sheets {fitting}; keep one of them")
    return tables[(fitting or list(tables))[0]]
