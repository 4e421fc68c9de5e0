"""`recnb.load_results`: the stored results of one or more output directories."""

import copy
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import is_list_like

from recnb.errors import RecnbError, unknown
from recnb.metrics import per_user
from recnb.report import published
from recnb.results.run_result import Gap, ResultCells
from recnb.results.storage import (
    MANIFEST_SUFFIX,
    RUNS_DIRECTORY,
    Manifest,
    StoredRun,
    list_run_files,
    sort_newest_first,
)


class Entry(NamedTuple):
    """One seed of a row, or the gap in its place."""

    notebook: str
    dataset: str
    method: str
    params: str
    table: str | None
    result: StoredRun | Gap


def _get_run_field(name: str) -> Callable[[Entry], Any]:
    def get_field(entry: Entry) -> Any:
        run = entry.result
        return None if isinstance(run, Gap) else (vars(run.description) | run.record).get(name)

    return get_field


FIELDS: dict[str, Callable[[Entry], Any]] = {
    "dataset": lambda entry: published.name(entry.dataset),
    "method": lambda entry: entry.method,
    "notebook": lambda entry: entry.notebook,
    "table": lambda entry: entry.table,
    "params": lambda entry: entry.params,
    **{name: _get_run_field(name) for name in ("model", "seed", "key", "commit", "hardware")},
}


@dataclass(frozen=True, repr=False)
class StoredResults:
    """What `recnb.load_results` returns. `recnb.table` takes it, or any selection from it."""

    entries: list[Entry]
    table_options: dict[str, dict[str, Any]]
    """The options with which the notebooks built their tables, by table name."""

    def select(self, **criteria: Any) -> StoredResults:
        """The results that match every criterion, in the order of any list of values.

        The criteria are dataset, method, notebook, table, params, model, seed, key, commit and
        hardware. Each takes a value or a list.
        """
        entries = self.entries
        for name, requested in criteria.items():
            if name not in FIELDS:
                raise unknown("criterion", name, FIELDS)
            values = list(requested) if is_list_like(requested) else [requested]
            groups = defaultdict(list)
            for entry in entries:
                groups[FIELDS[name](entry)].append(entry)
            entries = []
            for value in map(published.name, values) if name == "dataset" else values:
                if value not in groups:
                    raise unknown(name, value, [str(key) for key in groups if key is not None])
                entries += groups[value]
        return replace(self, entries=entries)

    @property
    def runs(self) -> list[StoredRun]:
        """Each run once, pre-trainings included."""
        runs = (entry.result for entry in self.entries if isinstance(entry.result, StoredRun))
        return list({run.file.name: run for run in runs}.values())

    @property
    def cells(self) -> ResultCells:
        """The runs, one for each seed, by data set and method."""
        groups = defaultdict(list)
        for entry in self.entries:
            if isinstance(entry.result, Gap) or entry.result.rank_arrays:
                groups[entry.dataset, entry.method].append(entry)
        return {row: _merge_entries(entries) for row, entries in groups.items()}

    @property
    def frame(self) -> pd.DataFrame:
        """A line for each run and method name, with its HR@10 when seen items are kept."""
        lines = {}
        for entry in self.entries:
            if isinstance(run := entry.result, StoredRun):
                line = {
                    name: FIELDS[name](entry)
                    for name in FIELDS
                    if name not in ("notebook", "table")
                }
                line |= {
                    f"{part.removesuffix('/keep')} HR@10": per_user(ranks, "HR@10").mean()
                    for part, ranks in run.rank_arrays.items()
                    if part.endswith("/keep")
                }
                lines[entry.method, run.file.name] = line | {
                    "train_seconds": run.record["train_seconds"]
                }
        return pd.DataFrame(lines.values())

    def get_table_options(self) -> dict[str, Any]:
        """Those of the saved table, if all the entries belong to one."""
        params = ", ".join(dict.fromkeys(entry.params for entry in self.entries))
        tables = {entry.table for entry in self.entries}
        options = self.table_options.get(tables.pop() or "", {}) if len(tables) == 1 else {}
        return options | {"params": params}

    def __repr__(self) -> str:
        return repr(self.frame)

    def _repr_html_(self) -> str:
        return self.frame.to_html(max_rows=60)


