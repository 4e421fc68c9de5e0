"""Paired tests over users."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from recnb.ragged import Array

LEVEL = 0.05


def paired_p(first: Array, second: Array) -> float:
    """The two-sided p-value of a paired t-test."""
    differences = first - second
    if np.ptp(differences) == 0:
        return float(differences[0] == 0 or len(differences) == 1)
    return float(stats.ttest_1samp(differences, 0).pvalue)


def verdict(sides: Sequence[Array]) -> dict[str, str]:
    """Whether the first side's users score above the second's. With a side missing, no verdict."""
    if len(sides) < 2:
        return {"verdict": "not measured"}
    gain, p = sides[0].mean() - sides[1].mean(), paired_p(*sides)
    found = "within noise" if p > LEVEL else "holds" if gain > 0 else "fails"
    return {"verdict": found, "difference": f"{gain:+.4f}", "p": f"{p:.2g}"}
