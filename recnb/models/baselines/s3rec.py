"""S3-Rec (Zhou et al. 2020): SASRec, after four self-supervised losses on items and attributes."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.data.attributes import attributes
from recnb.data.dataset import Data
from recnb.models.base import Model
from recnb.models.baselines.base import small_weights
from recnb.models.baselines.sasrec import Sasrec, SasrecSettings
from recnb.models.samples import shuffled_batches, step_rng
from recnb.models.tensors import lookup
from recnb.models.workload import Workload, count_workload
from recnb.ragged import Array, Ragged, offsets_of


class S3recSettings(SasrecSettings):
    pretrain_epochs: int = Field(100, ge=0)
    prefixes: Literal["one", "all"] = "one"
    """What a pre-training epoch takes of each training sequence: a random prefix, or all."""
    pretrain_learning_rate: float = Field(1e-3, gt=0)
    pretrain_batch_size: int = Field(200, ge=1)
    mask_rate: float = Field(0.2, ge=0, le=1)
    aap: float = Field(0.2, ge=0)
    """The weight of predicting the attributes of an item that is shown."""
    mip: float = Field(1.0, ge=0)
    """The weight of predicting a masked item."""
    map: float = Field(1.0, ge=0)
    """The weight of predicting the attributes of a masked item."""
    sp: float = Field(0.5, ge=0)
    """The weight of predicting a masked span."""

    def get_pretraining_settings(self) -> Self:
        changes = {
            "epochs": self.pretrain_epochs,
            "batch_size": self.pretrain_batch_size,
            "learning_rate": self.pretrain_learning_rate,
            "validate_every": None,
        }
        return self.model_copy(update=changes)


class S3rec(Sasrec):
    Settings: ClassVar[type[S3recSettings]] = S3recSettings

    @classmethod
    def check(cls, data: Data) -> None:
        attributes(data, "S3-Rec")

    @classmethod
    def count_attributes(cls, data: Data) -> int:
        return int(attributes(data, "S3-Rec").values.max()) + 1

    @classmethod
    def estimate_workload(cls, data: Data, ids: None, settings: S3recSettings) -> Workload:
        """Pre-training reads each prefix four times, and scores all attributes at each position."""
        train, width = data.train, settings.width
        prefix_count = len(train.values if settings.prefixes == "all" else train)
        positions = prefix_count * np.minimum(train.positions + 1, settings.max_history).mean()
        position_flops = 6 * width * (4 * 12 * width * settings.layers + cls.count_attributes(data))
        first = count_workload(
            settings.get_pretraining_settings(), prefix_count, positions * position_flops
        )
        if getattr(settings, "zero_shot", False):
            return first
        second = super().estimate_workload(data, ids, settings)
        return Workload(first.steps + second.steps, first.flops + second.flops)

    def pretraining(self, data: Data) -> Model | None:
        return Pretraining(data, self) if self.settings.pretrain_epochs else None


class Pretraining(Model):
    """Trains the item embeddings and the encoder of `model`, reading in both directions."""

    def __init__(self, data: Data, model: S3rec) -> None:
        settings, width = model.settings, model.settings.width
        super().__init__(data, None, settings.get_pretraining_settings(), 0)
        self.sequences = data.train
        self.items, self.encoder, self.negatives = model.items, model.encoder, model.negatives
        self.mask = nn.Parameter(0.02 * torch.randn(1, width))
        self.add_attributes(data)
        self.heads = nn.ModuleDict(
            {name: nn.Linear(width, width) for name in ("aap", "mip", "map", "sp")}
        )
        small_weights(self.heads)

    def add_attributes(self, data: Data) -> None:
        self.set_attributes(attributes(data, "S3-Rec"))
        self.embeddings = nn.Parameter(0.02 * torch.randn(len(self.bias), self.settings.width))

    def set_attributes(self, held: Ragged) -> None:
        self.attributes, holders = held, np.bincount(held.values)
        # Without this bias, the first thousands of steps go into learning that attributes are rare.
        odds = (holders + 0.5) / (len(held) - holders + 0.5)
        self.bias = nn.Parameter(torch.as_tensor(np.log(odds), dtype=torch.float32))

    def attribute_vectors(self) -> Tensor:
        return self.embeddings

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        ends = np.arange(len(self.sequences.values))
        if self.settings.prefixes == "one":
            ends = self.sequences.starts + rng.integers(self.sequences.lengths)
        return [ends[rows] for rows in shuffled_batches(len(ends), self.settings, rng)]

    def _attribute_loss(self, head: str, states: Tensor, items: Array) -> Tensor:
        """Binary cross-entropy over all attributes: Σ softplus(logit) less the true logits."""
        queries, held = self.heads[head](states), self.attributes.take(items)
        vectors = self.attribute_vectors()
        true = (lookup(queries, held.rows) * lookup(vectors, held.values)).sum()
        true = true + lookup(self.bias, held.values).sum()
        return F.softplus(torch.addmm(self.bias, queries, vectors.T)).sum() - true

    def _contrast(self, head: str, states: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
        queries = self.heads[head](states)
        right, wrong = (torch.sigmoid((queries * other).sum(1)) for other in (right, wrong))
        return F.softplus(wrong - right).sum()

    def _spans(self, prefixes: Ragged, mask: int) -> list[Array]:
        """Each prefix without a span, the span alone, and a span from elsewhere in its place."""
        rng, rows, corpus = step_rng(), prefixes.rows, self.sequences.values
        lengths = rng.integers(1, np.maximum(prefixes.lengths // 2, 1), endpoint=True)
        within = prefixes.positions - rng.integers(prefixes.lengths - lengths, endpoint=True)[rows]
        inside = (within >= 0) & (within < lengths[rows])
        foreign = corpus[
            (rng.integers(len(corpus), size=len(prefixes))[rows] + within) % len(corpus)
        ]
        return [
            np.where(inside, mask, prefixes.values),
            np.where(inside, prefixes.values, mask),
            np.where(inside, foreign, mask),
        ]

    def losses(self, batch: Array) -> dict[str, Tensor]:
        """The four losses, summed over the prefixes that end at the places in `batch`."""
        lengths = np.minimum(self.sequences.positions[batch] + 1, self.settings.max_history)
        prefixes, mask = (
            Ragged.cut(self.sequences.values, batch + 1 - lengths, lengths),
            len(self.items),
        )
        items, ends = prefixes.values, prefixes.offsets[1:] - 1
        masked = step_rng().random(len(items)) < self.settings.mask_rate
        masked[ends] = True

        # All four versions of the prefixes go through the encoder together.
        versions = np.concatenate([np.where(masked, mask, items), *self._spans(prefixes, mask)])
        together = Ragged(versions, offsets_of(np.tile(lengths, 4)))
        vectors = lookup(torch.cat([self.items, self.mask]), versions)
        states, *spans = self.encoder(vectors, together, causal=False).chunk(4)
        shown, hidden = (
            lookup(states, np.flatnonzero(~masked)),
            lookup(states, np.flatnonzero(masked)),
        )
        negatives = self.negatives(self.sequences.rows[batch][prefixes.rows[masked]])
        return {
            "aap": self._attribute_loss("aap", shown, items[~masked]),
            "mip": self._contrast(
                "mip", hidden, lookup(self.items, items[masked]), lookup(self.items, negatives)
            ),
            "map": self._attribute_loss("map", hidden, items[masked]),
            "sp": self._contrast("sp", *(lookup(span, ends) for span in spans)),
        }

    def loss(self, batch: Array) -> Tensor:
        weighted = [
            getattr(self.settings, name) * loss for name, loss in self.losses(batch).items()
        ]
        return torch.stack(weighted).sum() / len(batch)
