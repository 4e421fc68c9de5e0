"""Listing and removing the runs in the cache."""

import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from recnb.errors import RecnbError
from recnb.files import cache_folder
from recnb.runs.layout import INPUTS, LOCK, RECORD

KEY = re.compile(r"[0-9a-f]{16}")
OTHER_FOLDERS = {
    "data": "downloaded data sets",
    "vectors": "item vectors",
    "graphs": "word graphs",
    "trees": "CID's cluster trees",
    "quantisers": "codebooks of learned IDs",
    "slurm": "Slurm's logs",
}


class Entry(NamedTuple):
    key: str
    size: int
    changed: datetime
    state: str
    what: str


def _entry(folder: Path) -> Entry:
    state, what = "", OTHER_FOLDERS.get(folder.name, "")
    if not what:
        state = "finished" if (folder / RECORD).is_file() else "unfinished"
        with suppress(OSError, ValueError, KeyError):
            inputs = json.loads((folder / INPUTS).read_bytes())
            scheme = f" with {inputs['ids']['scheme']}" if inputs["ids"] else ""
            what = f"{inputs['model']}{scheme} on {inputs['data']}, seed {inputs['seed']}"
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # A run in progress replaces its files.
            size += path.stat().st_size * path.is_file()
    return Entry(folder.name, size, datetime.fromtimestamp(folder.stat().st_mtime), state, what)


def entries() -> list[Entry]:
    """Oldest first. Whatever else lies in the cache's folder is not recnb's, and is left alone."""
    folders = [
        f for f in cache_folder().glob("*/") if KEY.fullmatch(f.name) or f.name in OTHER_FOLDERS
    ]
    return sorted(map(_entry, folders), key=lambda entry: entry.changed)


def choose(words: Sequence[str]) -> list[Entry]:
    """The entries that each word stands for: a key or its start, `unfinished`, or `all` runs."""
    known, chosen = entries(), dict[str, Entry]()
    for word in words:
        if word in ("all", "unfinished"):
            found = [entry for entry in known if entry.state and word in ("all", entry.state)]
        else:
            found = [e for e in known if e.key == word or (e.state and e.key.startswith(word))]
            if len(found) != 1 or not word:
                raise RecnbError(f"{word!r} stands for {len(found)} entries of the cache, not one")
        chosen |= {entry.key: entry for entry in found}
    return list(chosen.values())


def remove(entry: Entry) -> bool:
    """False if a process is computing it, in which case it stays."""
    folder = cache_folder(entry.key)
    try:
        with FileLock(folder / LOCK, timeout=0):
            shutil.rmtree(folder)
    except Timeout:
        return False
    return True
