"""UCI's Online Retail, as UniSRec prepares it: a user is an invoice."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from recnb.data.cells import is_blank
from recnb.data.prepare import Log
from recnb.data.publishers.lines import delimited
from recnb.data.read import opened

HEADER = b"InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country"
NAME = re.compile(r"online[ +_]?retail\.(xlsx|zip)", re.IGNORECASE)
SETTINGS = {"ties": "shuffle"}
"""An invoice's rows share one time, and their file order gives away the stock codes."""


def logs(files: list[Path]) -> Iterator[tuple[str, Path]]:
    """The common CSV export is called data.csv, so only its header tells."""
    for file in files:
        if file.name == "data.csv":
            with opened(file) as content:
                if content.readline(200).strip() == HEADER:
                    yield "online-retail", file
        elif NAME.fullmatch(file.name):
            yield "online-retail", file


def read(name: str, path: Path) -> Log:
    if path.suffix == ".csv":
        table, settings = delimited(path, "latin-1"), {"date_format": "%m/%d/%Y %H:%M"}
    else:
        with opened(path) as file:
            table, settings = pd.read_excel(file, dtype="str", engine="calamine"), {}
    names = {"InvoiceNo": "user", "StockCode": "item", "InvoiceDate": "timestamp"}
    log = Log(name, table.rename(columns=names), settings=SETTINGS | settings)
    log.drop(is_blank(log.events["Description"]), "no description")
    log.drop(log.events.duplicated([*names.values(), "Quantity"]), "duplicate rows")
    log.catalogue = log.events.drop_duplicates("item")[["item", "Description"]]
    return log
