"""Downloading a public data set, and keeping what was read from it."""

import json
import sys
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
from filelock import FileLock
from pyarrow import ArrowInvalid
from tqdm import tqdm

from recnb.data.catalogue import fields_of
from recnb.data.names import Columns
from recnb.data.prepare import Log
from recnb.data.published import addresses
from recnb.data.publishers import read_published
from recnb.data.read import opened
from recnb.errors import RecnbError
from recnb.files import atomically, cache_folder, write_text

FORMAT = 1
"""Of the folder that holds what was read. It is made anew from the downloads if it differs."""
BLOCK = 1 << 20


def download(address: str, target: Path) -> None:
    """The file takes its name only once it is whole and is no web page."""
    print(f"Downloading {address}", file=sys.stderr)
    try:
        with atomically(target) as partial:
            with urlopen(address, timeout=60) as response, partial.open("wb") as file:
                size = response.length
                with tqdm(total=size, unit="B", unit_scale=True, disable=None) as bar:
                    while block := response.read(BLOCK):
                        bar.update(file.write(block))
            if size not in (None, got := partial.stat().st_size):
                raise RecnbError(f"only {got:,} of {size:,} bytes came")
            with partial.open("rb") as file:
                if file.read(BLOCK).lstrip()[:1] in (b"<", b""):
                    raise RecnbError("the server sent a web page or nothing, and not the file")
            with opened(partial) as content:
                while content.read(BLOCK):
                    pass
    except (OSError, HTTPException, RecnbError) as error:
        cause = str(error).replace(str(partial), "it")
        raise RecnbError(
            f"cannot download {address}: {cause}. Fetch it by hand and save it as {target}"
        ) from None


def _save(log: Log, folder: Path) -> None:
    tables = {"events": log.events.filter(["user", "item", "timestamp"])}
    if log.catalogue is not None:
        tables["items"] = fields_of(log.catalogue, Columns())
    for name, table in tables.items():
        with atomically(folder / f"{name}.parquet") as partial:
            table.to_parquet(partial)
    facts = {"tables": list(tables), "dropped": log.dropped, "settings": log.settings}
    write_text(folder / "log.json", json.dumps({"format": FORMAT, **facts}))


def _saved(name: str, folder: Path) -> Log | None:
    try:
        facts = json.loads((folder / "log.json").read_bytes())
        tables = {part: pd.read_parquet(folder / f"{part}.parquet") for part in facts["tables"]}
    except OSError, ValueError, ArrowInvalid:
        return None
    if facts["format"] != FORMAT:
        return None
    return Log(name, tables["events"], tables.get("items"), facts["dropped"], facts["settings"])


def fetch(name: str) -> Log:
    """The log of a public data set. Files that are already in its folder are not downloaded."""
    folder = cache_folder("data") / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if log := _saved(name, folder / "read"):
            return log
        for address in addresses(name):
            if not (target := folder / address.rsplit("/", 1)[1]).is_file():
                download(address, target)
        log = read_published(folder)
        assert log is not None
        log.name = name
        _save(log, folder / "read")
        return log
