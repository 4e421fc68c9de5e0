"""What Caser and HGN share: a user embedding, the last few items, and the next few as targets."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recnb.data.dataset import Data
from recnb.models.baselines.base import BaselineSettings
from recnb.models.dot_product import DotProduct
from recnb.models.samples import Negatives, preceding, shuffled_batches
from recnb.models.tensors import lookup, tensor
from recnb.models.workload import Workload, count_targets, count_workload
from recnb.ragged import Array, Ragged


class RecentSettings(BaselineSettings):
    width: int = Field(50, ge=1)
    max_history: int = Field(5, ge=1)
    targets: int = Field(3, ge=1)
    """How many of the following items each sample predicts, each against one negative."""
    decoupled_decay: bool = False


class RecentItems(DotProduct):
    """Every training item but a user's first starts one sample's targets."""

    def __init__(self, data: Data, settings: RecentSettings, seed: int, output_width: int) -> None:
        super().__init__(data, None, settings, seed)
        self.sequences, self.negatives = data.train, Negatives(data.train, len(data.items))
        self.places = np.flatnonzero(data.train.positions > 0)
        self.users, self.items, self.outputs = (
            nn.Parameter(torch.randn(count, width) / width)
            for count, width in [
                (len(data.users), settings.width),
                (len(data.items), settings.width),
                (len(data.items), output_width),
            ]
        )
        self.biases = nn.Parameter(torch.zeros(len(data.items), 1))

    @classmethod
    def estimate_workload(cls, data: Data, ids: None, settings: RecentSettings) -> Workload:
        sample_flops = 6 * 12 * settings.max_history * settings.width**2
        return count_workload(settings, count_targets(data), count_targets(data) * sample_flops)

    def read(self, recent: Tensor, users: Tensor) -> Tensor:
        """From (samples, items, width) and the users' embeddings to the users' vectors."""
        raise NotImplementedError

    def pair_loss(self, right: Tensor, wrong: Tensor) -> Tensor:
        raise NotImplementedError

    def decays(self, name: str, parameter: Tensor) -> bool:
        return True

    def item_vectors(self) -> Tensor:
        return torch.cat([self.outputs, self.biases], 1)

    def user_vectors(self, histories: Ragged, users: Array) -> Tensor:
        """Short histories are padded on the left with zeros, and a stranger's embedding is zero."""
        length = self.settings.max_history
        slots = (
            (histories.rows + 1) * length - histories.lengths[histories.rows] + histories.positions
        )
        recent = self.items.new_zeros(len(users) * length, self.settings.width)
        recent = recent.index_copy(0, tensor(slots, recent), lookup(self.items, histories.values))
        own = lookup(self.users, np.maximum(users, 0)) * tensor(users[:, None] >= 0, recent)
        vectors = self.read(recent.unflatten(0, (-1, length)), own)
        return torch.cat([vectors, vectors.new_ones(len(users), 1)], 1)

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        return shuffled_batches(len(self.places), self.settings, rng)

    def loss(self, batch: Array) -> Tensor:
        places, sequences = self.places[batch], self.sequences
        users = sequences.rows[places]
        counts = np.minimum(sequences.offsets[users + 1] - places, self.settings.targets)
        targets = Ragged.cut(sequences.values, places, counts)
        vectors = self.user_vectors(preceding(sequences, places, self.settings.max_history), users)
        items = np.concatenate([targets.values, self.negatives(users[targets.rows])])
        chosen = torch.cat([lookup(self.outputs, items), lookup(self.biases, items)], 1)
        right, wrong = (chosen.unflatten(0, (2, -1)) * lookup(vectors, targets.rows)).sum(2)
        return self.pair_loss(right, wrong)
