"""The default model, `blend`.

A network reads the history and scores every item. For its best items, a ranker then weighs those
scores against neighbours in the training events, likeness of text, and the history's own items.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from safetensors.numpy import load_file, save_file
from torch import Tensor

from recnb.data.dataset import Data
from recnb.hub import MINILM, ModelName
from recnb.metrics import Seen
from recnb.models.base import Metric
from recnb.models.best import best_columns
from recnb.models.blend import descriptions
from recnb.models.blend.evidence import Evidence
from recnb.models.blend.network import Network
from recnb.models.blend.ranker import Ranker
from recnb.models.dot_product import DotProduct
from recnb.models.samples import inputs_and_targets, shuffled_batches, validation_sample, windows
from recnb.models.sampling import SoftmaxSettings
from recnb.models.tensors import lookup, tensor
from recnb.models.transformer import TransformerSettings
from recnb.models.tree_softmax import ItemSoftmax
from recnb.ragged import Array, Ragged
from recnb.text.encoder import EncoderSettings, encoder_checksums
from recnb.text.texts import has_text

DESCRIPTIONS = "descriptions.safetensors"


class BlendSettings(TransformerSettings, SoftmaxSettings, EncoderSettings):
    epochs: int = Field(10, ge=1)
    learning_rate: float = Field(0.01, gt=0)
    weight_decay: float = Field(0.3, ge=0)
    beta2: float = Field(0.99, ge=0, lt=1)
    validate_every: int | None = Field(None, ge=1)
    select_by: Metric = "NDCG@10"
    max_epoch_steps: int | None = Field(128, ge=1)
    layers: int = Field(1, ge=1)
    dropout: float = Field(0.4, ge=0, lt=1)

    encoder: ModelName = MINILM
    text_width: int = Field(128, ge=0)
    """The main axes of the text vectors that are kept. With 0, no encoder is needed."""
    max_pieces: int = Field(64, ge=3)
    words: bool = True
    clusters: bool = True
    neighbours: bool = True
    candidates: int = Field(100, ge=0, le=10_000)
    """The items that the ranker puts in order. With 0 there is no ranker."""


class Blend(DotProduct):
    Settings = BlendSettings

    def __init__(
        self,
        data: Data,
        ids: None,
        settings: BlendSettings,
        seed: int,
        described: dict[str, Array] | None = None,
    ) -> None:
        super().__init__(data, ids, settings, seed)
        self.described = arrays = described or self._describe(data)
        tokens = {
            name: Ragged(arrays[name], arrays[f"{name} offsets"]) for name in ("words", "clusters")
        }
        items, text = len(data.items), arrays["text"]
        self.windows, _ = windows(data.train, settings.max_history)
        used = {name: rows for name, rows in tokens.items() if len(rows.values)}
        self.network = Network(items, used, text, settings)
        self.softmax = ItemSoftmax(items, data.train, settings)
        self.evidence = Evidence(data.train, items, text, tokens["words"], settings.neighbours)
        self.ranker = Ranker(2 + self.evidence.width)

    def _describe(self, data: Data) -> dict[str, Array]:
        s, none = self.settings, Ragged.from_lists([[]] * len(data.items))
        words = descriptions.words(data) if s.words else none
        clusters = descriptions.clusters(data) if s.clusters and len(data.items) > 1 else none
        text = np.zeros((len(data.items), 0), np.float32)
        if s.text_width and has_text(data.catalogue):
            text = descriptions.text_axes(data, s.encoder, s.text_width, s.max_pieces)
        return {
            "text": text,
            **{"words": words.values, "words offsets": words.offsets},
            **{"clusters": clusters.values, "clusters offsets": clusters.offsets},
        }

    @classmethod
    def outside_inputs(cls, settings: BlendSettings, data: Data) -> dict[str, Any]:
        needed = settings.text_width and has_text(data.catalogue)
        return {"encoder": needed and encoder_checksums(settings.encoder)}

    def save_files(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        save_file(self.described, folder / DESCRIPTIONS)

    @classmethod
    def reopen(
        cls, data: Data, ids: None, settings: BlendSettings, seed: int, folder: Path
    ) -> Self:
        return cls(data, ids, settings, seed, load_file(folder / DESCRIPTIONS))

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        return shuffled_batches(len(self.windows), self.settings, rng)

    def loss(self, batch: Array) -> Tensor:
        inputs, targets = inputs_and_targets(self.windows.take(batch))
        items = self.network.item_vectors()
        states = self.network.encoder(lookup(items, inputs.values), inputs)
        return self.softmax(states, items, targets.values)

    def item_vectors(self) -> Tensor:
        return self.network.item_vectors()

    def user_vectors(self, histories: Ragged, users: Array) -> Tensor:
        items = self.kept(self.item_vectors)
        states = self.network.encoder(lookup(items, histories.values), histories)
        return lookup(states, histories.offsets[1:] - 1)

    def _first_stage(self, histories: Ragged) -> Iterator[tuple[Array, Tensor]]:
        """Rows of `histories`, with the log-probability of every item."""
        strangers = np.full(len(histories), -1)
        for rows, scores in super().scores(histories, strangers, 1, "keep"):
            yield rows, scores.log_softmax(1)

    def _candidates(self, histories: Ragged, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The best items of the first stage and of the neighbours, and the features of each."""
        count = min(self.settings.candidates, scores.shape[1])
        items = best_columns(self.evidence.lifted(histories, scores), count)
        own = scores.gather(1, items)
        first = torch.stack([own, own - own.amax(1, keepdim=True)], 2)
        return items, torch.cat([first, self.evidence(histories, items)], 2)

    @torch.no_grad()
    def examples(self, histories: Ragged, targets: Array) -> tuple[Array, Tensor, Tensor]:
        """The rows whose target is a candidate, their candidates' features, and its place."""
        kept, features, places = [], [], []
        for rows, scores in self._first_stage(histories):
            items, found = self._candidates(histories.take(rows), scores)
            hit, place = torch.nonzero(items == tensor(targets[rows, None], items), as_tuple=True)
            kept.append(rows[hit.cpu().numpy()])
            features.append(found[hit])
            places.append(place)
        return np.concatenate(kept), torch.cat(features), torch.cat(places)

    def calibrate(self, data: Data) -> None:
        """Fit the ranker to the validation targets, which the network has not learned."""
        if self.settings.candidates:
            histories, targets = data.held_out("valid")
            users = validation_sample(len(targets))
            self.ranker.fit(*self.eval().examples(histories.take(users), targets[users])[1:])

    def scores(
        self, histories: Ragged, users: Array, k: int, seen: Seen
    ) -> Iterator[tuple[Array, Tensor]]:
        for rows, scores in self._first_stage(histories):
            if self.settings.candidates:
                items, features = self._candidates(histories.take(rows), scores)
                ranked = self.ranker(features)
                # The candidates keep their joint probability, and the ranker shares it out anew.
                ranked += features[..., 0].logsumexp(1, True) - ranked.logsumexp(1, True)
                scores.scatter_(1, items, ranked)
            yield rows, scores
