"""What can be said of a scheme before training, and where a trained model's accuracy lies."""

import numpy as np
import pandas as pd
from scipy import stats

from recnb.data.dataset import Data
from recnb.errors import MissingInput
from recnb.ids.base import Ids
from recnb.ids.trie import choices
from recnb.metrics import per_user
from recnb.recommending import top_items
from recnb.report import published
from recnb.report.listing import Listing
from recnb.report.table import Table
from recnb.runs.run import Run

HEAD_SHARE, COVERAGE_USERS = 0.2, 5000


def describe(data: Data, ids: Ids) -> dict[str, float]:
    """Four figures that need no model. Only training events count.

    `balance` is the entropy of the first choice over its greatest possible value. `shared prefix`
    is the part of an item's bits that it shares with the item before, less the part by chance.
    """
    trie = choices(ids.tokens, end_mark=len(ids.vocabulary))[0]
    firsts = trie.sizes[1 : 1 + trie.children.lengths[0]]
    later = np.random.default_rng(0).permutation(np.flatnonzero(data.train.positions > 0))[:100_000]
    before, after = data.train.values[later - 1], trie.paths.take(data.train.values[later])

    def shared(items: np.ndarray) -> float:
        paths = trie.paths.take(items)
        place = paths.starts[after.rows] + np.minimum(
            after.positions, paths.lengths[after.rows] - 1
        )
        sizes = np.where(
            paths.values[place] == after.values, trie.sizes[after.values], len(ids.items)
        )
        smallest = np.minimum.reduceat(sizes, after.starts)
        return float(1 - np.log(smallest).mean() / np.log(max(2, len(ids.items))))

    return {
        "length": ids.mean_length,
        "vocabulary": len(ids.vocabulary),
        "balance": float(stats.entropy(firsts) / np.log(max(2, len(firsts)))),
        "shared prefix": shared(before) - shared(np.roll(before, 1)),
    }


def _first_runs(table: Table) -> dict[tuple[str, str], Run]:
    """One for each distinct run."""
    cells = {c[0].key: (place, c[0]) for place, c in table.results.items() if isinstance(c[0], Run)}
    if not any(run.ids for _, run in cells.values()):
        raise MissingInput("no scheme has a result")
    return {(published.name(data), method): run for (data, method), run in cells.values()}


def of_schemes(table: Table) -> Listing:
    rows = [
        {"dataset": dataset, "method": method, **describe(run.data, run.ids)}
        | {"validation HR@10": per_user(run.rank_arrays["valid/keep"], "HR@10").mean()}
        for (dataset, method), run in _first_runs(table).items()
        if run.ids
    ]
    notes = [
        "Balance: the entropy of the first choice, over its greatest possible value.",
        "Shared prefix: the part of an item's bits that it shares with the user's item before it, "
        "less the part that it shares with a random one.",
    ]
    frame = pd.DataFrame(rows)
    return Listing(f"The schemes, with {table.setting()}, seen items kept.", frame, notes=notes)


def correlations(schemes: Listing) -> Listing:
    """Spearman's rank correlation of each diagnostic with validation HR@10."""
    rows = []
    for dataset, runs in schemes.frame.groupby("dataset", sort=False):
        for name in runs.columns[2:-1]:
            rho, p = stats.spearmanr(runs[name], runs["validation HR@10"])
            rows.append((dataset, name, len(runs), f"{rho:+.2f}", f"{p:.2g}"))
    frame = pd.DataFrame(rows, columns=["dataset", "diagnostic", "runs", "rank correlation", "p"])
    return Listing(f"Rank correlation with validation HR@10. {schemes.title}", frame)


def trade_offs(table: Table) -> Listing:
    rows = []
    for (dataset, method), run in _first_runs(table).items():
        data, hits = run.data, per_user(run.rank_arrays[f"test/{table.seen}"], "HR@10")
        histories, targets = data.held_out("test")
        counts = np.bincount(data.train.values, minlength=len(data.items))
        head = pd.Series(counts).rank(method="first", pct=True).to_numpy()[targets] > 1 - HEAD_SHARE
        users = np.random.default_rng(0).permutation(len(targets))[:COVERAGE_USERS]
        asked = (histories.take(users), data.evaluated[users], min(10, len(data.items)), table.seen)
        by_side = pd.Series(hits).groupby(head).mean()
        rows.append(
            {
                "dataset": dataset,
                "method": method,
                "HR@10": hits.mean(),
                "head": by_side.get(True),
                "tail": by_side.get(False),
                "coverage": len(np.unique(top_items(run.model, *asked)[0])) / len(data.items),
                "parameters": run.record["parameters"],
                "training, s": round(run.record["train_seconds"]),
            }
        )
    notes = [
        f"Head: targets among the {HEAD_SHARE:.0%} of items with the most training events.",
        f"Coverage: the share of items in the top 10 of any of up to {COVERAGE_USERS:,} users.",
    ]
    frame = pd.DataFrame(rows)
    return Listing(f"Accuracy against cost. {table.caption()}", frame, notes=notes)
