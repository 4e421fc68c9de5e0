"""A notebook's stored results: reusing the runs that are there, and adding those that finish."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from recnb.errors import RecnbError
from recnb.results.run_result import Gap, ResultCells, RunResult
from recnb.results.storage import (
    DamagedResult,
    Manifest,
    ManifestRow,
    Origin,
    StoredRun,
    list_run_files,
    read_intact_run,
    sort_newest_first,
    write_run,
)
from recnb.study.run_request import RunRequest


class ResultStore:
    """Writes to <out>/<study>/<manifest> and <out>/runs, and also reads the runs of `imports`."""

    def __init__(
        self, manifest_path: Path, imports: list[Path], notebook: str, params: str
    ) -> None:
        self.root, self.manifest_path = manifest_path.parents[1], manifest_path
        self.manifest = Manifest(notebook, params, [], {})
        for directory in imports:
            if not list_run_files(directory):
                raise RecnbError(f"merge names {directory}, which holds no stored results")
        self.directories = [self.root, *imports]
        self.files: dict[str, str] = {}
        """The stored file of each run that this notebook has used, by run key."""

    def list_runs(self) -> list[StoredRun]:
        """Newest first. A damaged file counts as missing."""
        runs = []
        for path in (path for root in self.directories for path in list_run_files(root)):
            with suppress(DamagedResult):
                runs.append(StoredRun(path))
        return sort_newest_first(runs)

    def find_run(
        self, request: RunRequest, candidates: list[StoredRun], allow_outdated: bool
    ) -> StoredRun | None:
        """With `allow_outdated`, a run of the same settings may be of other code or inputs."""
        lookup_key = request.lookup_key
        matches = [run for run in candidates if run.lookup_key == lookup_key]
        if allow_outdated:
            identity = request.spec.compute_configuration(request.pretraining), request.spec.seed
            matches += [
                r
                for r in candidates
                if (r.description.configuration, r.description.seed) == identity
            ]
        for match in matches:
            if run := read_intact_run(match.file):
                run.is_outdated = run.lookup_key != lookup_key
                if run.file.parent.parent != self.root:
                    write_run(run, run.lookup_key, run.origin, self.root)
                self.files[run.key] = run.file.name
                return run
        return None

    def add_run(
        self, run: RunResult, row: tuple[str, str], request: RunRequest | None = None
    ) -> None:
        origin = Origin(self.manifest.notebook, *row, self.manifest.params)
        if request and request.pretraining:
            configuration = request.spec.compute_configuration(request.pretraining)
            run.description = replace(run.description, configuration=configuration)
        self.files[run.key] = write_run(
            run, request.lookup_key if request else run.key, origin, self.root
        ).file.name

    def add_rows(
        self, cells: ResultCells, table: str | None = None, options: dict[str, Any] | None = None
    ) -> None:
        """List `cells` in the manifest. A `table` replaces any earlier one of its name."""
        rows = [row for row in self.manifest.rows if table is None or row.table != table]
        for row, cell in cells.items():
            if isinstance(cell, Gap):
                rows.append(ManifestRow(table, *row, gap=cell.reason))
                continue
            for run in cell:
                if run.key not in self.files:
                    self.add_run(run, row)
                rows.append(
                    ManifestRow(table, *row, self.files[run.key], is_outdated=run.is_outdated)
                )
        self.manifest.rows[:] = dict.fromkeys(rows)
        if table:
            self.manifest.tables[table] = options or {}
        self.manifest.write_json(self.manifest_path)
