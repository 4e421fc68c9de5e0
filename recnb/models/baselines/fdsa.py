"""FDSA (Zhang et al. 2019): one transformer over items and one over their attributes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.data.attributes import attributes
from recnb.data.dataset import Data
from recnb.models.baselines.base import AttentiveSettings, EveryPosition, small_weights
from recnb.models.dropout import dropout
from recnb.models.tensors import lookup, tensor
from recnb.models.transformer import Transformer
from recnb.ragged import Ragged


class Fdsa(EveryPosition):
    Settings = AttentiveSettings

    def __init__(self, data: Data, ids: None, settings: AttentiveSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.attributes, width = attributes(data, "FDSA"), settings.width
        self.embeddings = nn.Parameter(0.02 * torch.randn(self.attributes.values.max() + 1, width))
        self.weigh = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        self.item_encoder, self.attribute_encoder = (
            Transformer(settings, classic=True) for _ in "ia"
        )
        self.join = nn.Sequential(nn.Linear(2 * width, width), nn.LayerNorm(width))
        small_weights(self)

    @classmethod
    def check(cls, data: Data) -> None:
        attributes(data, "FDSA")

    def _pooled(self, sequences: Ragged) -> Tensor:
        """Each item's attribute embeddings, averaged with softmax weights."""
        held = self.attributes.take(sequences.values)
        energies = self.weigh(self.embeddings).float()
        weights = (energies - energies.max().detach()).clamp_min(-80).exp()
        table = torch.cat([self.embeddings * weights, weights], 1)
        sums = F.embedding_bag(
            tensor(held.values, table), table, tensor(held.starts, table), mode="sum"
        )
        return sums[:, :-1] / sums[:, -1:]

    def states(self, sequences: Ragged) -> Tensor:
        by_item = self.item_encoder(lookup(self.items, sequences.values), sequences)
        by_attribute = self.attribute_encoder(self._pooled(sequences), sequences)
        joined = self.join(torch.cat([by_item, by_attribute], 1))
        return dropout(joined, self.settings.dropout, self.training)
