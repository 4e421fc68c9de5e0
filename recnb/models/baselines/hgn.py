"""HGN (Ma, Kang and Liu 2019): the user gates the features and the instances of recent items."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.data.dataset import Data
from recnb.models.baselines.recent import RecentItems, RecentSettings


class HgnSettings(RecentSettings):
    batch_size: int = Field(4096, ge=1)
    weight_decay: float = Field(1e-3, ge=0)


class Hgn(RecentItems):
    Settings = HgnSettings

    def __init__(self, data: Data, ids: None, settings: HgnSettings, seed: int) -> None:
        width = settings.width
        super().__init__(data, settings, seed, output_width=width)
        self.feature_by_item, self.feature_by_user = (
            nn.Linear(width, width),
            nn.Linear(width, width, bias=False),
        )
        self.instance_by_item = nn.Linear(width, 1, bias=False)
        self.instance_by_user = nn.Linear(width, settings.max_history, bias=False)

    def read(self, recent: Tensor, users: Tensor) -> Tensor:
        gated = recent * torch.sigmoid(
            self.feature_by_item(recent) + self.feature_by_user(users)[:, None]
        )
        weights = torch.sigmoid(
            self.instance_by_item(gated) + self.instance_by_user(users)[..., None]
        )
        return users + (weights * gated).sum(1) / weights.sum(1) + recent.sum(1)

    def pair_loss(self, right: Tensor, wrong: Tensor) -> Tensor:
        """BPR. It is summed, not averaged, as the weight decay assumes."""
        return F.softplus(wrong - right).sum()
