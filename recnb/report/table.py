"""Results in the papers' table style."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recnb.data.dataset import SPLITS, Split
from recnb.errors import RecnbError, unknown
from recnb.metrics import METRICS, SEEN, Seen, parse_metric, per_user
from recnb.ragged import Array
from recnb.report import published
from recnb.report.formats import Cell, Grid
from recnb.report.listing import Tabular
from recnb.report.significance import LEVEL, paired_p
from recnb.results.run_result import Gap, ResultCells, RunResult

COLUMNS = (
    *("dataset", "method", "metric", "value", "seen", "published", "key", "params", "backbone"),
    *("standard_error", "seed_sd", "p_vs_best", "baseline", "above_baselines"),
    *("p_vs_best_baseline", "gain_percent", "published_impossible", "gap"),
)


@dataclass(repr=False)
class Table(Tabular):
    results: ResultCells
    params: str | None = None
    paper: str | None = None
    """The published table to show beside ours, such as "indexing-table4"."""
    seen: Seen = "keep"
    split: Split = "test"
    metrics: Sequence[str] = METRICS
    proposed: Sequence[str] | None = None
    """The methods that are tested against the best baseline; by default, those that read IDs."""
    about: str | None = None
    """What the caption says of the setting; by default, the params and the backbones."""

    def __post_init__(self) -> None:
        if self.seen not in SEEN:
            raise unknown("seen-item rule", self.seen, SEEN)
        if self.split not in SPLITS:
            raise unknown("split", self.split, SPLITS)
        if not list(map(parse_metric, self.metrics)):
            raise RecnbError("metrics is empty; expected at least one, such as HR@10")
        for dataset in self.datasets:
            if len({run.description.data_digest for run in self.runs(dataset)}) > 1:
                raise RecnbError(f"the runs use different data named {dataset!r}; give load a name")

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(dataset for dataset, _ in self.results))

    def runs(self, dataset: str) -> list[RunResult]:
        cells = [cell for (name, _), cell in self.results.items() if name == dataset]
        return [run for cell in cells if not isinstance(cell, Gap) for run in cell]

    def comparable(self, dataset: str) -> bool:
        return self.paper is not None and all(
            published.is_papers(run.description) for run in self.runs(dataset)
        )

    def values(self, dataset: str, method: str, metric: str, seen: Seen | None = None) -> Array:
        """Seeds × users."""
        cell = self.results[dataset, method]
        if isinstance(cell, Gap):
            raise RecnbError(f"{method} has no result: {cell.reason}")
        part = f"{self.split}/{seen or self.seen}"
        return np.array([per_user(run.rank_arrays[part], metric) for run in cell])

    def _row(self, dataset: str, method: str, seen: Seen, metric: str) -> dict[str, Any]:
        cell, theirs = self.results[dataset, method], {}
        if self.paper and self.split == "test" and self.comparable(dataset):
            theirs = published.row(self.paper, dataset, method, seen)
        miscopied = bool(theirs) and (published.name(dataset), method) in published.MISCOPIED
        row = {
            "dataset": published.name(dataset),
            "method": method,
            "metric": metric,
            "seen": seen,
            "published": theirs.get(metric),
            "published_impossible": published.is_impossible(theirs) or miscopied,
            "params": self.params,
        }
        if not isinstance(cell, Gap):
            max_rank = min(run.description.max_rank or np.inf for run in cell)
            if parse_metric(metric)[1] > max_rank:
                cell = Gap(f"a beam of {max_rank} gives no {metric}")
        if isinstance(cell, Gap):
            return row | {"gap": cell.reason, "baseline": method in published.BASELINES}
        values = self.values(dataset, method, metric, seen)
        return row | {
            "value": values.mean(),
            "key": " ".join(run.key for run in cell),
            "backbone": cell[0].description.model,
            "standard_error": values.mean(axis=0).std() / np.sqrt(values.shape[1]),
            "seed_sd": values.mean(axis=1).std(ddof=1) if len(cell) > 1 else None,
            "baseline": method not in self.proposed
            if self.proposed
            else cell[0].description.scheme is None,
            "users": values.mean(axis=0),
        }

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The tidy form, under both seen-item rules. Its p-values are from paired t-tests."""
        rows = [
            self._row(*place, seen, m)
            for seen in SEEN
            for place in self.results
            for m in self.metrics
        ]
        columns: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        for row in rows:
            if "value" in row:
                columns.setdefault((row["dataset"], row["seen"], row["metric"]), []).append(row)
        for column in columns.values():
            _compare(column)
        numbers = dict.fromkeys(
            [
                "value",
                "published",
                "standard_error",
                "seed_sd",
                "p_vs_best",
                "p_vs_best_baseline",
                "gain_percent",
            ],
            float,
        )
        return pd.DataFrame(rows, columns=COLUMNS).astype(numbers)

    def setting(self) -> str:
        """The params and the backbones."""
        if self.about:
            return self.about
        backbones = self.frame.backbone[~self.frame.baseline].dropna().unique()
        parts = [f"params {self.params}"] * bool(self.params) + [f"{b} backbone" for b in backbones]
        return ", ".join(parts) or "baselines"

    def caption(self, seen: Seen | None = None) -> str:
        split = "Test" if self.split == "test" else "Validation"
        rule = "kept" if (seen or self.seen) == "keep" else "hidden"
        return f"{split} results with {self.setting()}, seen items {rule}."

    def grids(self) -> list[Grid]:
        """The paper's baselines hid seen items and its schemes kept them, so both rules show."""
        both = self.frame.published[self.frame.seen != self.seen].notna().any()
        return [self._grid(seen) for seen in (SEEN if both else [self.seen])]

    def placed(self, seen: Seen) -> pd.DataFrame:
        """The rows under one rule, with each value's place among the methods."""
        shown = self.frame[self.frame.seen == seen]
        places = shown.groupby(["dataset", "metric"]).value.rank("dense", ascending=False)
        return shown.assign(place=places)

    def _grid(self, seen: Seen) -> Grid:
        shown = self.placed(seen)
        cells = {
            (row["method"], row["dataset"], row["metric"]): cell_of(row)
            for row in shown.to_dict("records")
        }
        columns = [
            (dataset, metric) for dataset in shown.dataset.unique() for metric in self.metrics
        ]
        rows = [[Cell("Method"), *(Cell(" ".join(column)) for column in columns)]]
        for method in shown.method.unique():
            rows.append([Cell(method), *(cells.get((method, *c), Cell("")) for c in columns)])

        return Grid(self.caption(seen), rows, notes_on(self, shown))


