"""`load`: find the events that a name, a path or a DataFrame stands for."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from recnb.data.catalogue import read_catalogue
from recnb.data.dataset import Data
from recnb.data.demo import DEMOS, demo_shop
from recnb.data.download import fetch
from recnb.data.prepare import LoadSettings, Log, prepare
from recnb.data.published import PUBLISHED, addresses
from recnb.data.publishers import read_published, retail
from recnb.data.read import Table, read_table
from recnb.errors import RecnbError, unknown


def locate(source: str | os.PathLike[str]) -> Path | None:
    """The file or folder that `source` names, directly or under RECNB_DATA.

    None stands for a data set that is generated or downloaded.
    """
    if source in DEMOS:
        return None
    path, root = Path(source).expanduser(), os.environ.get("RECNB_DATA")
    public = isinstance(source, str) and addresses(source)
    places = [path, Path(root).expanduser() / path] if root else [path]
    for place in reversed(places) if public else places:
        if place.exists():
            return place
    if public:
        return None
    if path.suffix or len(path.parts) > 1:
        raise RecnbError(f"there is no file or folder {path}")
    raise unknown("data set", str(source), [*DEMOS, *PUBLISHED])


def _prepared(folder: Path, settings: LoadSettings) -> Log:
    """The `interactions.*` file of a folder, and its `items.*` file if it has one."""
    events, items = (sorted(folder.glob(f"{stem}.*")) for stem in ("interactions", "items"))
    if not events:
        raise RecnbError(f"{folder} has no interactions file, nor a publisher's files")
    for paths in (events, items):
        if len(paths) > 1:
            raise RecnbError(f"{folder} has both {paths[0].name} and {paths[1].name}; keep one")
    log = Log(folder.absolute().name, read_table(events[0], settings.is_log_header))
    if items:
        log.catalogue = read_table(items[0], settings.is_catalogue_header)
    if log.name == "online-retail":
        log.settings = retail.SETTINGS
    return log


def _log(source: Table, settings: LoadSettings) -> Log:
    if isinstance(source, pd.DataFrame):
        return Log("events", source)
    if not isinstance(source, str | os.PathLike):
        raise RecnbError(f"load takes a name, a path or a DataFrame, not {type(source).__name__}")
    if (path := locate(source)) is None:
        name = str(source)
        return Log(name, *demo_shop(**DEMOS[name])) if name in DEMOS else fetch(name)
    # Naming columns asks for the file as it stands, not for a paper's procedure.
    if not (settings.user or settings.item) and (log := read_published(path)):
        if path.is_dir() and path.name in PUBLISHED:
            log.name = path.name
        return log
    if path.is_dir():
        return _prepared(path, settings)
    return Log(path.name.split(".")[0], read_table(path, settings.is_log_header))


def load(
    source: Table, items: Table | None = None, *, name: str | None = None, **settings: Any
) -> Data:
    """Load a log, filter it and split it.

    `source` is "demo", the name of a public data set, a folder, a file, or a DataFrame with columns
    for the user, the item and, optionally, the time. `items` is a catalogue with a column for the
    item and any of title, categories, tags, brand and text. For the settings, see `LoadSettings`.
    """
    parsed = LoadSettings.parse(settings, "load")
    log = _log(source, parsed)
    if items is not None:
        log.catalogue = read_catalogue(items, parsed)
    log.name = name or log.name
    return prepare(log, LoadSettings.parse(log.settings | settings, "load"))
