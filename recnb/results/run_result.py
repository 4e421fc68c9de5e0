"""What tables and plots read from a run, whether it is in the cache or stored beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from recnb.data.dataset import SPLITS
from recnb.errors import MissingInput
from recnb.metrics import DEEP_METRICS, METRICS, SEEN, per_user
from recnb.ragged import Array


@dataclass(frozen=True)
class RunDescription:
    """A run's inputs, without any user key, item key or absolute path."""

    dataset: str
    data_digest: str
    counts: list[int]
    """Users, items and events."""
    is_leave_one_out: bool
    """Whether every user with three events is evaluated, with no time cut and no sampling."""
    model: str
    settings: dict[str, Any]
    seed: int
    scheme: str | None
    scheme_settings: dict[str, Any]
    mean_id_length: float | None
    max_rank: int | None
    """The largest rank that a beam search finds; None if the whole catalogue is ranked."""
    configuration: str
    """A digest of the data and the non-default settings, which is the same for every seed."""
    code_digest: str


class RunResult:
    record: dict[str, Any]
    """Key, commit, hardware, parameter count, seconds of training and ranking, and the epochs."""
    description: RunDescription
    rank_arrays: dict[str, Array]
    """The ranks of the evaluated users, under keys such as "test/keep"; none in a pre-training."""
    event_counts: dict[str, Array]
    """The training events of each evaluated "user", and of their test "item"."""
    is_outdated = False
    """Whether it stands in for a run whose code or inputs have changed since."""

    @property
    def key(self) -> str:
        return str(self.record["key"])

    @property
    def history(self) -> pd.DataFrame:
        """epoch, loss, and valid: the score that picks the epoch, where it was measured."""
        return pd.DataFrame(self.record["history"], columns=["epoch", "loss", "valid"])

    @property
    def metrics(self) -> pd.DataFrame:
        """split, seen (keep, hide), metric, value."""
        rows = [
            (split, seen, metric, per_user(self.rank_arrays[f"{split}/{seen}"], metric).mean())
            for split in SPLITS
            for seen in SEEN
            for metric in METRICS + DEEP_METRICS * (self.description.max_rank is None)
            if self.rank_arrays
        ]
        return pd.DataFrame(rows, columns=["split", "seen", "metric", "value"])

    def _format_heading(self) -> str:
        run = self.description
        scheme = f" with {run.scheme}" if run.scheme else ""
        return (
            f"{run.model}{scheme} on {run.dataset}, seed {run.seed}: "
            f"{self.record['parameters']:,} parameters, "
            f"trained in {self.record['train_seconds']:.0f} s"
        )

    def _pivot_metrics(self) -> pd.DataFrame:
        grid = self.metrics.pivot_table("value", ["split", "seen"], "metric", sort=False)
        return grid.rename_axis(columns=None).round(4)

    def __repr__(self) -> str:
        if not self.rank_arrays:
            return f"{self._format_heading()}; last loss {self.history.loss.iloc[-1]:.3f}"
        return f"{self._format_heading()}\n{self._pivot_metrics()}"

    def _repr_html_(self) -> str | None:
        if not self.rank_arrays:
            return None
        return f"<p>{escape(self._format_heading())}</p>{self._pivot_metrics().to_html()}"


class Gap(NamedTuple):
    reason: str


type ResultCells = Mapping[tuple[str, str], Sequence[RunResult] | Gap]
"""The runs, one for each seed, by data set and method."""


def select_first_runs[R: RunResult](
    cells: Mapping[tuple[str, str], Sequence[R] | Gap], methods: Sequence[str]
) -> list[dict[str, R]]:
    """For each data set on which all of `methods` have results: their first runs, by method."""
    by_dataset: dict[str, dict[str, R]] = {}
    for (dataset, method), cell in cells.items():
        if method in methods and not isinstance(cell, Gap):
            by_dataset.setdefault(dataset, {})[method] = cell[0]
    if not (complete := [runs for runs in by_dataset.values() if len(runs) == len(methods)]):
        raise MissingInput(f"no data set has results of {' and '.join(methods)}")
    return complete
