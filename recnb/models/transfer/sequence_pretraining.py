"""Pre-training by predicting the next item in other domains: ZESRec, UniSRec and MoRec."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from recnb.data.dataset import Data
from recnb.models.samples import Negatives, inputs_and_targets, shuffled_batches, step_rng, windows
from recnb.models.tensors import lookup, register, tensor
from recnb.models.transfer.network import (
    BERT_WIDTH,
    SHAPE,
    TEMPERATURE,
    Adaptor,
    NetworkSettings,
    TextNetwork,
)
from recnb.models.transfer.source import Pretraining, PretrainSettings, save_source
from recnb.models.tree_softmax import ItemSoftmax
from recnb.models.workload import Workload, count_sequence_workload
from recnb.ragged import Array, Ragged
from recnb.text.encoder import (
    Pooling,
    TextEncoder,
    count_layer_weights,
    estimate_token_counts,
    tokenize,
)
from recnb.text.texts import item_texts
from recnb.text.vectors import text_vectors


class SequenceSettings(PretrainSettings, NetworkSettings):
    epochs: int = Field(300, ge=1)
    batch_size: int = Field(1024, ge=1)
    """Histories, each of which is predicted at every position."""
    schedule: Literal["linear", "constant"] = "constant"
    pooling: Pooling = "cls"


class UnisrecSettings(SequenceSettings):
    contrast: float = Field(0.001, ge=0)
    """The weight of matching a history with an altered copy of it."""
    word_drop_steps: float = Field(0.1, ge=0, le=1)
    """The share of steps that alter the texts and not the items. Above 0, all are encoded twice."""


class MorecSettings(SequenceSettings):
    epochs: int = Field(10, ge=1)
    batch_size: int = Field(32, ge=1)
    learning_rate: float = Field(1e-4, gt=0)
    encoder_rate: float = Field(5e-5, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    width: int = Field(512, ge=1)
    feed_width: int | None = Field(None, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    max_history: int = Field(20, ge=1)
    max_pieces: int = Field(30, ge=3)


class SequencePretraining(Pretraining):
    def __init__(self, data: Data, ids: None, settings: SequenceSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.windows, self.owners = windows(data.train, settings.max_history)
        self.texts = item_texts(data.catalogue)

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        return shuffled_batches(len(self.windows), self.settings, rng, self.settings.epoch_size)

    def _save(
        self, folder: Path, method: str, encoder: TextEncoder | str, net: TextNetwork
    ) -> None:
        shape = self.settings.model_dump(include=SHAPE)
        save_source(folder, method, encoder, self.settings.pooling, net, shape)


class ZesrecPretraining(SequencePretraining):
    """Each target stands against the other targets of its batch."""

    Settings: ClassVar[type[SequenceSettings]] = SequenceSettings
    method: ClassVar[str] = "zesrec"
    adaptor: ClassVar[Adaptor] = "linear"
    vectors: Tensor

    def __init__(self, data: Data, ids: None, settings: SequenceSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        register(self, vectors=text_vectors(self.texts, settings.encoder, settings.pooling))
        self.network = TextNetwork(self.vectors.shape[1], self.adaptor, settings)

    @classmethod
    def estimate_workload(cls, data: Data, ids: None, settings: SequenceSettings) -> Workload:
        """The in-batch negatives are about six targets for each history."""
        experts = settings.experts if cls.adaptor == "experts" else 1
        negatives = min(len(data.items), 6 * settings.batch_size)
        return count_sequence_workload(data, settings, negatives + experts * BERT_WIDTH)

    def next_items(self, pieces: Ragged) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, the adapted input vectors, and the states."""
        items, places = np.unique(pieces.values, return_inverse=True)
        adapted = self.network.adaptor(lookup(self.vectors, items))
        inputs, targets = inputs_and_targets(Ragged(places, pieces.offsets))
        states = self.network.read(read := lookup(adapted, inputs.values), inputs)
        offered, right = np.unique(targets.values, return_inverse=True)
        softmax = ItemSoftmax(len(offered)).to(self.device)
        return (
            softmax(states, self.network.as_targets(lookup(adapted, offered)), right),
            read,
            states,
        )

    def loss(self, batch: Array) -> Tensor:
        return self.next_items(self.windows.take(batch))[0]

    def save_files(self, folder: Path) -> None:
        self._save(folder, self.method, self.settings.encoder, self.network)