def _merge_entries(entries: list[Entry]) -> list[StoredRun] | Gap:
    """The newest run of each seed, among those of the newest code."""
    runs = sort_newest_first([e.result for e in entries if isinstance(e.result, StoredRun)])
    if not runs:
        return next(entry.result for entry in entries if isinstance(entry.result, Gap))
    if len({run.description.configuration for run in runs}) > 1:
        tables = ", ".join(dict.fromkeys(entry.table for entry in entries if entry.table))
        raise RecnbError(
            f"{entries[0].method!r} on {published.name(entries[0].dataset)} names runs with "
            f"different settings or data; select by params, key or table ({tables or 'none saved'})"
        )
    newest: dict[int, StoredRun] = {}
    for run in runs:
        if run.description.code_digest == runs[0].description.code_digest:
            newest.setdefault(run.description.seed, run)
    seeds = (e.result.description.seed for e in entries if isinstance(e.result, StoredRun))
    return [newest[seed] for seed in dict.fromkeys(seeds) if seed in newest]


def _add_unlisted_run(run: StoredRun, entries: list[Entry]) -> None:
    """Add a run that no manifest lists to its row, unless another run has replaced it there.

    Such a run was copied from another machine, or its notebook was interrupted.
    """
    row = [entry for entry in entries if entry[:3] == run.origin[:3]]
    new = run.description
    for old in (entry.result.description for entry in row if isinstance(entry.result, StoredRun)):
        if old.seed == new.seed or (old.configuration, old.code_digest) != (
            new.configuration,
            new.code_digest,
        ):
            return
    tables = dict.fromkeys(entry.table for entry in row) or [None]
    entries += [Entry(*run.origin, table, run) for table in tables]


def _read_directory(root: Path) -> StoredResults:
    if not root.is_dir():
        raise RecnbError(f"cannot load results: {root} is not a directory")
    runs = {path.name: StoredRun(path) for path in list_run_files(root)}
    if not runs:
        raise RecnbError(
            f"{root} holds no stored results; expected the output directory of recnb run, "
            f"with {RUNS_DIRECTORY}/*.parquet"
        )
    options: dict[str, dict[str, Any]] = {}
    entries, unlisted = [], dict(runs)
    for path in sorted(root.glob(f"*/*{MANIFEST_SUFFIX}")):
        manifest = Manifest.read_json(path)
        options |= manifest.tables
        for row in manifest.rows:
            result: StoredRun | Gap = Gap(row.gap or f"{RUNS_DIRECTORY}/{row.file} is missing")
            if row.file in runs:
                result = runs[row.file]
                unlisted.pop(row.file, None)
                if row.is_outdated:
                    result = copy.copy(result)
                    result.is_outdated = True
            entries.append(
                Entry(
                    manifest.notebook, row.dataset, row.method, manifest.params, row.table, result
                )
            )
    for run in sort_newest_first(list(unlisted.values())):
        _add_unlisted_run(run, entries)
    return StoredResults(entries, options)


type Directory = str | os.PathLike[str]


def load_results(*directories: Directory | Iterable[Directory]) -> StoredResults:
    """Open and merge the results that `recnb run` stored in `directories`, such as figures/cpu.

    It needs no data, cache, GPU or torch, and executes nothing that it reads.
    """
    paths = [
        Path(path).expanduser()
        for argument in directories
        for path in ([argument] if isinstance(argument, str | os.PathLike) else argument)
    ]
    if not paths:
        raise RecnbError("load_results needs at least one directory")
    parts = [_read_directory(path) for path in paths]
    return StoredResults(
        [entry for part in parts for entry in part.entries],
        {name: options for part in parts for name, options in part.table_options.items()},
    )
