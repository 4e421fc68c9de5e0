"""Several data sets as one, to pre-train on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recnb.data.dataset import Data
from recnb.ragged import Ragged, offsets_of


def pooled(domains: Sequence[Data]) -> Data:
    """Users and items stay distinct: each key starts with the number of its domain."""
    if len(domains) == 1:
        return domains[0]
    items, users = (
        offsets_of(np.array([len(getattr(data, part)) for data in domains]))
        for part in ("items", "users")
    )
    parts = list(enumerate(domains))
    return Data(
        name="+".join(data.name for data in domains),
        users=pd.Index(np.concatenate([f"{n}/" + data.users for n, data in parts]), name="user"),
        catalogue=pd.concat(d.catalogue.set_axis(f"{n}/" + d.items) for n, d in parts),
        sequences=Ragged(
            np.concatenate([data.sequences.values + items[n] for n, data in parts]),
            offsets_of(np.concatenate([data.sequences.lengths for data in domains])),
        ),
        tested=np.concatenate([data.evaluated + users[n] for n, data in parts]),
    )
