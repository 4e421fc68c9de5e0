"""Metrics from target ranks. It needs no torch, so stored results open without it."""

import re
from typing import Literal

import numpy as np

from recnb.errors import RecnbError
from recnb.ragged import Array

Seen = Literal["keep", "hide"]
SEEN: tuple[Seen, ...] = ("keep", "hide")
METRICS = ("HR@5", "NDCG@5", "HR@10", "NDCG@10")
DEEP_METRICS = ("HR@50", "NDCG@50")
"""Beyond a search's beam, so only for models that rank exactly."""


def parse_metric(metric: str) -> tuple[str, int]:
    """The kind and the cut-off of a metric such as "HR@10"."""
    if not (match := re.fullmatch(r"(HR|NDCG|MRR)@([1-9]\d*)", str(metric))):
        raise RecnbError(f"unknown metric {metric!r}; expected HR@k, NDCG@k or MRR@k with k ≥ 1")
    return match[1], int(match[2])


def per_user(ranks: Array, metric: str) -> Array:
    """Each user's value of `metric`."""
    kind, cutoff = parse_metric(metric)
    gain = 1.0 if kind == "HR" else 1 / (ranks if kind == "MRR" else np.log2(ranks + 1))
    return np.where(ranks <= cutoff, gain, 0.0)
