"""Sequential indexing: items are numbered as they are met in the users' training sequences."""

from typing import Literal

import numpy as np
import pandas as pd

from recnb.data.dataset import Data
from recnb.ids.base import Tokens
from recnb.ids.pieces import PieceSettings, split_numbers
from recnb.ragged import Array

FIRST_NUMBER = 1001


class SidSettings(PieceSettings):
    order: Literal["time", "random", "short-to-long", "long-to-short", "file"] = "time"
    """The order of users. `file` is the authors', which held-out items can influence."""
    ties: Literal["time", "file"] = "time"
    """The order of users of equal length, in the two length orders."""


def user_order(data: Data, settings: SidSettings) -> Array:
    """Without times, row order is the only record of time, so `time` is `file`."""
    if settings.order == "random":
        return np.random.default_rng([settings.seed, 2]).permutation(len(data.users))
    base = settings.order if settings.order in ("time", "file") else settings.ties
    users = np.arange(len(data.users))
    if base == "time" and data.times is not None:
        users = np.argsort(data.times[data.sequences.starts], kind="stable")
    if sign := {"short-to-long": 1, "long-to-short": -1}.get(settings.order):
        users = users[np.argsort(sign * data.train.lengths[users], kind="stable")]
    return users


def number_items(data: Data, users: Array, settings: SidSettings) -> Array:
    """Each item's number; those absent from training come last, in a seeded order."""
    walk = np.concatenate([data.train.take(users).values, settings.shuffled(len(data.items))])
    return FIRST_NUMBER + np.argsort(pd.unique(walk))


def sid(data: Data, settings: SidSettings) -> Tokens:
    numbers = number_items(data, user_order(data, settings), settings)
    return split_numbers(numbers, settings.tokenizer)
