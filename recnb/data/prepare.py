"""From a table of events to `Data`: check, filter, order and number."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from recnb.data.catalogue import fields_of, of_items
from recnb.data.cells import keys_of, times_of, without_empty_rows
from recnb.data.dataset import Data
from recnb.data.names import Columns
from recnb.errors import MissingInput, RecnbError
from recnb.ragged import Array, Ragged, offsets_of

MAX_EVENTS, MAX_ITEMS = 200_000_000, 5_000_000


class LoadSettings(Columns):
    date_format: str | None = None
    """As `strptime` takes it. Needed only where day and month could be either way round."""
    separator: str | None = Field(None, min_length=1)
    """Between the categories or tags within one cell."""
    min_events: int = Field(5, ge=1)
    """Users and items with fewer events are dropped, repeatedly, until none is left."""
    ties: Literal["file", "shuffle"] = "file"
    """The order of a user's events that share a time."""
    time_cut: float | None = Field(None, gt=0, lt=1)
    """Split all users at one moment, with this share of the events before it."""
    evaluated_users: int | None = Field(None, ge=1)
    """Hold out the items of only this many users, drawn at random."""
    seed: int = Field(0, ge=0)
    """Seeds the item numbers, the shuffle of ties and the draw of evaluated users."""


@dataclass
class Log:
    """Events and items as a reader hands them over."""

    name: str
    events: pd.DataFrame
    catalogue: pd.DataFrame | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    """Events lost so far, by reason."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The source's own defaults for `LoadSettings`."""

    def drop(self, rows: pd.Series, reason: str) -> None:
        self.events, self.dropped[reason] = self.events[~rows], int(rows.sum())


def k_core(users: Array, items: Array, k: int) -> Array:
    """The rows of the largest sub-log in which every user and item has `k` events."""
    rows = np.arange(len(users))
    while True:
        keep = (np.bincount(users)[users] >= k) & (np.bincount(items)[items] >= k)
        if keep.all():
            return rows
        rows, users, items = rows[keep], users[keep], items[keep]


def _within(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise RecnbError(f"the log has {count:,} {things}; the limit is {limit:,}")


def prepare(log: Log, settings: LoadSettings) -> Data:
    _within(len(log.events), MAX_EVENTS, "events")
    user, item = (settings.need(role, log.events.columns, "the log") for role in ("user", "item"))
    time = settings.find("time", log.events.columns, "the log")
    if not time and (settings.ties == "shuffle" or settings.time_cut):
        asked = "time_cut" if settings.time_cut else "ties='shuffle'"
        raise MissingInput(f"{asked} needs a timestamp column, and the log has none")
    events = without_empty_rows(log.events)
    if events.empty:
        raise RecnbError("the log is empty: it has no events")
    users, user_keys = pd.factorize(keys_of(events[user], "the log"))
    items, item_keys = pd.factorize(keys_of(events[item], "the log"), sort=True)
    times = times_of(events[time], settings.date_format) if time else None

    rows = k_core(users, items, settings.min_events)
    if not len(rows):
        raise RecnbError(
            f"nothing is left of {len(events):,} events after dropping users and items with "
            f"fewer than {settings.min_events}; lower min_events"
        )
    rng = np.random.default_rng(settings.seed)
    kept_items = rng.permutation(np.flatnonzero(np.bincount(items[rows])))
    _within(len(kept_items), MAX_ITEMS, "items")
    number = np.zeros(len(item_keys), np.int64)
    number[kept_items] = np.arange(len(kept_items))

    if settings.ties == "shuffle":
        rows = rng.permutation(rows)
    rows = rows[np.lexsort((users[rows],) if times is None else (times[rows], users[rows]))]
    counts = np.bincount(users[rows])
    if counts.max() < 3:
        raise RecnbError("no user has the 3 events needed for training, validation and test")

    catalogue = pd.DataFrame(index=item_keys[kept_items].rename("item"))
    if log.catalogue is not None:
        fields = fields_of(log.catalogue, settings, settings.separator)
        catalogue = of_items(fields, catalogue.index)
    dropped = log.dropped | {f"{settings.min_events}-core filter": len(events) - len(rows)}
    data = Data(
        name=log.name,
        users=user_keys[np.flatnonzero(counts)].rename("user"),
        catalogue=catalogue,
        sequences=Ragged(number[items[rows]], offsets_of(counts[counts > 0])),
        times=None if times is None else times[rows],
        dropped={reason: count for reason, count in dropped.items() if count},
    )

    def drawn(eligible: Array) -> Array:
        return np.sort(rng.permutation(eligible)[: settings.evaluated_users])

    if settings.time_cut:
        return _cut_in_time(data, settings.time_cut, drawn)
    tested = drawn(data.evaluated)
    return data if len(tested) == len(data.evaluated) else replace(data, tested=tested)


def _cut_in_time(data: Data, share: float, drawn: Callable[[Array], Array]) -> Data:
    """A user's first event after the cut is the test target; the last before it validates."""
    assert data.times is not None
    sequences, early = data.sequences, data.times < np.quantile(data.times, share)
    before = sequences.where(early).lengths
    tested = np.zeros(len(before), bool)
    tested[drawn(np.flatnonzero((before >= 2) & (before < sequences.lengths)))] = True
    if not tested.any():
        raise RecnbError(f"no user has two events before time_cut={share} and one after it")
    lengths, stays = before + tested, before > 0
    return replace(
        data,
        users=data.users[stays],
        sequences=sequences.first(lengths).take(stays),
        times=data.times[sequences.positions < lengths[sequences.rows]],
        tested=np.flatnonzero(tested[stays]),
        dropped=data.dropped | {"after the time cut": int((sequences.lengths - lengths).sum())},
    )
