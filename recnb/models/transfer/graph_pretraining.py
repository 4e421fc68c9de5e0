"""CoWPiRec's pre-training: a masked word's state must match its neighbourhood in the word graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.data.dataset import Data
from recnb.models.attention import LengthGroups
from recnb.models.samples import shuffled_batches, step_rng
from recnb.models.tensors import lookup, tensor
from recnb.models.transfer.source import Pretraining, PretrainSettings, save_source
from recnb.models.workload import Workload, count_workload
from recnb.ragged import Array, Ragged
from recnb.text.encoder import TextEncoder, count_layer_weights, estimate_token_counts, tokenize
from recnb.text.texts import item_texts
from recnb.text.word_graph import word_graph


class GraphSettings(PretrainSettings):
    epochs: int = Field(30, ge=1)
    batch_size: int = Field(100, ge=1)
    min_steps: int = Field(1, ge=1)
    learning_rate: float = Field(5e-5, gt=0)
    warmup: float = Field(0.1, ge=0, lt=1)
    weight_decay: float = Field(0.01, ge=0)
    clip: float | None = Field(1.0, gt=0)

    max_pieces: int = Field(128, ge=3)
    mask_rate: float = Field(0.15, gt=0, le=1)
    neighbours: int = Field(30, ge=1)
    sampled: int = Field(10, ge=1)
    """The neighbours that each position draws."""
    temperature: float = Field(0.07, gt=0)
    softmax_over: Literal["graph", "text"] = "graph"
    """The side whose positions are the negatives: the paper's `graph`, or its code's `text`."""
    train_graph_layer: bool = True
    """The authors' code leaves it at its random start."""


class GraphLayer(nn.Module):
    """One GraphSAGE layer with attention, on the encoder's own word embeddings."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width)
        self.join = nn.Linear(2 * width, width, bias=False)

    def forward(self, table: Tensor, centres: Array, around: Array) -> Tensor:
        words, places = np.unique(np.column_stack([centres, around]), return_inverse=True)
        vectors, others = lookup(table, words), places[:, 1:].ravel()
        values, keys = (
            lookup(part, others).unflatten(0, around.shape)
            for part in (vectors, F.leaky_relu(self.key(vectors)))
        )
        queries = F.leaky_relu(self.query(values.mean(1)) * around.shape[1])
        attention = (keys * queries[:, None]).sum(2, keepdim=True).softmax(1)
        joined = torch.cat([lookup(vectors, places[:, 0]), (attention * values).sum(1)], 1)
        return F.leaky_relu(self.join(joined))


class Masked(NamedTuple):
    shown: Ragged
    chosen: Array
    """Which pieces are to be predicted."""
    around: Array
    """For each piece, a sample of the neighbours of the word that was there."""


class GraphPretraining(Pretraining):
    Settings = GraphSettings

    def __init__(self, data: Data, ids: None, settings: GraphSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.encoder = TextEncoder(settings.encoder)
        self.graph_layer = GraphLayer(self.encoder.embeddings.shape[1])
        self.graph_layer.requires_grad_(settings.train_graph_layer)
        pieces = tokenize(settings.encoder, item_texts(data.catalogue), settings.max_pieces)
        self.pieces = pieces.take(pieces.lengths > 2)
        found = word_graph(data, settings.encoder, settings.neighbours).neighbours
        # As in the authors' code, a word with too few neighbours stands for all of them.
        self.neighbours = np.where(found[:, -1:] < 0, np.arange(len(found))[:, None], found)

    @classmethod
    def estimate_workload(cls, data: Data, ids: None, settings: GraphSettings) -> Workload:
        tokens = estimate_token_counts(item_texts(data.catalogue), settings.max_pieces).sum()
        flops = 6.0 * count_layer_weights(settings.encoder) * tokens
        return count_workload(settings, len(data.items), flops)

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        return shuffled_batches(len(self.pieces), self.settings, rng, self.settings.epoch_size)

    def mask(self, pieces: Ragged) -> Masked:
        rng, words = step_rng(), pieces.values
        draws, fates = rng.random((2, len(words)))
        draws[pieces.starts] = draws[pieces.offsets[1:] - 1] = np.inf
        chosen = draws <= max(self.settings.mask_rate, draws.min())
        shown = np.where(chosen & (fates < 0.8), self.encoder.tokenizer.mask_token_id, words)
        strangers = rng.integers(len(self.neighbours), size=len(words))
        shown = np.where(chosen & (fates >= 0.9), strangers, shown)
        sample = rng.integers(self.settings.neighbours, size=(len(words), self.settings.sampled))
        return Masked(
            Ragged(shown, pieces.offsets), chosen, self.neighbours[words[:, None], sample]
        )

    def masked_loss(self, masked: Masked) -> Tensor:
        text = self.encoder(masked.shown)
        graph = self.graph_layer(self.encoder.embeddings, masked.shown.values, masked.around)
        asking, offered = (text, graph) if self.settings.softmax_over == "graph" else (graph, text)
        groups = LengthGroups.by_length(masked.shown.lengths, self.device, 2)
        parts = zip(groups.spread(asking), groups.spread(offered), groups.key_masks(), strict=True)
        own = [
            ((a @ b.mT).float() / self.settings.temperature + mask[:, 0])
            .log_softmax(2)
            .diagonal(dim1=1, dim2=2)
            for a, b, mask in parts
        ]
        return -groups.pack(own)[tensor(np.flatnonzero(masked.chosen), text)].mean()

    def loss(self, batch: Array) -> Tensor:
        return self.masked_loss(self.mask(self.pieces.take(batch)))

    def save_files(self, folder: Path) -> None:
        save_source(folder, "cowpirec", self.encoder)
