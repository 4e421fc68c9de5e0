"""One user's recommendation, chosen by a rule, with the graph's edges that could explain it."""

from collections.abc import Mapping
from textwrap import shorten

import numpy as np
import pandas as pd

from recnb.report.listing import Listing
from recnb.report.significance import verdict
from recnb.report.words import is_content, item_words
from recnb.runs.run import Run
from recnb.text.texts import item_texts
from recnb.text.word_graph import WordGraph

RECENT, TOP = 5, 10


class CaseStudy:
    """The first of `runs` is the method on show, and the others are its rivals."""

    def __init__(self, runs: Mapping[str, Run], graph: WordGraph, encoder: str) -> None:
        self.method, self.graph = next(iter(runs)), graph
        self.data = data = runs[self.method].data
        self.ranks = pd.DataFrame(
            {name: run.rank_arrays["test/keep"] for name, run in runs.items()}
        )
        histories, self.targets = data.held_out("test")
        self.recent, self.words = list(histories.last(RECENT)), list(item_words(data, encoder))
        self.own, self.rival = self.ranks[self.method], self.ranks.iloc[:, 1:].min(axis="columns")
        self.wins = (self.own <= TOP) & (self.rival > TOP)
        self.linked = np.array([bool(self.edges(user)) for user in range(len(self.targets))])
        merit = 2 * self.wins + self.linked
        lead = (self.rival - self.own)[merit == merit.max()]
        self.user = int(lead.sort_values(kind="stable").index[len(lead) // 2])

    def edges(self, user: int) -> list[tuple[str, str]]:
        """From content words of the recent items to those that only the target has."""
        read = np.unique(np.concatenate([self.words[item] for item in self.recent[user]]))
        new = np.setdiff1d(self.words[self.targets[user]], read)
        rows, places = np.nonzero(np.isin(self.graph.neighbours[read], new))
        name = self.graph.tokenizer.convert_ids_to_tokens
        ends = (read[rows].tolist(), self.graph.neighbours[read[rows], places].tolist())
        pairs = zip(*map(name, ends), strict=True)
        return [pair for pair in pairs if all(map(is_content, pair))]

    def listing(self, caption: str) -> Listing:
        texts, user = item_texts(self.data.catalogue), self.user
        rows = [("recent item", shorten(texts[item], 90)) for item in self.recent[user]]
        rows.append(("target", shorten(texts[self.targets[user]], 90)))
        rows.append(
            ("graph edges", ", ".join(f"{a} to {b}" for a, b in self.edges(user)) or "none")
        )
        rows += [(f"rank by {name}", f"{rank:.0f}") for name, rank in self.ranks.loc[user].items()]
        losses = ((self.own > TOP) & (self.rival <= TOP)).mean()
        notes = [
            f"The rule: of the users whose target only {self.method} has in its top {TOP}, and to "
            "which an edge leads, the one with the median lead over the best rival. A condition "
            "that would leave nobody is dropped.",
            f"The first condition holds for {self.wins.mean():.1%} of users, the second for "
            f"{self.linked.mean():.1%}, and both for {(self.wins & self.linked).mean():.1%}. For "
            f"{losses:.1%}, a rival has the target in its top {TOP} and {self.method} has not.",
        ]
        key = self.data.users[self.data.evaluated[user]]
        frame = pd.DataFrame(rows, columns=["what", "value"])
        return Listing(f"User {key} of {self.data.name}. {caption}", frame, notes=notes)

    def verdicts(self) -> Listing:
        """If the graph explains the case, the method leads where an edge points to the target."""
        hits, rows = (self.ranks[self.linked] <= TOP).astype(float), []
        for rival in self.ranks.columns[1:]:
            sides = [hits[name].to_numpy() for name in (self.method, rival) if len(hits)]
            claim = f"{self.method} beats {rival} where an edge leads to the target"
            rows.append({"claim": claim, "users": len(hits), **verdict(sides)})
        return Listing(f"HR@{TOP} on {self.data.name}, seen items kept.", pd.DataFrame(rows))
