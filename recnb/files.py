"""Writing files so that a reader, or a kill, never meets half of one."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from recnb.digest import digest
from recnb.ragged import Array


def cache_folder(*parts: str) -> Path:
    """RECNB_CACHE, or a folder within it."""
    root = os.environ.get("RECNB_CACHE") or user_cache_path("recnb")
    return Path(root, *parts).expanduser().absolute()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def checksum(path: Path) -> str:
    status = path.stat()
    return _checksum(path.absolute(), status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(4096)
def _checksum(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8")


def cached_arrays(kind: str, key: str, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Arrays from the cache. If they are missing or damaged, one process computes them."""
    path = cache_folder(kind, f"{key}.safetensors")

    def content(arrays: dict[str, Array]) -> dict[str, str]:
        return {name: digest(values) for name, values in arrays.items()}

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, "np") as file:
            if file.metadata() == content(arrays := load_file(path)):
                return arrays
        arrays = {name: np.ascontiguousarray(values) for name, values in compute().items()}
        with atomically(path) as partial:
            save_file(arrays, partial, content(arrays))
        return arrays
