"""Top-k lists under the users' and items' own keys."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_list_like

from recnb.data.dataset import Data
from recnb.errors import RecnbError, unknown
from recnb.metrics import SEEN, Seen
from recnb.models.base import Model
from recnb.models.best import best_columns
from recnb.models.spreading import spread
from recnb.models.tensors import BLOCK_ROWS
from recnb.ragged import Array, Ragged, offsets_of


def _number_histories(data: Data, histories: Mapping[Any, Sequence[Any]]) -> Ragged:
    for user, history in histories.items():
        if not is_list_like(history, allow_sets=False) or not len(history):
            raise RecnbError(f"the history of {user!r} must be a list of items, not {history!r}")
    keys = [str(item) for history in histories.values() for item in history]
    lengths = np.array([len(history) for history in histories.values()], np.int64)
    numbered = Ragged(data.items.get_indexer(keys), offsets_of(lengths))
    if len(strange := np.flatnonzero(numbered.values < 0)):
        user = list(histories)[numbered.rows[strange[0]]]
        raise RecnbError(
            f"unknown item {keys[strange[0]]!r} in the history of {user!r}: it is not among the "
            f"{len(data.items):,} items that {data.name} kept"
        )
    return numbered


def top_items(
    model: Model, histories: Ragged, users: Array, k: int, seen: Seen
) -> tuple[Array, Array]:
    """Each history's `k` best item numbers and their scores, which are -inf once items run out."""
    items, values = np.zeros((len(users), k), np.int64), np.zeros((len(users), k))

    @torch.no_grad()
    def fill(part: Array) -> None:
        for places, scores in model.scores(histories.take(part), users[part], k, seen):
            rows = part[places]
            if seen == "hide":
                hidden = histories.take(rows)
                scores[hidden.rows, hidden.values] = -torch.inf
            best = best_columns(scores, k)
            items[rows], values[rows] = best.cpu().numpy(), scores.gather(1, best).cpu().numpy()

    if len(users) < torch.get_num_threads() * BLOCK_ROWS:
        fill(np.arange(len(users)))
    else:
        spread(model, len(users), fill)
    return items, values


def recommend(
    model: Model,
    data: Data,
    histories: Mapping[Any, Sequence[Any]] | Sequence[Any],
    k: int,
    seen: Seen,
) -> pd.DataFrame:
    if seen not in SEEN:
        raise unknown("seen-item rule", seen, SEEN)
    if not isinstance(k, Integral) or k < 1:
        raise RecnbError(f"k must be a whole number from 1 up, not {k!r}")
    if not is_list_like(histories):
        raise RecnbError(
            f"recommend takes a dict of histories or a list of users, not {histories!r}"
        )
    keys = list(histories)
    users = data.users.get_indexer([str(key) for key in keys])
    if isinstance(histories, Mapping):
        numbered = _number_histories(data, histories)
    elif (users < 0).any():
        raise RecnbError(f"{data.name} has no user {keys[users.argmin()]!r}; give their history")
    else:
        numbered = data.sequences.take(users)

    items, scores = top_items(model, numbered, users, min(k, len(data.items)), seen)
    rows, places = np.nonzero(np.isfinite(scores))
    chosen = items[rows, places]
    titles = data.catalogue.get("title")
    return pd.DataFrame(
        {
            "user": pd.Index(keys, tupleize_cols=False)[rows],
            "rank": places + 1,
            "item": data.items[chosen],
            "score": scores[rows, places],
            "title": None if titles is None else titles.array[chosen],
        }
    )
