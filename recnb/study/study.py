"""What a notebook calls to get its params, data and runs, and to save what it shows."""

import ast
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
from matplotlib.figure import Figure

from recnb.data.dataset import Data
from recnb.data.sources import load
from recnb.errors import MissingInput, RecnbError
from recnb.ids.base import Ids
from recnb.ids.schemes import index
from recnb.metrics import per_user
from recnb.models.registry import model_class
from recnb.overrides import merged
from recnb.report import plots
from recnb.report.diagrams import popular_item
from recnb.report.listing import Tabular
from recnb.report.table import Table
from recnb.report.tabulate import get_table_options
from recnb.results.run_result import Gap
from recnb.results.storage import MANIFEST_SUFFIX
from recnb.runs import forecast
from recnb.runs.run import Finished
from recnb.runs.spec import Spec, split_settings
from recnb.study import contents
from recnb.study.fitting import Cell, CellFitter, Cells, Results
from recnb.study.methods import BASELINES, Methods
from recnb.study.params import Params, Recipe, read_params, with_changes
from recnb.study.places import find
from recnb.study.run_request import RunRequest
from recnb.study.store import ResultStore


@dataclass
class Desk:
    """What all the studies of one notebook share."""

    params: Params
    """Before any notebook's own values are put in."""
    notes: Path
    store: ResultStore
    ids: dict[str, Ids] = field(default_factory=dict)
    records: dict[str, dict[str, Any]] = field(default_factory=dict)
    methods: dict[str, None] = field(default_factory=dict)
    shown: dict[str, None] = field(default_factory=dict)

    def note(self, **facts: Any) -> None:
        contents.note(self.notes, **facts)

    def note_and_stop(self, missing: forecast.Missing) -> None:
        self.note(missing=missing)
        raise SystemExit  # papermill takes this as the notebook's end.


