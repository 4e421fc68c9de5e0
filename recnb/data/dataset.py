"""A prepared data set: each user's items in order, split by leaving the last two out."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from recnb.digest import digest
from recnb.errors import MissingInput
from recnb.ragged import Array, Ragged, sorted_distinct

Split = Literal["valid", "test"]
SPLITS: tuple[Split, ...] = ("valid", "test")


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """What `recnb.load` returns. Inside, users and items are numbers; outside, their keys."""

    name: str
    users: pd.Index
    """User keys, in order of first appearance in the source."""
    catalogue: pd.DataFrame
    """Item fields by key, in a seeded order: an item's number says nothing about the source."""
    sequences: Ragged
    """Each user's item numbers, oldest first."""
    times: Array | None = None
    """Each event's time, aligned with `sequences.values`."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Events lost in preparation, by reason."""
    tested: Array | None = None
    """The users whose last two items are held out, where that is not everyone."""

    @property
    def items(self) -> pd.Index:
        return self.catalogue.index

    @property
    def counts(self) -> tuple[int, int, int]:
        """Users, items and events."""
        return len(self.users), len(self.items), len(self.sequences.values)

    @cached_property
    def evaluated(self) -> Array:
        """The users with the three events that a history and two targets need."""
        return np.flatnonzero(self.sequences.lengths >= 3) if self.tested is None else self.tested

    @cached_property
    def train(self) -> Ragged:
        """Each user's training items: all that IDs, graphs and models may learn from."""
        lengths = self.sequences.lengths.copy()
        lengths[self.evaluated] -= 2
        return self.sequences.first(lengths)

    @cached_property
    def train_digest(self) -> str:
        return digest(self.items.tolist(), self.train.values, self.train.offsets)

    @cached_property
    def digest(self) -> str:
        """Covers everything that a saved run computes from or shows."""
        events = (self.sequences.values, self.sequences.offsets, self.times)
        return digest(
            self.name, self.users.tolist(), self.catalogue.to_json(), self.train_digest, *events
        )

    def held_out(self, split: Split) -> tuple[Ragged, Array]:
        """The histories and targets of the evaluated users."""
        starts = self.sequences.starts[self.evaluated]
        lengths = self.train.lengths[self.evaluated] + SPLITS.index(split)
        values = self.sequences.values
        return Ragged.cut(values, starts, lengths), values[starts + lengths]

    def require(self, column: str, purpose: str) -> pd.Series:
        """A catalogue column that `purpose` cannot do without."""
        if column not in self.catalogue:
            raise MissingInput(
                f"{purpose} needs the item field {column!r}, which {self.name} lacks"
            )
        return self.catalogue[column]

    def to_frame(self) -> pd.DataFrame:
        """One row per event: user, item and split (train, valid, test), in sequence order."""
        rows = self.sequences.rows
        stage = np.maximum(self.sequences.positions - self.train.lengths[rows] + 1, 0)
        return pd.DataFrame(
            {
                "user": self.users[rows],
                "item": self.items[self.sequences.values],
                "split": pd.Index(["train", *SPLITS])[stage],
            }
        )

    def summary(self) -> pd.Series:
        """Counts, and the shares of events that tie in time or repeat an earlier item."""
        users, items, events = self.counts
        ties = "no times"
        if self.times is not None:
            follows = self.sequences.positions[1:] > 0
            ties = f"{np.mean(np.diff(self.times)[follows] == 0):.1%}"
        facts = {
            "users": f"{users:,}",
            "items": f"{items:,}",
            "events": f"{events:,}",
            "density": f"{events / users / items:.4%}",
            "evaluated users": f"{len(self.evaluated):,}",
            "items absent from training": f"{items - len(sorted_distinct(self.train.values)):,}",
            "ties in time": ties,
            "repeats": f"{1 - len(self.sequences.distinct().values) / events:.1%}",
            "item fields": ", ".join(self.catalogue.columns) or "none",
            **{f"events dropped: {why}": f"{count:,}" for why, count in self.dropped.items()},
        }
        return pd.Series(facts, name=self.name)

    def __repr__(self) -> str:
        return f"Data({self.name}: {'; '.join(f'{k} {v}' for k, v in self.summary().items())})"

    def _repr_html_(self) -> str:
        return self.summary().to_frame().to_html()
