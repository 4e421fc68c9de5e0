"""The word graph and what pre-training does to words, drawn and tested."""

from collections import Counter
from itertools import batched

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from recnb.data.dataset import Data
from recnb.data.matrices import counts_of, unit_rows
from recnb.ragged import Array, Ragged
from recnb.report.plots import OURS, STYLE, THEIRS
from recnb.text.encoder import TextEncoder, tokenize
from recnb.text.texts import item_texts
from recnb.text.word_graph import GRAPH_PIECES, WordGraph


def is_content(word: str) -> bool:
    return word.isalpha() and len(word) > 2 and word not in ENGLISH_STOP_WORDS


def item_words(data: Data, encoder: str) -> Ragged:
    return tokenize(encoder, item_texts(data.catalogue), GRAPH_PIECES, framed=False).distinct()


def common_words(data: Data, graph: WordGraph, encoder: str, count: int) -> list[str]:
    """The content words that most items have."""
    numbers = [n for n, _ in Counter(item_words(data, encoder).values.tolist()).most_common()]
    linked = [number for number in numbers if graph.neighbours[number, 0] >= 0]
    words = graph.tokenizer.convert_ids_to_tokens(linked)
    return (list(filter(is_content, words)) or words)[:count]


def subgraph(graph: WordGraph, word: str, caption: str, size: int = 12) -> Figure:
    """`word`, its strongest neighbours, and the edges among their own `size` strongest."""
    weights = graph[word].head(size)
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(weights)) / len(weights)
    points = dict(
        zip(weights.index, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True)
    )
    with plt.rc_context(STYLE):
        figure, panel = plt.subplots(figsize=(7, 6.5))
        for name, point in points.items():
            for other in graph[name].head(size).index.intersection(weights.index):
                panel.plot(*np.transpose([point, points[other]]), color="0.85", linewidth=0.8)
            width = 0.5 + 5 * weights[name] / max(weights.max(), 1e-12)
            panel.plot([0, point[0]], [0, point[1]], color=OURS, linewidth=width, zorder=2.5)
        for name, (x, y) in (points | {word: np.zeros(2)}).items():
            box = {"boxstyle": "round", "fc": "white", "ec": THEIRS if name == word else OURS}
            panel.text(x, y, name, ha="center", va="center", bbox=box, zorder=3)
        panel.set(xlim=(-1.25, 1.25), ylim=(-1.15, 1.15), aspect="equal")
        panel.axis("off")
        figure.suptitle(f"The neighbours of {word!r}\n{caption}", fontsize="medium")
        figure.supxlabel(
            "Blue: tf-idf weight, falling clockwise. Grey: edges among the neighbours.",
            fontsize="medium",
        )
    return figure


def linked_shares(data: Data, graph: WordGraph, encoder: str) -> tuple[Array, Array]:
    """For each user, the share of the validation item's words that neighbour the last item's.

    The second array holds the same for another user's validation item. Words that the last item
    has itself do not count, so that only the graph's links do.
    """
    size = len(graph.neighbours)
    edges = counts_of(Ragged.from_lists([row[row >= 0] for row in graph.neighbours]), size)
    words, (histories, targets) = counts_of(item_words(data, encoder), size), data.held_out("valid")
    users = np.random.default_rng(0).permutation(len(targets))[:20_000]
    last = words[histories.last(1).values[users]]
    reached = (last @ edges).astype(bool).astype(float)

    def share(items: Array) -> Array:
        fresh = words[items] - words[items] * last
        return (fresh * reached).sum(axis=1) / np.maximum(fresh.sum(axis=1), 1)

    return share(targets[users]), share(np.roll(targets[users], 1))


class WordVectors:
    """An encoder's state at each word of a graph, read alone; centred and of unit length."""

    def __init__(self, encoder: str, graph: WordGraph) -> None:
        self.graph, self.words = graph, np.flatnonzero(graph.neighbours[:, 0] >= 0)
        network, (first, last) = TextEncoder(encoder).eval(), tokenize(encoder, [""], 3).values
        self.table = np.zeros((len(graph.neighbours), network.width), np.float32)
        for words in batched(self.words.tolist(), 512, strict=False):
            with torch.no_grad():
                states = network(Ragged.from_lists([[first, word, last] for word in words]))
            self.table[list(words)] = states[1::3].numpy()
        self.table = unit_rows(self.table - self.table[self.words].mean(0))

    def nearest(self, word: str, count: int = 6) -> str:
        number = self.graph.number(word)
        others = self.words[self.words != number]
        best = others[np.argsort(-self.table[others] @ self.table[number])[:count]]
        return ", ".join(self.graph.tokenizer.convert_ids_to_tokens(best.tolist()))

    def closeness(self) -> Array:
        """Each word's cosine with its strongest neighbour in the graph."""
        return (self.table[self.words] * self.table[self.graph.neighbours[self.words, 0]]).sum(1)


def before_and_after(words: list[str], before: WordVectors, after: WordVectors) -> pd.DataFrame:
    rows = [
        (word, ", ".join(before.graph[word].index[:6]), before.nearest(word), after.nearest(word))
        for word in words
    ]
    return pd.DataFrame(rows, columns=["word", "in the graph", "nearest before", "nearest after"])
