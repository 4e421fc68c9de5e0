"""A GRU over item sequences, which can stand wherever the causal transformer does."""

import torch
from torch import Tensor, nn

from recnb.models.attention import LengthGroups
from recnb.models.dropout import dropout
from recnb.ragged import Ragged


class Recurrent(nn.Module):
    def __init__(self, width: int, hidden: int, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.gru = nn.GRU(width, hidden, bias=False, batch_first=True)
        self.project = nn.Linear(hidden, width)
        for weights in self.gru.parameters():
            nn.init.xavier_uniform_(weights)

    def forward(self, vectors: Tensor, sequences: Ragged) -> Tensor:
        groups = LengthGroups.by_length(sequences.lengths, vectors.device, 2)
        parts = groups.spread(dropout(vectors, self.rate, self.training))
        # Under autocast, cuDNN's GRU computes in fp16 even if bf16 was requested.
        with torch.autocast(vectors.device.type, enabled=False):
            states = [self.gru(part.float())[0] for part in parts]
        return self.project(groups.pack(states))
