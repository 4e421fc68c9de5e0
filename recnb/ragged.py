"""Rows of integers of differing lengths, held in two flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def offsets_of(lengths: Array) -> Array:
    """Where each row starts, followed by the total length."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: Array, lengths: Array) -> Array:
    """The concatenation of `arange(start, start + length)` for every pair."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def sorted_distinct(values: Array) -> Array:
    """As `np.unique`, whose hash table is many times slower than a sort on many integers."""
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) != 0]


@dataclass(frozen=True, eq=False)
class Ragged:
    """Histories, item IDs, trie paths and prompts all take this form, so none is padded."""

    values: Array
    offsets: Array

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Ragged:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(np.fromiter(chain.from_iterable(rows), np.int64), offsets_of(lengths))

    @classmethod
    def cut(cls, values: Array, starts: Array, lengths: Array) -> Ragged:
        """The rows `values[start : start + length]`."""
        return cls(values[ranges(starts, lengths)], offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Array]:
        return (self.values[start:stop] for start, stop in pairwise(self.offsets))

    @property
    def starts(self) -> Array:
        return self.offsets[:-1]

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> Array:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def positions(self) -> Array:
        """The place of each value within its row."""
        return np.arange(len(self.values)) - self.starts[self.rows]

    def take(self, rows: Array | slice) -> Ragged:
        return Ragged.cut(self.values, self.starts[rows], self.lengths[rows])

    def first(self, count: Array | int) -> Ragged:
        """At most the first `count` values of each row."""
        return Ragged.cut(self.values, self.starts, np.minimum(self.lengths, count))

    def last(self, count: Array | int) -> Ragged:
        """At most the last `count` values of each row."""
        lengths = np.minimum(self.lengths, count)
        return Ragged.cut(self.values, self.offsets[1:] - lengths, lengths)

    def where(self, keep: Array) -> Ragged:
        """The same rows with only the values marked in `keep`."""
        return Ragged(self.values[keep], offsets_of(keep)[self.offsets])

    def append(self, value: int) -> Ragged:
        """Each row with `value` at its end."""
        return Ragged(np.insert(self.values, self.offsets[1:], value), offsets_of(self.lengths + 1))

    def distinct(self) -> Ragged:
        """Each row's values once, in ascending order."""
        span = self.values.max(initial=0) + 1
        rows, values = np.divmod(sorted_distinct(self.rows * span + self.values), span)
        return Ragged(values, offsets_of(np.bincount(rows, minlength=len(self))))
