"""The network of the text models: an adaptor for text vectors, and a reader of sequences."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.models.baselines.base import small_weights
from recnb.models.dropout import dropout
from recnb.models.recurrent import Recurrent
from recnb.models.transformer import Transformer, TransformerSettings
from recnb.ragged import Ragged

Adaptor = Literal["experts", "linear", "gelu"]
TEMPERATURE = 0.07
BERT_WIDTH = 768
"""The width of the item vectors that time estimates assume."""


class NetworkSettings(TransformerSettings):
    width: int = Field(300, ge=1)
    feed_width: int | None = Field(256, ge=1)
    reader: Literal["transformer", "gru"] = "transformer"
    experts: int = Field(8, ge=1)
    adaptor_dropout: float = Field(0.2, ge=0, lt=1)


SHAPE = {"width", "feed_width", "layers", "heads", "max_history", "reader", "experts"}
"""The settings that a pre-trained network fixes."""


class WhiteningExperts(nn.Module):
    """A mixture of shifts and projections, with a noisy gate."""

    def __init__(self, inputs: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.rate = settings.adaptor_dropout
        self.weights = nn.Parameter(0.02 * torch.randn(settings.experts, settings.width, inputs))
        self.shifts = nn.Parameter(torch.zeros(settings.experts, 1, inputs))
        self.gates = nn.Parameter(torch.zeros(inputs, 2 * settings.experts))

    def forward(self, x: Tensor) -> Tensor:
        """The experts share one dropout mask, so that they make one matrix product."""
        logits, spread = (x @ self.gates).chunk(2, 1)
        if self.training:
            logits = logits + torch.randn_like(logits) * (F.softplus(spread) + 0.01)
        offsets = -(self.weights * self.shifts).sum(2).flatten()
        outputs = F.linear(
            dropout(x, self.rate, self.training), self.weights.flatten(0, 1), offsets
        )
        return (logits.softmax(1)[:, None] @ outputs.unflatten(1, self.weights.shape[:2]))[:, 0]


class TextNetwork(nn.Module):
    """With `experts` a score is a cosine over a temperature; otherwise it is a dot product."""

    def __init__(
        self,
        inputs: int,
        adaptor: Adaptor,
        settings: NetworkSettings,
        temperature: float = TEMPERATURE,
    ) -> None:
        super().__init__()
        width, self.cosine, self.temperature = settings.width, adaptor == "experts", temperature
        self.reader = (
            Recurrent(width, width, settings.dropout)
            if settings.reader == "gru"
            else Transformer(settings, classic=True)
        )
        small_weights(self.reader)
        self.adaptor: nn.Module
        if adaptor == "experts":
            self.adaptor = WhiteningExperts(inputs, settings)
        else:
            second = nn.GELU() if adaptor == "gelu" else nn.Linear(width, width)
            self.adaptor = nn.Sequential(nn.Linear(inputs, width), second)

    def read(self, vectors: Tensor, sequences: Ragged) -> Tensor:
        """The user's vector after each of the adapted `vectors`."""
        states = self.reader(vectors, sequences)
        return F.normalize(states) / self.temperature if self.cosine else states

    def as_targets(self, adapted: Tensor) -> Tensor:
        return F.normalize(adapted) if self.cosine else adapted
