"""Gains over SASRec for users and items with few training events."""

from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from recnb.errors import MissingInput
from recnb.report import published
from recnb.report.listing import Listing
from recnb.report.plots import STYLE
from recnb.report.significance import verdict
from recnb.report.table import Table

GROUPS = {
    "user": {0: "≤ 3", 4: "4", 5: "5", 6: "6 to 9", 10: "≥ 10"},
    "item": {0: "0 to 4", 5: "5 to 9", 10: "10 to 14", 15: "15 to 19", 20: "≥ 20"},
}
"""By the fewest training events of the user, or of their target item, that a group holds."""


class ColdStart:
    def __init__(self, table: Table, dataset: str, reference: str = "SASRec") -> None:
        self.table, self.name, self.reference = table, published.name(dataset), reference
        runs = {m: c for (d, m), c in table.results.items() if d == dataset and isinstance(c, list)}
        if reference not in runs or len(runs) < 2:
            raise MissingInput(
                f"the cold-start groups need results of {reference} and another method"
            )
        self.hits = pd.DataFrame({m: table.values(dataset, m, "HR@10").mean(axis=0) for m in runs})
        events = runs[reference][0].event_counts
        self.groups = {
            side: pd.cut(events[side], [*edges, np.inf], right=False, labels=list(edges.values()))
            for side, edges in GROUPS.items()
        }

    def _gains(self, side: str) -> pd.DataFrame:
        """Groups × methods, in percent; undefined where the reference has no hit."""
        means = self.hits.groupby(self.groups[side], observed=False).mean()
        base = means.pop(self.reference)
        return 100 * (means.div(base.where(base > 0), axis="index") - 1)

    def listing(self) -> Listing:
        parts = {
            side: self.hits.groupby(groups, observed=False).mean()
            for side, groups in self.groups.items()
        }
        for side, part in parts.items():
            part.insert(0, "users", self.groups[side].value_counts())
        frame = pd.concat(parts, names=["events of the", "training events"]).reset_index()
        return Listing(f"HR@10 on {self.name} by group. {self.table.caption()}", frame)

    def figure(self) -> Figure:
        with plt.rc_context(STYLE):
            figure, panels = plt.subplots(1, 2, figsize=(11, 4.8))
            for (side, groups), panel in zip(self.groups.items(), panels, strict=True):
                gains, sizes = self._gains(side), groups.value_counts()
                bars = panel.twinx()
                bars.bar(list(sizes.index), sizes, color="0.9")
                bars.set(ylabel="test users (bars)")
                bars.grid(False)
                styles = zip(gains, sns.color_palette("colorblind"), cycle("osD^vP*"), strict=False)
                for method, colour, marker in styles:
                    line = gains[method].to_numpy()
                    panel.plot(range(len(line)), line, color=colour, marker=marker, label=method)
                panel.axhline(0, color="0.3", linewidth=1)
                panel.set(zorder=1, facecolor="none")
                panel.set_xlabel(f"training events of the {'target ' * (side == 'item')}{side}")
                panel.set_ylabel(f"HR@10 gain over {self.reference}, %")
            entries = panels[0].get_legend_handles_labels()
            figure.legend(*entries, loc="outside lower center", ncols=7, frameon=False)
            figure.suptitle(
                f"{self.name}. {self.table.caption()}\n"
                f"A gain is undefined where {self.reference} has no hit.",
                fontsize="medium",
                wrap=True,
            )
        return figure

    def verdicts(self, method: str = "CoWPiRec") -> Listing:
        """In every user group it beats the best other; on rare items it beats the reference."""
        rows = []
        for side, labels in {"user": slice(None), "item": slice(2)}.items():
            for label in list(GROUPS[side].values())[labels]:
                hits = self.hits[self.groups[side] == label]
                others = hits.drop(columns=method, errors="ignore").sum()
                rival = others.idxmax() if side == "user" else self.reference
                sides = [hits[name].to_numpy() for name in (method, rival) if name in hits]
                claim = f"{method} beats {rival} for {side}s with {label} events"
                found = verdict(sides if len(hits) else [])
                rows.append({"claim": claim, "dataset": self.name, **found})
        title = f"The paper's claims about HR@10. {self.table.caption()}"
        return Listing(title, pd.DataFrame(rows))