def notes_on(table: Table, shown: pd.DataFrame) -> list[str]:
    notes = [
        f"Bold: best. Underlined: second. "
        f"≈: within noise of the best (paired t-test over users, p > {LEVEL})."
    ]
    if shown.p_vs_best_baseline.notna().any():
        notes.append("↑: above the best baseline; ↑↑: significantly so.")
    if shown.seed_sd.notna().any():
        notes.append("±: standard deviation over seeds.")
    if shown.published.notna().any():
        study = str(table.paper).split("-")[0]
        notes.append(f"In brackets: the published value; {published.MODELS[study]}.")
    if shown.published_impossible.any():
        notes.append("†: a published row that is inconsistent, or is another model's.")
    for dataset in table.datasets:
        if table.paper and dataset in published.COUNTS and not table.comparable(dataset):
            notes.append(f"{dataset} differs from the paper's in counts or split: not comparable.")
    for (dataset, method), cell in table.results.items():
        outdated = [] if isinstance(cell, Gap) else [run for run in cell if run.is_outdated]
        if outdated:
            commit = outdated[0].record.get("commit", "unknown")
            notes.append(
                f"{method} on {published.name(dataset)} is from commit {commit}, with other code "
                "or inputs than the present ones."
            )
    notes += [f"n/a: {reason}." for reason in shown.gap.dropna().unique()]
    return notes


def _compare(column: list[dict[str, Any]]) -> None:
    """Test each row against the best, and each scheme against the best baseline."""
    ordered = sorted(column, key=lambda row: -row["value"])
    baseline = next((row for row in ordered if row["baseline"]), None)
    for row in column:
        row["p_vs_best"] = paired_p(row["users"], ordered[0]["users"])
        if baseline and not row["baseline"]:
            row["above_baselines"] = row["value"] > baseline["value"]
            row["p_vs_best_baseline"] = paired_p(row["users"], baseline["users"])
            if baseline["value"]:
                row["gain_percent"] = 100 * (row["value"] / baseline["value"] - 1)


def cell_of(row: Mapping[Any, Any]) -> Cell:
    after = f" ±{row['seed_sd']:.4f}" if pd.notna(row["seed_sd"]) else ""
    if row["place"] > 1 and row["p_vs_best"] > LEVEL:
        after += " ≈"
    if pd.notna(row["p_vs_best_baseline"]) and row["above_baselines"]:
        after += " ↑↑" if row["p_vs_best_baseline"] <= LEVEL else " ↑"
    if pd.notna(row["published"]):
        after += f" ({row['published']:.4f}{'†' * row['published_impossible']})"
    text = "n/a" if pd.isna(row["value"]) else f"{row['value']:.4f}"
    return Cell(text, row["place"] == 1, row["place"] == 2, after)
