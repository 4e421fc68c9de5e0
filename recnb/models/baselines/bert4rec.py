"""BERT4Rec (Sun et al. 2019): SASRec's network, reading both ways and filling in masked items."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recnb.data.dataset import Data
from recnb.models.baselines.base import AttentiveSettings, EveryPosition, small_weights
from recnb.models.samples import step_rng
from recnb.models.tensors import lookup
from recnb.models.transformer import Transformer
from recnb.ragged import Array, Ragged


class Bert4recSettings(AttentiveSettings):
    mask_rate: float = Field(0.2, gt=0, lt=1)


class Bert4rec(EveryPosition):
    Settings = Bert4recSettings

    def __init__(self, data: Data, ids: None, settings: Bert4recSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.mask = nn.Parameter(0.02 * torch.randn(1, settings.width))
        self.encoder = Transformer(settings, classic=True, extra_positions=1)
        small_weights(self)

    def states(self, sequences: Ragged) -> Tensor:
        """The mask is the item after the last."""
        vectors = lookup(torch.cat([self.items, self.mask]), sequences.values)
        return self.encoder(vectors, sequences, causal=False)

    def user_vectors(self, histories: Ragged, users: Array) -> Tensor:
        return super().user_vectors(histories.append(len(self.items)), users)

    def loss(self, batch: Array) -> Tensor:
        pieces = self.windows.take(batch)
        draws = step_rng().random(len(pieces.values))
        # A short sequence that drew no mask would teach nothing, so its lowest draw gets one.
        lowest = np.minimum.reduceat(draws, pieces.starts)[pieces.rows]
        masked = draws <= np.maximum(lowest, self.settings.mask_rate)
        states = self.states(
            Ragged(np.where(masked, len(self.items), pieces.values), pieces.offsets)
        )
        return self.softmax(
            lookup(states, np.flatnonzero(masked)), self.items, pieces.values[masked]
        )
