"""Filling a table's cells with runs: from the stored results where possible, else by training."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from recnb.errors import MissingInput, label_errors
from recnb.results.run_result import Gap
from recnb.runs import forecast
from recnb.runs.batch import compute_all
from recnb.runs.folder import folder_of, is_finished
from recnb.runs.run import Pretrained, Run
from recnb.runs.spec import Spec
from recnb.study.params import Params
from recnb.study.run_request import ReusedRun, RunRequest
from recnb.study.store import ResultStore

NOT_COMPUTED = Gap("not computed yet")

Results = dict[tuple[str, str], list[Run] | Gap]
"""The runs, one for each seed, by data set and method."""


class Cell(NamedTuple):
    arguments: dict[str, Any]
    """Those of `recnb.fit`."""
    seeds: list[int]
    method: str
    """The name by which `only` selects it."""


Cells = dict[tuple[str, str], Cell | Gap]


class RunSlot(NamedTuple):
    dataset: str
    method: str
    seed: int

    def __str__(self) -> str:
        return f"{self.dataset} {self.method} seed {self.seed}"


def _label_pretraining(spec: Spec) -> str:
    return f"{spec} seed {spec.seed}"


def _list_missing(requests: dict[RunSlot, RunRequest]) -> forecast.Missing:
    """What the cache lacks, with the runs that wait for a missing pre-training."""
    missing = forecast.Missing()
    for slot, request in requests.items():
        if (source := request.pretraining) and not is_finished(folder_of(source)):
            missing[source.key] = _label_pretraining(source), source.workload
        elif is_finished(folder_of(request.resolve_spec())):
            continue
        missing[request.lookup_key] = str(slot), request.spec.workload
    return missing


@dataclass
class CellFitter:
    params: Params
    store: ResultStore
    build_request: Callable[[dict[str, Any]], RunRequest]
    """From the arguments of `recnb.fit`."""

    def fit_cells(self, cells: Cells, weights: bool) -> Results:
        """With `weights`, a stored result does not stand in for a selected method's run."""
        stored_runs = self.store.list_runs()
        runs: dict[RunSlot, Run] = {}
        missing: dict[RunSlot, RunRequest] = {}
        for row, cell in cells.items():
            if isinstance(cell, Gap):
                continue
            is_selected = self._is_selected(cell.method)
            for slot in (RunSlot(*row, seed) for seed in cell.seeds):
                with label_errors(str(slot)):
                    request = self.build_request(cell.arguments | {"seed": slot.seed})
                candidates = [] if weights and is_selected else stored_runs
                if stored := self.store.find_run(request, candidates, not is_selected):
                    train = partial(self._train_weights, cell.method, slot, request)
                    runs[slot] = ReusedRun(stored, request, train)
                elif is_selected:
                    missing[slot] = request
        runs |= self._train_runs(missing)

        def collect_runs(row: tuple[str, str], cell: Cell | Gap) -> list[Run] | Gap:
            if isinstance(cell, Gap):
                return cell
            slots = (RunSlot(*row, seed) for seed in cell.seeds)
            return [runs[slot] for slot in slots if slot in runs] or NOT_COMPUTED

        results = {row: collect_runs(row, cell) for row, cell in cells.items()}
        self.store.add_rows(results)
        return results

    def run_pretrainings(self, specs: Iterable[Spec]) -> dict[str, Pretrained]:
        """By run key."""
        distinct = {spec.key: spec for spec in specs}
        compute_all([(_label_pretraining(spec), spec) for spec in distinct.values()], self.params)
        results = {key: Pretrained(folder_of(spec), spec) for key, spec in distinct.items()}
        for result in results.values():
            self.store.add_rows({(result.data.name, result.spec.model): [result]})
        return results

    def _is_selected(self, method: str) -> bool:
        return self.params.only is None or method in self.params.only

    def _train_weights(self, method: str, slot: RunSlot, request: RunRequest) -> Run:
        if not self._is_selected(method):
            raise MissingInput(f"the weights of {method} are needed, but --only excludes it")
        return self._train_runs({slot: request})[slot]

    def _train_runs(self, requests: dict[RunSlot, RunRequest]) -> dict[RunSlot, Run]:
        """Each run is stored as soon as it finishes, so an interrupted notebook loses none."""
        if forecast.on_missing and (missing := _list_missing(requests)):
            forecast.on_missing(missing)
        self.run_pretrainings(r.pretraining for r in requests.values() if r.pretraining)
        specs, runs = {slot: request.resolve_spec() for slot, request in requests.items()}, {}

        def store_run(directory: Path) -> None:
            for slot, spec in specs.items():
                if spec.key == directory.name:
                    runs[slot] = Run(directory, spec)
                    self.store.add_run(runs[slot], slot[:2], requests[slot])

        compute_all([(str(slot), spec) for slot, spec in specs.items()], self.params, store_run)
        return runs
