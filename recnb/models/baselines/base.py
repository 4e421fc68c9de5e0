"""What the baselines share: a recipe, and the loss at every position."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recnb.data.dataset import Data
from recnb.metrics import Seen
from recnb.models.base import Metric, TrainSettings
from recnb.models.dot_product import DotProduct
from recnb.models.samples import inputs_and_targets, shuffled_batches, windows
from recnb.models.sampling import SoftmaxSettings
from recnb.models.tensors import lookup
from recnb.models.transformer import TransformerSettings
from recnb.models.tree_softmax import ItemSoftmax
from recnb.ragged import Array, Ragged


class BaselineSettings(TrainSettings):
    """Adam at a constant rate until validation stops improving, with seen items hidden."""

    epochs: int = Field(200, ge=1)
    schedule: Literal["linear", "constant"] = "constant"
    patience: int | None = Field(10, ge=1)
    select_by: Metric = "NDCG@20"
    select_seen: Seen = "hide"


class AttentiveSettings(BaselineSettings, TransformerSettings, SoftmaxSettings):
    pass


class EveryPosition(DotProduct):
    """A model that reads a sequence once and predicts the next item at each position."""

    def __init__(self, data: Data, ids: None, settings: TrainSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.windows, self.owners = windows(data.train, self.settings.max_history)
        self.items = nn.Parameter(0.02 * torch.randn(len(data.items), self.settings.width))
        self.softmax = ItemSoftmax(len(data.items), data.train, self.settings)

    def states(self, sequences: Ragged) -> Tensor:
        raise NotImplementedError

    def item_vectors(self) -> Tensor:
        return self.items

    def user_vectors(self, histories: Ragged, users: Array) -> Tensor:
        return lookup(self.states(histories), histories.offsets[1:] - 1)

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        return shuffled_batches(len(self.windows), self.settings, rng)

    def loss(self, batch: Array) -> Tensor:
        inputs, targets = inputs_and_targets(self.windows.take(batch))
        return self.softmax(self.states(inputs), self.items, targets.values)


def small_weights(module: nn.Module) -> None:
    """Start every linear layer from N(0, 0.02²) with no bias, as SASRec does."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
