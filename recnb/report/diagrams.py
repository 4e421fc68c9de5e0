"""Figures 1 to 3: the co-occurrence graph and the trees of IDs, drawn from the data."""

from collections import Counter
from itertools import combinations
from textwrap import fill, shorten

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

from recnb.data.dataset import Data
from recnb.ids.base import Ids
from recnb.ids.spectral import incidence
from recnb.report import published
from recnb.report.plots import OURS, STYLE

SIBLINGS_SHOWN = 7


def popular_item(data: Data) -> str:
    """The item with the most training events."""
    return str(data.items[np.bincount(data.train.values).argmax()])


def _describe(data: Data, item: str) -> str:
    title = data.catalogue.get("title", {}).get(item)
    return shorten(title, 60, placeholder="…") if isinstance(title, str) else item


def co_occurrence(data: Data, item: str, size: int = 6) -> Figure:
    """`item` and those most often bought with it: their graph, its adjacency and its Laplacian."""
    links = incidence(data)
    shared = (links @ links[[data.items.get_loc(item)]].T).toarray()[:, 0]
    members = np.argsort(-shared, kind="stable")[:size]
    adjacency = (links[members] @ links[members].T).toarray().astype(int)
    np.fill_diagonal(adjacency, 0)
    letters = [chr(ord("A") + place) for place in range(len(members))]
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(members)) / len(members)
    points = np.column_stack([np.cos(angles), np.sin(angles)])

    with plt.rc_context(STYLE):
        figure, (graph, *panels) = plt.subplots(1, 3, figsize=(11, 5.4))
        for i, j in combinations(range(len(members)), 2):
            if adjacency[i, j]:
                graph.plot(
                    *points[[i, j]].T,
                    color="0.6",
                    linewidth=0.3 + 4 * adjacency[i, j] / adjacency.max(),
                )
        graph.scatter(*points.T, s=650, color=OURS, zorder=3)
        for letter, point in zip(letters, points, strict=True):
            graph.annotate(letter, point, color="white", weight="bold", ha="center", va="center")
        graph.set(title="Users in common", xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
        graph.axis("off")
        matrices = {"Adjacency": adjacency, "Laplacian": np.diag(adjacency.sum(1)) - adjacency}
        for (title, matrix), panel in zip(matrices.items(), panels, strict=True):
            sns.heatmap(
                matrix,
                ax=panel,
                annot=True,
                fmt="d",
                cmap="vlag_r",
                center=0,
                cbar=False,
                square=True,
                xticklabels=letters,
                yticklabels=letters,
            )
            panel.set_title(title)
            panel.tick_params(axis="y", rotation=0)
        key = [
            f"{letter}: {_describe(data, other)}"
            for letter, other in zip(letters, data.items[members], strict=True)
        ]
        figure.supxlabel("\n".join(key), x=0.03, ha="left", fontsize="small")
        figure.suptitle(
            f"{published.name(data.name)}: items that share training users", fontsize="medium"
        )
    return figure


def tree(data: Data, ids: Ids, item: str) -> Figure:
    """The path of `item` through the tree of IDs, with the largest siblings at each step."""
    rows = [tuple(row) for row in ids.tokens]
    path = rows[data.items.get_loc(item)]
    with plt.rc_context(STYLE):
        figure, panel = plt.subplots(figsize=(11, 1.8 + 0.95 * len(path)))

        def box(text: str, x: float, y: float, chosen: bool) -> None:
            style = {
                "boxstyle": "round,pad=0.35",
                "facecolor": OURS if chosen else "white",
                "edgecolor": "0.6",
            }
            panel.text(
                x,
                y,
                text,
                ha="center",
                va="center",
                fontsize="small",
                color="white" if chosen else "black",
                bbox=style,
            )

        box(f"{len(rows):,} items", above := 0.0, 0, chosen=True)
        for depth, token in enumerate(path):
            counts = Counter(
                row[depth] for row in rows if row[:depth] == path[:depth] and row[depth:]
            )
            others = [other for other, _ in counts.most_common() if other != token]
            shown = [token, *others[: SIBLINGS_SHOWN - 1]]
            shown.insert(len(shown) // 2, shown.pop(0))
            labels = [
                fill(ids.vocabulary[other].text, 16)
                + (f"\n{counts[other]:,} items" if counts[other] > 1 else "")
                for other in shown
            ]
            labels += [f"{len(counts) - len(shown)} more"] * (len(counts) > len(shown))
            places = np.arange(len(labels)) - (len(labels) - 1) / 2
            for place, (label, x) in enumerate(zip(labels, places, strict=True)):
                chosen = place == shown.index(token)
                panel.plot(
                    [above, x],
                    [-depth, -depth - 1],
                    color=OURS if chosen else "0.8",
                    linewidth=1 + chosen,
                )
                box(label, x, -depth - 1, chosen)
            above = places[shown.index(token)]
        panel.set(xlim=(-(half := SIBLINGS_SHOWN / 2 + 0.5), half), ylim=(-len(path) - 0.4, 0.3))
        panel.axis("off")
        figure.suptitle(
            f"{published.name(data.name)}: {_describe(data, item)}\n{ids[item]}", fontsize="medium"
        )
    return figure
