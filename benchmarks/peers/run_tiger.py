"""Cornac's TIGER at its defaults, in its own environment: targets and users a second."""

import json
import sys
import time
from itertools import islice

import numpy as np
import pandas as pd
from cornac.data import FeatureModality
from cornac.eval_methods import NextItemEvaluation
from cornac.models import TIGER
from cornac.models.tiger import recom_tiger

BATCHES, USERS, USERS_AT_ONCE = 4, 128, 32

events = pd.read_csv(sys.argv[1]).reset_index()
rows, items = events[["user", "item", "index"]], events.item.unique()
# The IDs' quality does not bear on speed, so random vectors stand in for the items' texts.
vectors = np.random.default_rng(0).normal(size=(len(items), 32)).astype("float32")
split = NextItemEvaluation.from_splits(
    rows[events.split == "train"].to_numpy().tolist(),
    rows.to_numpy().tolist(),
    item_feature=FeatureModality(features=vectors, ids=items.tolist()),
)
every_batch, times = recom_tiger.session_seq_iter, []


def a_few_batches(*arguments, **options):
    for batch in islice(every_batch(*arguments, **options), BATCHES + 1):
        yield batch
        times.append(time.perf_counter())


recom_tiger.session_seq_iter = a_few_batches
model = TIGER(tokenizer="rkmeans", n_epochs=1, seed=0).fit(split.train_set)
histories = [items for _, _, [items] in islice(split.train_set.si_iter(batch_size=1), USERS)]
started = time.perf_counter()
for start in range(0, USERS, USERS_AT_ONCE):
    model._predict_histories(histories[start : start + USERS_AT_ONCE])
facts = {
    "users a second": USERS / (time.perf_counter() - started),
    "targets a second": BATCHES * model.batch_size / (times[-1] - times[0]),
    "parameters": sum(p.numel() for p in model.model.parameters()),
}
print(json.dumps(facts))
