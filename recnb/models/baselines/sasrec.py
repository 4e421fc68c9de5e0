"""SASRec (Kang and McAuley 2018), as the S3-Rec repository trains it."""

from typing import ClassVar, Literal

from torch import Tensor
from torch.nn import functional as F

from recnb.data.dataset import Data
from recnb.models.baselines.base import AttentiveSettings, EveryPosition, small_weights
from recnb.models.samples import Negatives, inputs_and_targets
from recnb.models.tensors import lookup
from recnb.models.transformer import Transformer
from recnb.ragged import Array, Ragged


class SasrecSettings(AttentiveSettings):
    loss: Literal["binary", "softmax"] = "binary"
    """Binary cross-entropy against one negative, as published, or a softmax over all items."""


class Sasrec(EveryPosition):
    Settings: ClassVar[type[SasrecSettings]] = SasrecSettings

    def __init__(self, data: Data, ids: None, settings: SasrecSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.negatives = Negatives(data.train, len(data.items))
        self.encoder = Transformer(settings, classic=True)
        small_weights(self)

    def states(self, sequences: Ragged) -> Tensor:
        return self.encoder(lookup(self.items, sequences.values), sequences)

    def loss(self, batch: Array) -> Tensor:
        if self.settings.loss == "softmax":
            return super().loss(batch)
        inputs, targets = inputs_and_targets(self.windows.take(batch))
        states, negatives = self.states(inputs), self.negatives(self.owners[batch][targets.rows])
        right, wrong = (
            (states * lookup(self.items, items)).sum(1) for items in (targets.values, negatives)
        )
        return (F.softplus(-right) + F.softplus(wrong)).mean()
