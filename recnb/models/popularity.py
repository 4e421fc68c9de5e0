"""The same list for everyone: items by their number of training events."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from recnb.data.dataset import Data
from recnb.metrics import Seen
from recnb.models.base import Model, ModelSettings
from recnb.models.tensors import chunk_rows
from recnb.ragged import Array, Ragged


class Popularity(Model):
    Settings = ModelSettings
    reads_ids = False

    def __init__(self, data: Data, ids: None, settings: ModelSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        counts = np.bincount(data.train.values, minlength=len(data.items))
        self.counts = nn.Parameter(
            torch.as_tensor(counts, dtype=torch.float32), requires_grad=False
        )

    def scores(
        self, histories: Ragged, users: Array, k: int, seen: Seen
    ) -> Iterator[tuple[Array, Tensor]]:
        step = chunk_rows(len(self.counts), self.counts)
        for start in range(0, len(users), step):
            rows = np.arange(start, min(start + step, len(users)))
            yield rows, self.counts.repeat(len(rows), 1)