class Study:
    """One notebook's view of the params. That of `indexing/1_data` writes to `<out>/indexing`."""

    def __init__(self, params: Params, desk: Desk) -> None:
        self.params, self.desk, self.folder = params, desk, desk.notes.parent

    @classmethod
    def open(cls, notebook: str, params: Params) -> Self:
        """Start the notebook's notes afresh."""
        own, parts = params.of_notebook(notebook), notebook.split("/")
        stem, imports = own.folder / parts[0] / parts[-1], [Path(path) for path in own.merge]
        store = ResultStore(Path(f"{stem}{MANIFEST_SUFFIX}"), imports, notebook, own.name)
        desk = Desk(params, Path(f"{stem}{contents.SUFFIX}"), store)
        desk.notes.unlink(missing_ok=True)
        forecast.on_missing = desk.note_and_stop if own.dry_run else None
        return cls(own, desk)

    @classmethod
    def of_notebook(cls, notebook: str, variables: Mapping[str, Any]) -> Self:
        """Read the params from a notebook's `globals()`, once its parameters cell has run.

        Those left at None come from the file in params/ that `name` names, if there is one.
        """
        given = {
            key: variables[key] for key in Params.model_fields if variables.get(key) is not None
        }
        # papermill injects any name it is given, so a typo shows only in the cell that it adds.
        for cell in variables.get("In", []):
            if cell.startswith("# Parameters\n"):
                names = [n.id for n in ast.walk(ast.parse(cell)) if isinstance(n, ast.Name)]
                given |= {
                    name: variables[name]
                    for name in names
                    if name not in Params.model_fields and name != "extends"
                }
        if extends := variables.get("extends"):
            given = merged(read_params(extends), given)
        name = str(given.get("name"))
        base = read_params(name) if find("params", f"{name}.yaml") else {}
        if base and given.get("per_study", base.get("per_study")) == base.get("per_study"):
            # papermill passes a file's values and the changes to them alike.
            usual = Params.parse(base, "params").model_dump()
            changes = {key: value for key, value in given.items() if value != usual.get(key)}
            given["per_study"] = with_changes(base, changes).get("per_study", {})
        return cls.open(notebook, Params.parse(base | given, "params"))

    def narrowed(self, **changes: Any) -> Self:
        """This notebook's study with other values for some params."""
        return type(self)(self.params.model_copy(update=changes), self.desk)

    def sibling[Kind: Study](self, folder: str, kind: type[Kind]) -> Kind:
        """This notebook's study with the params of another folder of notebooks."""
        return kind(self.desk.params.of_notebook(folder), self.desk)

    @cached_property
    def data(self) -> dict[str, Data]:
        """The data sets, by their entries in `datasets`."""
        loaded = {
            name: load(name, **self.params.recipe(name).load) for name in self.params.datasets
        }
        names = [data.name for data in loaded.values()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise RecnbError(f"two data sets are named {twice[0]!r}; rename one of their files")
        return loaded

    def index(self, dataset: str, scheme: str, **settings: Any) -> Ids:
        """`recnb.index` with the params' settings for this scheme and data set."""
        return self._index(self.data[dataset], dataset, scheme, settings)

    def _index(self, data: Data, dataset: str, scheme: str, settings: dict[str, Any]) -> Ids:
        settings = self.params.recipe(dataset).scheme_settings(scheme) | settings
        if (key := repr((data.digest, scheme, settings))) not in self.desk.ids:
            self.desk.ids[key] = index(data, scheme, **settings)
        return self.desk.ids[key]

    def settings(self, dataset: str, model: str) -> dict[str, Any]:
        """The params' settings for a model on a data set."""
        return self.params.recipe(dataset).models.get(model, {})

    def baselines(self, *names: str) -> Methods:
        """Those of the named baselines, or of all, that the params ask for."""
        return {
            name: BASELINES[name] for name in names or BASELINES if name in self.params.baselines
        }

    def examples(self, methods: Methods) -> pd.DataFrame:
        """Each scheme's size, and its ID for the most popular item of the first data set."""
        dataset, data = next(iter(self.data.items()))
        item, rows = popular_item(data), {}
        for method, settings in methods.items():
            with suppress(MissingInput):
                if ids := self._arguments(dataset, settings).get("scheme"):
                    rows[method] = {f"ID of {item}": ids[item], **ids.summary().drop("items")}
        return pd.DataFrame(rows).T

    def _arguments(self, dataset: str, method: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of `recnb.fit` for a method: its own settings over those of the params."""
        data, arguments = self.data[dataset], dict(method)
        if changes := arguments.pop("load", None):
            data = load(dataset, **self.params.recipe(dataset).load | changes)
        model = arguments.setdefault("model", self.params.backbone)
        model_class(model).check(data)
        if callable(scheme := arguments.get("scheme")):
            arguments["scheme"] = scheme(data)
        elif scheme:
            own, arguments = split_settings(scheme, arguments)
            arguments["scheme"] = self._index(data, dataset, scheme, own)
        return {"data": data, **self.settings(dataset, model), **arguments}

    def fit(
        self,
        methods: Methods | Callable[[Recipe], Methods],
        overall: bool = False,
        weights: bool = False,
    ) -> Results:
        """Run each method on every data set with every seed, or with `overall_seeds` if `overall`.

        A method that a data set cannot support gives a gap with the reason. A run that is stored
        in the output directory is trained again only when its weights are used. `weights=True`
        says that they will be, so that such runs are trained in parallel.
        """
        cells = Cells()
        for dataset, data in self.data.items():
            recipe = self.params.recipe(dataset)
            seeds = (overall and recipe.overall_seeds) or self.params.seeds
            for method, settings in (methods(recipe) if callable(methods) else methods).items():
                if method in self.params.baselines and method not in recipe.baselines:
                    cells[data.name, method] = Gap(f"this baseline was not run on {data.name}")
                    continue
                try:
                    arguments = self._arguments(dataset, settings | recipe.rows.get(method, {}))
                    cells[data.name, method] = Cell(arguments, seeds, method)
                except MissingInput as error:
                    cells[data.name, method] = Gap(str(error))
        return self._fit(cells, weights)

    def _build_request(self, arguments: dict[str, Any]) -> RunRequest:
        return RunRequest(Spec.of(**arguments))

    @property
    def _fitter(self) -> CellFitter:
        return CellFitter(self.params, self.desk.store, self._build_request)

    def _fit(self, cells: Cells, weights: bool = False) -> Results:
        for (_, label), cell in cells.items():
            self.desk.methods[label if isinstance(cell, Gap) else cell.method] = None
        self.desk.note(methods=list(self.desk.methods))
        results = self._fitter.fit_cells(cells, weights)
        self._note_runs(run for cell in results.values() if isinstance(cell, list) for run in cell)
        return results

    def _note_runs(self, runs: Iterable[Finished]) -> None:
        self.desk.records |= {run.key: run.record for run in runs}
        records = self.desk.records.values()
        self.desk.note(
            runs=len(records),
            train_seconds=round(sum(record["train_seconds"] for record in records)),
            hardware=", ".join(sorted({record["hardware"] for record in records})),
        )

    def table(self, results: Results, name: str | None = None, **options: Any) -> Table:
        """`results`, beside the paper's table `name`."""
        return Table(results, self.params.name, name and f"{self.folder.name}-{name}", **options)

    def costs(self, results: Results) -> pd.DataFrame:
        """The validation score, size, time and hardware of each method's first run."""
        rows = {
            place: {
                "validation HR@10": round(
                    per_user(cell[0].rank_arrays["valid/keep"], "HR@10").mean(), 4
                ),
                "parameters": f"{cell[0].record['parameters']:,}",
                "training": f"{cell[0].record['train_seconds']:.0f} s",
                "ranking": f"{cell[0].record['rank_seconds']:.1f} s",
                **{name: cell[0].record[name] for name in ("hardware", "threads", "precision")},
            }
            for place, cell in results.items()
            if isinstance(cell, list)
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def save(self, output: Tabular | Figure, name: str) -> Tabular | None:
        """Save a table as `name`.{csv,md,tex} and return it, or a figure as `name`.{png,pdf}."""
        if isinstance(output, Figure):
            plots.save(output, self.folder / name)
            self._note_shown(f"{name}.png")
            return None
        output.save(self.folder / name)
        if isinstance(output, Table):
            self.desk.store.add_rows(
                output.results, f"{self.folder.name}/{name}", get_table_options(output)
            )
        self._note_shown(f"{name}.md")
        return output

    def _note_shown(self, file: str) -> None:
        self.desk.shown[file] = None
        self.desk.note(shown=list(self.desk.shown))

    def __repr__(self) -> str:
        p = self.params
        return f"Params {p.name}: {', '.join(p.datasets)}; seeds {p.seeds}"
