"""Giving item vectors equal variance along their main axes."""

from typing import NamedTuple, Self

import numpy as np

from recnb.data.matrices import unit_rows
from recnb.ragged import Array


class Whitening(NamedTuple):
    mean: Array
    axes: Array
    """A column for each, the widest first."""
    scales: Array

    @classmethod
    def of(cls, vectors: Array, width: int | None = None) -> Self:
        mean = vectors.mean(0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((vectors - mean).T, bias=True)))
        variances, axes = variances[::-1][:width], axes[:, ::-1][:, :width]
        return cls(mean, axes, (variances.clip(0) + 1e-3 * variances[0] + 1e-12) ** -0.5)

    def directions(self, vectors: Array) -> Array:
        """On the main axes, at unit length."""
        return unit_rows((vectors - self.mean) @ (self.axes * self.scales).astype(np.float32))

    def on_own_axes(self, vectors: Array) -> Array:
        """Turned back to the vectors' axes, so that the signs that `eigh` picks do not matter."""
        return (vectors - self.mean) @ (self.axes * self.scales @ self.axes.T)
