"""The one evaluator: target ranks in the whole catalogue."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from recnb.data.dataset import Data, Split
from recnb.errors import RecnbError
from recnb.metrics import SEEN, Seen
from recnb.models.base import Model
from recnb.models.spreading import spread
from recnb.models.tensors import chunk_rows, tensor
from recnb.ragged import Array, Ragged

DEEPEST_CUTOFF = 10
EVERYONE = slice(None)


def rank_targets(scores: Tensor, targets: Array, seen: Ragged, luck: Array) -> dict[Seen, Array]:
    """Ranks from 1 under both seen-item rules; inf where the target cannot be recommended.

    `luck`, uniform in [0, 1), places the target among the items that tie with it.
    """
    own = scores.gather(1, tensor(targets, scores)[:, None])
    counts = torch.zeros(3, len(scores), dtype=torch.int64, device=scores.device)
    for part in scores.split(chunk_rows(len(scores), scores), 1):
        marks = torch.empty_like(part)
        for total, compare in zip(counts, (torch.gt, torch.ge, torch.lt), strict=True):
            total += compare(part, own, out=marks).sum(1).long()
    above, reached, below = counts.cpu().numpy()
    if (reached + below < scores.shape[1]).any():
        raise RecnbError("the model's scores are not numbers; try a lower learning_rate")
    target_scores = own[:, 0].cpu().numpy()
    unranked = np.isneginf(target_scores)
    seen_scores = scores[tensor(seen.rows, scores), tensor(seen.values, scores)].cpu().numpy()

    def count(marked: Array) -> Array:
        return np.bincount(seen.rows[marked], minlength=len(targets))

    def place(above: Array, reached: Array, lost: Array) -> Array:
        return np.where(lost, np.inf, 1 + above + np.floor(luck * (reached - above)))

    return {
        "keep": place(above, reached, unranked),
        "hide": place(
            above - count(seen_scores > target_scores[seen.rows]),
            reached - count(seen_scores >= target_scores[seen.rows]),
            unranked | (count(seen.values == targets[seen.rows]) > 0),
        ),
    }


def rank_split(
    model: Model,
    data: Data,
    split: Split,
    rules: Sequence[Seen] = SEEN,
    among: Array | slice = EVERYONE,
) -> dict[Seen, Array]:
    """The target rank of each evaluated user, or of those `among` them, under each of `rules`."""
    model.eval()
    histories, targets = data.held_out(split)
    histories, targets, users = histories.take(among), targets[among], data.evaluated[among]
    seen = histories.distinct()
    luck = np.random.default_rng(0).random(len(targets))
    ranks = {rule: np.empty(len(targets)) for rule in rules}

    @torch.no_grad()
    def fill(part: Array) -> None:
        for served in [rules] if model.exact else [[rule] for rule in rules]:
            asked = (histories.take(part), users[part], DEEPEST_CUTOFF, served[0], targets[part])
            for places, scores in model.scores_for_ranks(*asked):
                rows = part[places]
                found = rank_targets(scores, targets[rows], seen.take(rows), luck[rows])
                for rule in served:
                    ranks[rule][rows] = found[rule]

    spread(model, len(targets), fill)
    return ranks
