"""Figures, in one colour-blind-safe style."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recnb.errors import MissingInput
from recnb.files import atomically
from recnb.report import published
from recnb.report.table import Table
from recnb.results.run_result import RunResult

# Loading Jupyter's backend turns on the display of figures. If that happened within an
# `rc_context`, its end would turn the display off for good.
plt.draw_if_interactive()

OURS, THEIRS = sns.color_palette("colorblind", 2)
STYLE: Any = {
    **sns.axes_style("whitegrid"),
    "figure.constrained_layout.use": True,
    "text.parse_math": False,
}


def save(figure: Figure, stem: Path) -> None:
    with plt.rc_context({"pdf.fonttype": 42}):
        for kind, metadata in {"png": {}, "pdf": {"CreationDate": None}}.items():
            with atomically(Path(f"{stem}.{kind}")) as partial:
                figure.savefig(partial, dpi=150, metadata=metadata)


def scores(table: Table, metric: str = "HR@10") -> Figure:
    """Each method's score with its 95% interval over users, beside the published one."""
    shown = table.frame[(table.frame.seen == table.seen) & (table.frame.metric == metric)]
    datasets, methods = shown.dataset.unique(), list(shown.method.unique())
    with plt.rc_context(STYLE):
        size = (max(7, 1.5 + 3.5 * len(datasets)), 1.6 + 0.3 * len(methods))
        figure, panels = plt.subplots(1, len(datasets), figsize=size, sharey=True, squeeze=False)
        legend = {}
        for panel, dataset in zip(panels[0], datasets, strict=True):
            rows = shown[shown.dataset == dataset]
            heights = rows.method.map(methods.index)
            legend["ours, with 95% interval"] = panel.errorbar(
                rows.value, heights, xerr=1.96 * rows.standard_error, fmt="o", color=OURS
            )
            if rows.published.notna().any():
                legend["published"] = panel.scatter(
                    rows.published,
                    heights,
                    marker="D",
                    facecolor="none",
                    edgecolor=THEIRS,
                    zorder=3,
                )
            for height in heights[rows.value.isna()]:
                panel.text(0.5, height, "n/a", va="center", transform=panel.get_yaxis_transform())
            panel.set(title=dataset, xlabel=metric, xlim=(0, None))
        panels[0, 0].set_yticks(range(len(methods)), methods)
        panels[0, 0].set_ylim(len(methods) - 0.5, -0.5)
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=2, frameon=False)
        figure.suptitle(table.caption(), fontsize="medium")
    return figure


def curves(
    panels: Mapping[str, Mapping[str, RunResult]], column: str, label: str, title: str
) -> Figure:
    """A column of each run's history by epoch, with a panel for each group of runs."""
    names = list(dict.fromkeys(name for runs in panels.values() for name in runs))
    if not names:
        raise MissingInput("there is no run whose curve could be drawn")
    looks = zip(names, cycle(sns.color_palette("colorblind")), cycle("osD^vP*X"), strict=False)
    styles = {name: {"color": colour, "marker": marker} for name, colour, marker in looks}
    with plt.rc_context(STYLE):
        size, legend = (max(8, 3.2 * len(panels)), 4.2), {}
        figure, axes = plt.subplots(1, len(panels), figsize=size, squeeze=False)
        for panel, (heading, runs) in zip(axes[0], panels.items(), strict=True):
            for name, run in runs.items():
                points = run.history.dropna(subset=column)
                (legend[name],) = panel.plot(points.epoch, points[column], ms=4, **styles[name])
            panel.set(title=published.name(heading), xlabel="epoch", ylabel=label)
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if len(names) > 1:
            figure.legend(
                legend.values(), legend, loc="outside lower center", ncols=4, frameon=False
            )
        figure.suptitle(title, fontsize="medium", wrap=True)
    return figure
