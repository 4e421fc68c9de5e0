"""Logs of any size, with a fortieth as many items as events.

python benchmarks/generated.py EVENTS FOLDER

A few items are very popular, and a few users have thousands of events.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from recnb.text.encoder import tokenizer_of

AISLE = 100


def write_log(count, folder):
    """As a prepared folder, which `recnb.load` takes."""
    folder.mkdir()
    rng, items = np.random.default_rng(0), count // 40
    lengths = np.minimum(4 + (6 * rng.pareto(1.8, count // 11)).astype(int), 5000)
    users = np.repeat(np.arange(len(lengths)), lengths)[:count]
    nearby = rng.integers(items, size=len(lengths))[users] + AISLE * rng.standard_cauchy(len(users))
    popular = rng.zipf(1.3, len(users)) * 7919
    chosen = np.where(rng.random(len(users)) < 0.15, popular % items, nearby % items).astype(int)
    events = {"user": users, "item": chosen, "timestamp": rng.integers(1.6e9, 1.7e9, len(users))}
    pyarrow.csv.write_csv(pa.table(events), folder / "interactions.csv")
    words = np.array([word for word in sorted(tokenizer_of("tiny").vocab) if word.isalpha()])
    keys = np.arange(items)
    titles = words[
        (keys[:, None] // AISLE * [0, 0, 0, 1, 3, 5] + rng.zipf(1.2, (items, 6))) % len(words)
    ]
    paths = [f"hall {key // AISLE**2} > aisle {key // AISLE}" for key in keys]
    catalogue = {"item": keys, "title": list(map(" ".join, titles)), "categories": paths}
    pd.DataFrame(catalogue).to_csv(folder / "items.csv", index=False)
    return folder


if __name__ == "__main__":
    write_log(int(float(sys.argv[1])), Path(sys.argv[2]))
