"""Caser (Tang and Wang 2018): convolutions over the embeddings of the last few items."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.data.dataset import Data
from recnb.models.baselines.recent import RecentItems, RecentSettings
from recnb.models.dropout import dropout


class CaserSettings(RecentSettings):
    batch_size: int = Field(512, ge=1)
    weight_decay: float = Field(1e-6, ge=0)
    horizontal_filters: int = Field(16, ge=1)
    """For each height from 1 to `max_history`."""
    vertical_filters: int = Field(4, ge=1)
    dropout: float = Field(0.5, ge=0, lt=1)


class Caser(RecentItems):
    Settings = CaserSettings

    def __init__(self, data: Data, ids: None, settings: CaserSettings, seed: int) -> None:
        width, length = settings.width, settings.max_history
        super().__init__(data, settings, seed, output_width=2 * width)
        self.vertical = nn.Linear(length, settings.vertical_filters)
        self.horizontal = nn.ModuleList(
            nn.Linear(height * width, settings.horizontal_filters)
            for height in range(1, length + 1)
        )
        features = settings.vertical_filters * width + settings.horizontal_filters * length
        self.dense = nn.Linear(features, width)

    def read(self, recent: Tensor, users: Tensor) -> Tensor:
        features = [self.vertical(recent.transpose(1, 2)).flatten(1)]
        width = recent.shape[2]
        for height, filters in enumerate(self.horizontal, 1):
            patches = recent.flatten(1).unfold(1, height * width, width)
            features.append(F.relu(filters(patches)).max(1).values)
        dropped = dropout(torch.cat(features, 1), self.settings.dropout, self.training)
        return torch.cat([F.relu(self.dense(dropped)), users], 1)

    def pair_loss(self, right: Tensor, wrong: Tensor) -> Tensor:
        return (F.softplus(-right) + F.softplus(wrong)).mean()