class UnisrecPretraining(ZesrecPretraining):
    """Each history must also find its own altered copy among those of the batch."""

    Settings = UnisrecSettings
    method, adaptor = "unisrec", "experts"
    thinned: Tensor

    def __init__(self, data: Data, ids: None, settings: UnisrecSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        if settings.word_drop_steps:
            rng = np.random.default_rng(0)
            texts = [
                " ".join(w for w in text.split() if rng.random() > 0.15) for text in self.texts
            ]
            register(self, thinned=text_vectors(texts, settings.encoder, settings.pooling))

    def loss(self, batch: Array) -> Tensor:
        pieces, rng = self.windows.take(batch), step_rng()
        loss, vectors, states = self.next_items(pieces)
        inputs = copies = inputs_and_targets(pieces)[0]
        altered = rng.random(len(inputs.values)) < 0.2
        if rng.random() < self.settings.word_drop_steps:
            others = self.network.adaptor(lookup(self.thinned, inputs.values[altered]))
            vectors = vectors.index_copy(0, tensor(np.flatnonzero(altered), others), others)
        else:
            kept = ~altered | (inputs.positions == 0)
            vectors, copies = lookup(vectors, np.flatnonzero(kept)), inputs.where(kept)
        twins = lookup(self.network.read(vectors, copies), copies.offsets[1:] - 1)
        logits = lookup(states, inputs.offsets[1:] - 1) @ twins.T * TEMPERATURE
        last = pieces.last(1).values
        alike = (last[:, None] == last) & ~np.eye(len(last), dtype=bool)
        own = logits.masked_fill(tensor(alike, logits), 0).log_softmax(1).diagonal()
        return loss - self.settings.contrast * own.mean()


class MorecPretraining(SequencePretraining):
    """The text encoder trains with the network, against one negative at each position."""

    Settings = MorecSettings

    def __init__(self, data: Data, ids: None, settings: MorecSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.encoder = TextEncoder(settings.encoder)
        self.pieces = tokenize(settings.encoder, self.texts, settings.max_pieces)
        self.network = TextNetwork(self.encoder.width, "gelu", settings)
        self.negatives = Negatives(data.train, len(data.items))

    @classmethod
    def estimate_workload(cls, data: Data, ids: None, settings: MorecSettings) -> Workload:
        """The encoder reads each position's item and its negative."""
        tokens = estimate_token_counts(item_texts(data.catalogue), settings.max_pieces).mean()
        encoder_flops = 2 * 6.0 * count_layer_weights(settings.encoder) * tokens
        return count_sequence_workload(data, settings, 2, encoder_flops)

    def learning_rate(self, name: str) -> float:
        s = self.settings
        return s.encoder_rate if name.startswith("encoder.") else s.learning_rate

    def loss(self, batch: Array) -> Tensor:
        inputs, targets = inputs_and_targets(self.windows.take(batch))
        negatives = self.negatives(self.owners[batch][targets.rows])
        items, places = np.unique([inputs.values, targets.values, negatives], return_inverse=True)
        adapted = self.network.adaptor(
            self.encoder.pooled(self.pieces.take(items))[self.settings.pooling]
        )
        read, right, wrong = (lookup(adapted, part) for part in places.reshape(3, -1))
        states = self.network.read(read, inputs)
        margins = torch.stack([-(states * right).sum(1), (states * wrong).sum(1)])
        return F.softplus(margins).sum(0).mean()

    def save_files(self, folder: Path) -> None:
        self._save(folder, "morec", self.encoder, self.network)
