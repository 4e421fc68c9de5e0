"""Turning training sequences into samples, batches and negatives."""

import numpy as np
import torch

from recnb.models.base import TrainSettings
from recnb.models.workload import count_epoch_steps
from recnb.ragged import Array, Ragged, offsets_of

VALIDATION_USERS = 50_000
"""Enough to measure a hit rate of 0.1 to within 0.0013."""


def windows(sequences: Ragged, max_length: int) -> tuple[Ragged, Array]:
    """Pieces of up to `max_length` + 1 items, and their users.

    Every item but a user's first is a target in exactly one piece.
    """
    counts = -(-(sequences.lengths - 1) // max_length)
    pieces = Ragged(np.zeros(counts.sum(), np.int64), offsets_of(counts))
    stops = sequences.offsets[1:][pieces.rows] - pieces.positions * max_length
    starts = np.maximum(stops - max_length - 1, sequences.starts[pieces.rows])
    return Ragged.cut(sequences.values, starts, stops - starts), pieces.rows


def inputs_and_targets(pieces: Ragged) -> tuple[Ragged, Ragged]:
    return pieces.first(pieces.lengths - 1), pieces.last(pieces.lengths - 1)


def preceding(sequences: Ragged, places: Array, count: int) -> Ragged:
    """Up to `count` items before each of `places` in `sequences.values`."""
    lengths = np.minimum(sequences.positions[places], count)
    return Ragged.cut(sequences.values, places - lengths, lengths)


def shuffled_batches(
    count: int, settings: TrainSettings, rng: np.random.Generator, most: int | None = None
) -> list[Array]:
    """The numbers below `count`, or the `most` that are drawn, in even batches."""
    drawn = rng.permutation(count)[:most]
    return np.array_split(drawn, count_epoch_steps(len(drawn), settings)) if count else []


def validation_sample(evaluated: int) -> Array:
    """The evaluated users that training consults, in a fixed random order."""
    return np.random.default_rng(0).permutation(evaluated)[:VALIDATION_USERS]


def step_rng() -> np.random.Generator:
    """A generator that follows torch's, whose state checkpoints hold."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


class Negatives:
    """Draws items uniformly from those outside a user's training sequence."""

    def __init__(self, sequences: Ragged, items: int) -> None:
        owned = sequences.distinct()
        self.items, self.starts, self.free = items, owned.starts, items - owned.lengths
        # For each owned item, how many free ones lie below it; users are kept apart by an offset.
        self.free_below = owned.rows * (items + 1) + owned.values - owned.positions

    def __call__(self, users: Array) -> Array:
        """One for each of `users`. A user who owns every item gets the last."""
        nth = step_rng().integers(np.maximum(self.free[users], 1))
        skipped = np.searchsorted(self.free_below, users * (self.items + 1) + nth, "right")
        return np.minimum(nth + skipped - self.starts[users], self.items - 1)
