"""The transformer over item sequences that the compact backbone and the baselines share."""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.models.attention import LengthGroups, attend
from recnb.models.base import TrainSettings
from recnb.models.dropout import dropout
from recnb.models.tensors import lookup
from recnb.ragged import Ragged


class TransformerSettings(TrainSettings):
    width: int = Field(64, ge=1)
    layers: int = Field(2, ge=1)
    heads: int = Field(2, ge=1)
    feed_width: int | None = Field(None, ge=1)
    """Inside the feed-forward layers; by default a multiple of `width`."""
    dropout: float = Field(0.5, ge=0, lt=1)
    max_history: int = Field(50, ge=1)

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width={self.width} must be a multiple of heads={self.heads}")
        return self


class Block(nn.Module):
    def __init__(self, settings: TransformerSettings, classic: bool) -> None:
        super().__init__()
        self.heads, self.rate, self.classic = settings.heads, settings.dropout, classic
        width, inner = settings.width, settings.feed_width or settings.width * (4 if classic else 2)
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, inner), nn.Linear(inner, width)

    def _attend(self, x: Tensor, groups: LengthGroups, masks: list[Tensor]) -> Tensor:
        rate, mixed = self.rate * (self.classic and self.training), []
        projected = self.qkv(x)
        # These products are too small, and of too many shapes, for a CPU to gain from bf16.
        with torch.autocast("cpu", enabled=False):
            parts = groups.spread(projected if x.is_cuda else projected.float())
            for part, mask in zip(parts, masks, strict=True):
                q, k, v = part.unflatten(2, (3, self.heads, -1)).unbind(2)
                mixed.append(attend(q, k, v, mask, rate, scale=q.shape[-1] ** -0.5))
        return dropout(self.merge(groups.pack(mixed).flatten(1)), self.rate, self.training)

    def _feed(self, x: Tensor) -> Tensor:
        hidden = (F.gelu if self.classic else F.relu)(self.up(x))
        return dropout(self.down(hidden), self.rate, self.training)

    def forward(self, x: Tensor, groups: LengthGroups, masks: list[Tensor]) -> Tensor:
        if self.classic:
            x = self.attention_norm(x + self._attend(x, groups, masks))
            return self.feed_norm(x + self._feed(x))
        x = x + self._attend(self.attention_norm(x), groups, masks)
        return x + self._feed(self.feed_norm(x))


class Transformer(nn.Module):
    """Reads each sequence once and gives a state at every position.

    The `classic` form is SASRec's: post-norm, GELU, dropout on attention, and positions counted
    from the end, as left padding counts them. The other is pre-norm and lighter.
    """

    def __init__(
        self, settings: TransformerSettings, classic: bool, extra_positions: int = 0
    ) -> None:
        super().__init__()
        self.rate, self.classic, width = settings.dropout, classic, settings.width
        self.position = nn.Parameter(
            0.02 * torch.randn(settings.max_history + extra_positions, width)
        )
        self.blocks = nn.ModuleList(Block(settings, classic) for _ in range(settings.layers))
        self.input_norm = nn.LayerNorm(width)
        self.output_norm = nn.Identity() if classic else nn.LayerNorm(width)

    def forward(self, vectors: Tensor, sequences: Ragged, causal: bool = True) -> Tensor:
        groups = LengthGroups.by_length(sequences.lengths, vectors.device, 2)
        masks = groups.causal_masks() if causal else groups.key_masks()
        positions = sequences.positions
        if self.classic:
            positions = sequences.lengths[sequences.rows] - 1 - positions
        x = vectors + lookup(self.position, positions)
        x = dropout(self.input_norm(x), self.rate, self.training)
        for block in self.blocks:
            x = block(x, groups, masks)
        return self.output_norm(x)
