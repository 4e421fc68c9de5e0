"""CID over a grid of N and k: Tables 6 and 7, and Figures 4 and 5."""

from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from recnb.errors import MissingInput
from recnb.metrics import per_user
from recnb.report import published
from recnb.report.formats import Cell
from recnb.report.listing import Listing
from recnb.report.plots import STYLE
from recnb.report.significance import verdict
from recnb.report.table import Table

ADVISED = (3, 4)
"""The mean ID lengths that the paper advises."""
IMPOSSIBLE_LENGTHS = {("Sports", 20, 500), ("Beauty", 20, 1000)}


class Sweep:
    """The CID rows of a table, arranged by their N and k."""

    def __init__(self, table: Table) -> None:
        self.table, rows = table, []
        for (dataset, method), runs in table.results.items():
            if isinstance(runs, list) and (first := runs[0].description).scheme == "cid":
                valid = [per_user(run.rank_arrays["valid/keep"], "HR@10").mean() for run in runs]
                rows.append(
                    {
                        "source": dataset,
                        "label": method,
                        "dataset": published.name(dataset),
                        "N": first.scheme_settings["n"],
                        "k": first.scheme_settings["k"],
                        "length": first.mean_id_length,
                        "validation": sum(valid) / len(valid),
                        "test": table.values(dataset, method, "HR@10", "keep").mean(),
                        "comparable": published.is_papers(first),
                        "key": " ".join(run.key for run in runs),
                    }
                )
        if not rows:
            raise MissingInput("no CID row has a result")
        self.frame = frame = pd.DataFrame(rows)
        frame["advised"] = frame.length.between(*ADVISED)
        frame["chosen"] = frame.index.isin(frame.groupby("dataset").validation.idxmax())

    def _listing(self, paper: str, column: str, metric: str, form: str, title: str) -> Listing:
        theirs = published.read(paper).set_index(["dataset", "N", "k"]).value
        tidy, shown = [], dict[str, dict[str, Any]]()
        for row in self.frame.to_dict("records"):
            place = (row["dataset"], row["N"], row["k"])
            value = theirs[place] if row["comparable"] and place in theirs.index.dropna() else None
            mark = "†" * (column == "length" and place in IMPOSSIBLE_LENGTHS)
            after = "" if value is None else f" ({value:{form}}{mark})"
            line = shown.setdefault(f"{row['dataset']}, N = {row['N']}", {})
            line[f"k = {row['k']}"] = Cell(f"{row[column]:{form}}", row["chosen"], after=after)
            tidy.append(
                {"dataset": row["dataset"], "method": "CID", "metric": metric, "value": row[column]}
                | {
                    "N": row["N"],
                    "k": row["k"],
                    "seen": "keep",
                    "published": value,
                    "key": row["key"],
                }
            )
        columns = [f"k = {k}" for k in sorted(self.frame.k.unique())]
        lines = [[name, *(line.get(k, "") for k in columns)] for name, line in shown.items()]
        frame, notes = pd.DataFrame(tidy), ["Bold: the best N and k on validation."]
        if frame.published.notna().any():
            notes.append("In brackets: the published value.")
            if column == "length":
                notes.append("†: cannot be right, as a larger k only prunes the tree.")
        return Listing(title, frame, pd.DataFrame(lines, columns=["Setting", *columns]), notes)

    def hit_rates(self) -> Listing:
        """Table 6. Its CSV also holds the table's baselines, under their own seen-item rule."""
        title = f"HR@10 of CID. {self.table.caption()}"
        listing = self._listing("indexing-table6", "test", "HR@10", ".4f", title)
        others = self.table.frame.query("baseline and metric == 'HR@10' and seen == 'hide'")
        listing.frame = pd.concat([others.reindex(columns=listing.frame.columns), listing.frame])
        for row in others.dropna(subset="value").itertuples():
            paper = "" if pd.isna(row.published) else f" ({row.published:.4f})"
            line = f"{row.method} on {row.dataset}, seen items hidden: {row.value:.4f}{paper}."
            listing.notes = [*listing.notes, line]
        return listing

    def lengths(self) -> Listing:
        title = f"Mean length of CID, leaf included, with params {self.table.params}."
        return self._listing("indexing-table7", "length", "avg_id_length", ".2f", title)

    def heatmaps(self, columns: dict[str, str], form: str) -> Figure:
        """A row of heatmaps for each data set; `columns` gives each one's title."""
        groups = list(self.frame.groupby("dataset", sort=False))
        with plt.rc_context(STYLE):
            size = (max(8, 5.2 * len(columns)), 0.9 + 2.5 * len(groups))
            figure, panels = plt.subplots(len(groups), len(columns), figsize=size, squeeze=False)
            for (dataset, rows), line in zip(groups, panels, strict=True):
                for (column, title), panel in zip(columns.items(), line, strict=True):
                    grid = rows.pivot(index="N", columns="k", values=column)
                    sns.heatmap(grid, ax=panel, annot=True, fmt=form, cmap="crest", cbar=False)
                    panel.set_title(f"{dataset}: {title}")
                    panel.tick_params(axis="y", rotation=0)
                    for row in rows.itertuples():
                        x, y = grid.columns.get_loc(row.k), grid.index.get_loc(row.N)
                        if row.advised:
                            box = Rectangle(
                                (x + 0.04, y + 0.06),
                                0.92,
                                0.88,
                                fill=False,
                                edgecolor="darkorange",
                                linewidth=2,
                            )
                            panel.add_patch(box)
                        if row.chosen:
                            panel.plot(
                                x + 0.5,
                                y + 0.22,
                                "*",
                                markersize=11,
                                color="white",
                                markeredgecolor="black",
                            )
            figure.suptitle(self._setting(), fontsize="medium")
            figure.supxlabel(
                "Boxed: a mean ID length of 3 to 4. Star: the best on validation.",
                fontsize="medium",
            )
        return figure

    def length_against_hit_rate(self) -> Figure:
        groups = list(self.frame.groupby("dataset", sort=False))
        with plt.rc_context(STYLE):
            size = (max(7, 4 * len(groups)), 3.8)
            figure, panels = plt.subplots(1, len(groups), figsize=size, squeeze=False)
            for (dataset, rows), panel in zip(groups, panels[0], strict=True):
                panel.axvspan(*ADVISED, color="0.92", label="advised")
                colours = sns.color_palette("colorblind")
                for (n, curve), colour, marker in zip(
                    rows.groupby("N"), cycle(colours), cycle("osD^v"), strict=False
                ):
                    panel.plot(
                        curve.length, curve.test, marker=marker, color=colour, label=f"N = {n}"
                    )
                panel.set(title=dataset, xlabel="mean ID length", ylabel="test HR@10")
                panel.legend()
            figure.suptitle(self._setting(), fontsize="medium")
        return figure

    def _setting(self) -> str:
        return f"CID with {self.table.setting()}, seen items kept"

    def verdicts(self) -> Listing:
        """The paper's two claims about N and k. Each side's setting is chosen on validation."""
        lines = []
        for dataset, rows in self.frame.groupby("dataset", sort=False):
            for claim, favoured in {
                "A mean length of 3 to 4 beats the others": rows.advised,
                "A larger k beats the smallest": rows.k > rows.k.min(),
            }.items():
                best = [
                    side.loc[side.validation.idxmax()]
                    for side in (rows[favoured], rows[~favoured])
                    if len(side)
                ]
                users = [
                    self.table.values(row.source, row.label, "HR@10").mean(axis=0) for row in best
                ]
                lines.append({"claim": claim, "dataset": dataset, **verdict(users)})
        return Listing(
            f"The paper's claims about HR@10. {self.table.caption()}", pd.DataFrame(lines)
        )
