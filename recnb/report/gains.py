"""The CoWPiRec paper's table style: a column for each method, and the gain over the best other."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from recnb.report.formats import Cell, Grid
from recnb.report.significance import LEVEL
from recnb.report.table import Table, cell_of, notes_on


@dataclass(repr=False)
class GainTable(Table):
    """`proposed` names the one method that is compared with the best of the rest."""

    def grids(self) -> list[Grid]:
        shown = self.placed(self.seen)
        methods = list(shown.method.unique())
        rows = [[Cell(text) for text in ("Data", "Metric", *methods, "Gain")]]
        for (dataset, metric), line in shown.groupby(["dataset", "metric"], sort=False):
            found = {row["method"]: row for row in line.to_dict("records")}
            plain = {"p_vs_best_baseline": None}
            cells = [
                cell_of(found[method] | plain) if method in found else Cell("")
                for method in methods
            ]
            gains = [_gain(row) for row in found.values() if pd.notna(row["gain_percent"])]
            rows.append([Cell(dataset), Cell(metric), *cells, *(gains or [Cell("")])])
        notes = [
            f"Gain: of {', '.join(self.proposed or [])} over the best other method; "
            f"* at p ≤ {LEVEL}, ** at p ≤ 0.01.",
            *notes_on(self, shown.assign(p_vs_best_baseline=None)),
        ]
        return [Grid(self.caption(), rows, notes)]


def _gain(row: dict[Any, Any]) -> Cell:
    stars = "*" * sum(row["p_vs_best_baseline"] <= level for level in (LEVEL, 0.01))
    return Cell(f"{row['gain_percent']:+.1f}", after=f"%{stars}")
