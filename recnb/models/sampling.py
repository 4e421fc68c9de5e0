"""Standing in for a softmax that is too wide, with a sample of its columns."""

import numpy as np
from pydantic import Field

from recnb.models.base import TrainSettings
from recnb.models.samples import step_rng
from recnb.ragged import Array, sorted_distinct


class SoftmaxSettings(TrainSettings):
    full_softmax_up_to: int = Field(25_000, ge=0)
    """A softmax over more items than this is sampled."""
    negatives: int = Field(2048, ge=1)
    """The items that a sampled softmax draws for each few hundred targets."""


class Sampler:
    """Draws columns, the often chosen ones more often, with known chances."""

    def __init__(self, counts: Array, draws: int) -> None:
        weights = np.sqrt(counts + 1.0)
        expected = weights * (draws / weights.sum())
        self.edges, self.draws = np.cumsum(expected)[:-1], draws
        self.undrawn = 1 - np.minimum(expected, 1)
        self.popularity = counts / max(counts.sum(), 1)

    def __call__(self, targets: Array) -> tuple[Array, Array]:
        """The drawn columns and the targets, in order, and -log of each one's chance of that.

        Added to its logit, this makes a column stand for those that were left out, so that the
        sum of the exponentials estimates the softmax's denominator.
        """
        # Systematic sampling: evenly spaced points, from a random start, along the weights.
        drawn = np.searchsorted(self.edges, step_rng().random() + np.arange(self.draws))
        columns = sorted_distinct(np.concatenate([drawn, targets]))
        absent = self.undrawn[columns] * (1 - self.popularity[columns]) ** (len(targets) - 1)
        return columns, -np.log1p(-absent).astype(np.float32)
