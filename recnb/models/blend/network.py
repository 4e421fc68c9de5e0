"""The first stage: a causal transformer over item vectors that are made of several parts."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.models.node_vectors import Bags
from recnb.models.tensors import register
from recnb.models.transformer import Transformer, TransformerSettings
from recnb.ragged import Array, Ragged


class Network(nn.Module):
    """An item's vector is the sum of its own embedding, its tokens' and its projected text."""

    text: Tensor

    def __init__(
        self, items: int, tokens: Mapping[str, Ragged], text: Array, settings: TransformerSettings
    ) -> None:
        super().__init__()
        width = settings.width
        self.own = nn.Parameter(0.02 * torch.randn(items, width))
        self.bags, self.tables = nn.ModuleDict(), nn.ParameterDict()
        for name, rows in tokens.items():
            count = int(rows.values.max(initial=0)) + 1
            self.bags[name] = Bags(rows, count)
            self.tables[name] = nn.Parameter(0.02 * torch.randn(count, width))
        register(self, text=text.astype(np.float32))
        self.project = nn.Parameter(0.05 * torch.randn(width, text.shape[1]))
        self.encoder = Transformer(settings, classic=False)

    def item_vectors(self) -> Tensor:
        shared = [self.bags[name](table) for name, table in self.tables.items()]
        return sum(shared, self.own + F.linear(self.text, self.project))
