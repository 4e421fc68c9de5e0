"""`recnb.table`: a table from runs or from stored results."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from recnb.data.dataset import Split
from recnb.errors import RecnbError
from recnb.metrics import Seen
from recnb.report.gains import GainTable
from recnb.report.table import Table
from recnb.results.run_result import RunResult
from recnb.results.selection import StoredResults

STYLES = {"scores": Table, "gains": GainTable}


def get_table_options(table: Table) -> dict[str, Any]:
    """What a manifest stores to rebuild `table` from its runs."""
    options = {f.name: getattr(table, f.name) for f in fields(Table) if f.name != "results"}
    return options | {"style": "gains" if isinstance(table, GainTable) else "scores"}


def table(
    runs: Mapping[Any, RunResult | Sequence[RunResult]] | StoredResults,
    *,
    seen: Seen | None = None,
    split: Split | None = None,
    params: str | None = None,
    metrics: Sequence[str] | None = None,
) -> Table:
    """A row for each label. A list of runs under one label holds its seeds or its data sets.

    The defaults are seen items kept, the test split, and HR and NDCG at 5 and 10. For the stored
    results of one saved table, they are that table's own.
    """
    metrics = [metrics] if isinstance(metrics, str) else metrics
    arguments = {"seen": seen, "split": split, "params": params, "metrics": metrics}
    overrides: dict[str, Any] = {
        name: value for name, value in arguments.items() if value is not None
    }
    if isinstance(runs, StoredResults):
        if not (cells := runs.cells):
            raise RecnbError("the selected results hold no run with ranks")
        options = runs.get_table_options() | overrides
        return STYLES[options.pop("style", "scores")](cells, **options)
    if not isinstance(runs, Mapping) or not runs:
        raise RecnbError(
            "table takes a dict from label to run, as fit_many returns, or what load_results does"
        )
    grouped: dict[tuple[str, str], list[RunResult]] = {}
    for label, value in runs.items():
        for run in [value] if isinstance(value, RunResult) else value:
            grouped.setdefault((run.description.dataset, str(label)), []).append(run)
    return Table(grouped, **overrides)
