"""GRU4Rec (Hidasi et al. 2016), with RecBole's sizes and a full softmax."""

from pydantic import Field
from torch import Tensor

from recnb.data.dataset import Data
from recnb.models.baselines.base import BaselineSettings, EveryPosition
from recnb.models.recurrent import Recurrent
from recnb.models.sampling import SoftmaxSettings
from recnb.models.tensors import lookup
from recnb.ragged import Ragged


class Gru4recSettings(BaselineSettings, SoftmaxSettings):
    width: int = Field(64, ge=1)
    hidden: int = Field(128, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)
    max_history: int = Field(50, ge=1)


class Gru4rec(EveryPosition):
    Settings = Gru4recSettings

    def __init__(self, data: Data, ids: None, settings: Gru4recSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.encoder = Recurrent(settings.width, settings.hidden, settings.dropout)

    def states(self, sequences: Ragged) -> Tensor:
        return self.encoder(lookup(self.items, sequences.values), sequences)
