"""What a change of protocol does to a score."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from scipy import stats

from recnb.metrics import per_user
from recnb.ragged import Array
from recnb.report import published
from recnb.report.listing import Listing
from recnb.report.plots import STYLE
from recnb.report.significance import LEVEL, paired_p
from recnb.results.run_result import Gap, ResultCells


class Effects:
    """Rows that each set a variant against the default, on test and with the first seed."""

    def __init__(self, results: ResultCells, params: str) -> None:
        self.results, self.gaps = results, dict[str, None]()
        self.rows: list[dict[str, Any]] = []
        self.caption = (
            f"Test HR@10 with params {params}, compact backbone; seen items kept unless said."
        )

    def add(self, change: str, dataset: str, default: Array, variant: Array) -> None:
        """The ranks are paired if they are of the same users."""
        before, after = (per_user(ranks, "HR@10") for ranks in (default, variant))
        same = len(before) == len(after)
        p = (
            paired_p(after, before)
            if same
            else stats.ttest_ind(after, before, equal_var=False).pvalue
        )
        way = "raises the score" if after.mean() > before.mean() else "lowers the score"
        self.rows.append(
            {
                "change": change,
                "dataset": published.name(dataset),
                "default": before.mean(),
                "variant": after.mean(),
                "NDCG@10 default": per_user(default, "NDCG@10").mean(),
                "NDCG@10 variant": per_user(variant, "NDCG@10").mean(),
                "p": f"{p:.2g}",
                "verdict": way if p <= LEVEL else "within noise",
            }
        )

    def between(self, change: str, default: str, variant: str, seen: str = "keep") -> None:
        """Two methods of the results, the second under the rule `seen`."""
        for dataset in dict.fromkeys(dataset for dataset, _ in self.results):
            first, second = (self.results[dataset, method] for method in (default, variant))
            if isinstance(first, list) and isinstance(second, list):
                ranks = (first[0].rank_arrays["test/keep"], second[0].rank_arrays[f"test/{seen}"])
                self.add(change, dataset, *ranks)
            self.gaps |= {f"n/a: {c.reason}.": None for c in (first, second) if isinstance(c, Gap)}

    def of_hiding(self, change: str, method: str) -> None:
        self.between(change, method, method, "hide")

    def listing(self) -> Listing:
        frame = pd.DataFrame(self.rows)
        frame = frame.sort_values("change", key=lambda c: pd.factorize(c)[0], kind="stable")
        notes = ["p: a t-test over users, paired unless the variant tests other users.", *self.gaps]
        return Listing(self.caption, frame, notes=notes)

    def figure(self) -> Figure:
        frame = self.listing().frame
        with plt.rc_context(STYLE):
            figure, panel = plt.subplots(figsize=(10, 1.4 + 0.45 * frame.change.nunique()))
            gains = frame.assign(gain=frame.variant - frame.default)
            sns.barplot(gains, x="gain", y="change", hue="dataset", palette="colorblind", ax=panel)
            panel.axvline(0, color="0.3", linewidth=1)
            panel.set(xlabel="change in HR@10", ylabel="")
            panel.legend(title=None)
            figure.suptitle(self.caption, fontsize="medium")
        return figure
