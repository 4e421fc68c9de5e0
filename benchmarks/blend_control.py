"""Is the blend's lead a leak? These controls read validation only.

python benchmarks/blend_control.py RUN_FOLDER

Each ranker is fitted to half of the users and scored on the other half. A 5-core filter counts
held-out events too, so an item with under 5 training events is sure to be somebody's target: the
third line hides popularity from the ranker, and the last column leaves such targets out.
The fourth line has no network and no ranker.
"""

import sys

import numpy as np
import torch

import recnb
from recnb.data.matrices import counts_of
from recnb.models.blend.ranker import Ranker
from recnb.ragged import Ragged

POPULARITY = -3
"""The feature's place."""


def places(scores, targets):
    return (scores > scores.gather(1, targets[:, None])).sum(1).numpy() + 1


def crossed(features, targets):
    ranks = np.empty(len(targets))
    for half in (0, 1):
        ranker, other = Ranker(features.shape[2]), slice(1 - half, None, 2)
        ranker.fit(features[half::2], targets[half::2])
        ranks[other] = places(ranker(features[other]), targets[other])
    return ranks


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    run = recnb.open_run(sys.argv[1])
    histories, targets = run.data.held_out("valid")
    users, features, found = run.model.examples(histories, targets)
    common = np.bincount(run.data.train.values, minlength=len(run.data.items))[targets] >= 5
    fitted, both = places(run.model.ranker(features), found), crossed(features, found)
    features[..., POPULARITY] = 0
    blind = crossed(features, found)
    for name, ranks in {"as fitted": fitted, "crossed": both, "without popularity": blind}.items():
        hits = ranks <= 10
        print(f"{name}: HR@10 {hits.sum() / len(targets):.4f}", end="; ")
        print(f"{hits[common[users]].sum() / common.sum():.4f} on targets with 5 training events")

    seen = counts_of(histories.distinct(), len(run.data.items))
    near = seen @ run.model.evidence.graphs[0]
    near = near - near * seen
    own = near[np.arange(len(targets)), targets]
    rows = Ragged(near.indices, near.indptr).rows
    ahead = np.bincount(rows[near.data >= own[rows]], minlength=len(targets))
    print(f"co-occurrence alone, seen items hidden: HR@10 {np.mean((own > 0) & (ahead <= 10)):.4f}")
