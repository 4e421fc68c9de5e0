"""S3Rec_T, UniSRec's variant of S3-Rec: an item's one attribute is the vector of its text."""

from typing import Literal

import numpy as np
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.data.dataset import Data
from recnb.models.base import Model
from recnb.models.baselines.s3rec import Pretraining, S3rec, S3recSettings
from recnb.models.tensors import register
from recnb.models.transfer.source import ReadsText
from recnb.ragged import Ragged
from recnb.text.encoder import EncoderSettings, Pooling
from recnb.text.texts import item_texts
from recnb.text.vectors import text_vectors


class TextS3recSettings(S3recSettings, EncoderSettings):
    loss: Literal["binary", "softmax"] = "softmax"
    pretrain_epochs: int = Field(300, ge=0)
    aap: float = Field(1.0, ge=0)
    mip: float = Field(0.2, ge=0)
    pooling: Pooling = "cls"
    zero_shot: bool = False
    """Stop after the pre-training, which is on this data."""


class TextS3rec(ReadsText, S3rec):
    Settings = TextS3recSettings

    @classmethod
    def count_attributes(cls, data: Data) -> int:
        return len(data.items)

    @property
    def trains(self) -> bool:
        return not self.settings.zero_shot

    def pretraining(self, data: Data) -> Model | None:
        return TextPretraining(data, self) if self.settings.pretrain_epochs else None


class TextPretraining(Pretraining):
    vectors: Tensor

    def add_attributes(self, data: Data) -> None:
        s = self.settings
        register(self, vectors=text_vectors(item_texts(data.catalogue), s.encoder, s.pooling))
        self.adaptor = nn.Linear(self.vectors.shape[1], s.width)
        self.set_attributes(Ragged(np.arange(len(data.items)), np.arange(len(data.items) + 1)))

    def attribute_vectors(self) -> Tensor:
        return F.relu(self.adaptor(self.vectors))
