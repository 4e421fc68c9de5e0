"""The format of stored results: a Parquet file for each run, and a manifest for each notebook.

A run's file is named by its content and never changes, so directories merge by copying.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recnb.data.dataset import SPLITS
from recnb.digest import digest
from recnb.errors import RecnbError
from recnb.files import atomically, write_text
from recnb.ragged import Array
from recnb.results.run_result import RunDescription, RunResult

FORMAT = 1
RUNS_DIRECTORY, MANIFEST_SUFFIX = "runs", ".results.json"


class DamagedResult(RecnbError):
    """A stored file cannot be read."""


class Origin(NamedTuple):
    """The row for which a run was first stored."""

    notebook: str
    dataset: str
    method: str
    params: str


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except RecnbError:
        raise
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise DamagedResult(f"the stored result {path} is damaged: {error!r}") from None


def _parse_versioned(content: bytes, path: Path) -> dict[str, Any]:
    values: dict[str, Any] = json.loads(content)
    if values["format"] > FORMAT:
        raise RecnbError(f"{path} has format {values['format']}; upgrade recnb to open it")
    return values


class StoredRun(RunResult):
    """A run's file. Its per-user columns are read on first use."""

    def __init__(self, path: Path) -> None:
        self.file = path
        with _report_damage(path):
            metadata = _parse_versioned(pq.read_metadata(path).metadata[b"recnb"], path)
            self.record, self.lookup_key = metadata["record"], metadata["lookup_key"]
            self.description = RunDescription(**metadata["description"])
            self.origin = Origin(**metadata["origin"])

    @cached_property
    def columns(self) -> dict[str, Array]:
        with (
            _report_damage(self.file),
            pq.ParquetFile(self.file, page_checksum_verification=True) as file,
        ):
            table = file.read()
        return {name: table[name].to_numpy() for name in table.column_names}

    @cached_property
    def rank_arrays(self) -> dict[str, Array]:  # type: ignore[override]
        ranks = {}
        for split in SPLITS if self.columns else ():
            keep = self.columns[f"{split}_keep"]
            for seen, values in {
                "keep": keep,
                "hide": keep - self.columns[f"{split}_keep_minus_hide"],
            }.items():
                ranks[f"{split}/{seen}"] = np.where(values > 0, values, np.inf)
        return ranks

    @cached_property
    def event_counts(self) -> dict[str, Array]:  # type: ignore[override]
        return {side: self.columns[f"{side}_events"] for side in ("user", "item")}


def _build_columns(run: RunResult) -> dict[str, Array]:
    """Ranks under the two rules differ little, so their difference compresses well."""
    if not run.rank_arrays:
        return {}
    columns = {f"{side}_events": counts for side, counts in run.event_counts.items()}
    for split in SPLITS:
        keep, hide = (
            np.nan_to_num(run.rank_arrays[f"{split}/{s}"], posinf=0) for s in ("keep", "hide")
        )
        columns |= {f"{split}_keep": keep, f"{split}_keep_minus_hide": keep - hide}
    return {name: values.astype(np.int32) for name, values in columns.items()}


def write_run(run: RunResult, lookup_key: str, origin: Origin, root: Path) -> StoredRun:
    """Store `run` under `root`, unless the same result is there."""
    columns = _build_columns(run)
    content_digest = digest(run.record["history"], *columns.values())[:8]
    path = root / RUNS_DIRECTORY / f"{lookup_key}-{content_digest}.parquet"
    if stored := read_intact_run(path):
        return stored
    metadata = {
        "format": FORMAT,
        "lookup_key": lookup_key,
        "origin": origin._asdict(),
        "description": asdict(run.description),
        "record": {
            name: value for name, value in run.record.items() if name not in ("format", "files")
        },
    }
    table = pa.table(columns)
    with (
        atomically(path) as partial,
        pq.ParquetWriter(
            partial,
            table.schema,
            compression="zstd",
            compression_level=15,
            use_dictionary=False,
            column_encoding="BYTE_STREAM_SPLIT",
            write_page_checksum=True,
            store_schema=False,
        ) as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata({"recnb": json.dumps(metadata)})
    return StoredRun(path)


def read_intact_run(path: Path) -> StoredRun | None:
    """None if the file is missing or damaged."""
    try:
        run = StoredRun(path)
        _ = run.columns
    except DamagedResult:
        return None
    return run


def list_run_files(root: Path) -> list[Path]:
    """Hidden files are unfinished writes."""
    return sorted((root / RUNS_DIRECTORY).glob("[!.]*.parquet"))


def sort_newest_first[R: RunResult](runs: list[R]) -> list[R]:
    return sorted(runs, key=lambda run: run.record.get("finished", ""), reverse=True)


class ManifestRow(NamedTuple):
    table: str | None
    dataset: str
    method: str
    file: str | None = None
    gap: str | None = None
    is_outdated: bool = False


class Manifest(NamedTuple):
    """The rows that a notebook computed, and the options of the tables that it saved."""

    notebook: str
    params: str
    rows: list[ManifestRow]
    tables: dict[str, dict[str, Any]]

    def write_json(self, path: Path) -> None:
        rows = [
            {name: value for name, value in row._asdict().items() if value} for row in self.rows
        ]
        write_text(
            path, json.dumps({"format": FORMAT, **self._asdict(), "rows": rows}, indent=1) + "\n"
        )

    @classmethod
    def read_json(cls, path: Path) -> Manifest:
        with _report_damage(path):
            values = _parse_versioned(path.read_bytes(), path)
            rows = [ManifestRow(**{"table": None} | row) for row in values["rows"]]
            return cls(values["notebook"], values["params"], rows, values["tables"])
