"""Testing a paper's claims against a table, so that no conclusion precedes its result."""

from collections.abc import Iterable

import pandas as pd

from recnb.report import published
from recnb.report.listing import Listing
from recnb.report.significance import verdict
from recnb.report.table import Table


def verdicts(
    table: Table,
    claims: Iterable[tuple[str, str]],
    metric: str = "HR@10",
    whose: str = "The paper's",
) -> Listing:
    """Whether each (better, worse) pair of methods holds, fails or is within noise, by data set."""
    rows = []
    for pair in claims:
        for dataset in filter(table.runs, table.datasets):
            measured = [m for m in pair if isinstance(table.results.get((dataset, m)), list)]
            sides = [table.values(dataset, method, metric).mean(axis=0) for method in measured]
            rows.append(
                {
                    "claim": " beats ".join(pair),
                    "dataset": published.name(dataset),
                    **verdict(sides),
                }
            )
    return Listing(f"{whose} claims about {metric}. {table.caption()}", pd.DataFrame(rows))


def against_the_best(table: Table, method: str, paper: str, margin: float = 0.0) -> Listing:
    """Whether `method` beats the best published scores by `margin`, each under its own rule."""
    rows, ours = [], table.frame.set_index(["dataset", "method", "metric", "seen"])
    same = [
        published.name(d)
        for d in table.datasets
        if any(published.is_papers(r.description) for r in table.runs(d))
    ]
    cells = published.read(paper)
    for best in cells[cells.dataset.isin(same)].itertuples():
        found = ours.loc[best.dataset, method, best.metric, best.seen]
        if pd.isna(found.value):
            rows.append({"dataset": best.dataset, "metric": best.metric, "verdict": "not measured"})
            continue
        gap = found.value - best.value * (1 + margin)
        noise = abs(gap) < 1.96 * found.standard_error
        rows.append(
            {
                "dataset": best.dataset,
                "metric": best.metric,
                "seen": best.seen,
                method: f"{found.value:.4f}",
                "best published": f"{best.value:.4f} ({best.method})",
                "gain": f"{found.value / best.value - 1:+.1%}",
                "verdict": "within noise" if noise else "holds" if gap > 0 else "fails",
            }
        )
    by = f" by {margin:.0%}" if margin else ""
    title = f"Does {method} beat the best published scores{by}? Test, with {table.setting()}."
    notes = ["Within noise: less than 1.96 standard errors over users from that mark."]
    none = [{"dataset": "none with a published score", "verdict": "not measured"}]
    return Listing(title, pd.DataFrame(rows or none), notes=notes * bool(rows))
