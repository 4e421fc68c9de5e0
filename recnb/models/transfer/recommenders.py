"""Recommenders that know an item by its text alone: CoWPiRec, SASRec_T, UniSRec, ZESRec, MoRec."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from safetensors.numpy import load_file, save_file
from torch import Tensor
from torch.nn import functional as F

from recnb.data.dataset import Data
from recnb.errors import RecnbError
from recnb.hub import ModelName
from recnb.metrics import Seen
from recnb.models.base import Metric
from recnb.models.baselines.base import BaselineSettings
from recnb.models.dot_product import DotProduct
from recnb.models.samples import inputs_and_targets, shuffled_batches, windows
from recnb.models.sampling import SoftmaxSettings
from recnb.models.tensors import lookup, register, tensor
from recnb.models.transfer.network import (
    BERT_WIDTH,
    TEMPERATURE,
    Adaptor,
    NetworkSettings,
    TextNetwork,
)
from recnb.models.transfer.source import ReadsText, Source
from recnb.models.tree_softmax import ItemSoftmax
from recnb.models.workload import Workload, count_scored_items, count_sequence_workload
from recnb.ragged import Array, Ragged
from recnb.text.encoder import EncoderSettings, Pooling
from recnb.text.texts import item_texts
from recnb.text.vectors import text_vectors
from recnb.text.whitening import Whitening

VECTORS = "vectors.safetensors"
SPREAD = 0.3
"""The standard deviation of whitened vectors, near that of an encoder's raw states."""


class TextSettings(BaselineSettings, NetworkSettings, SoftmaxSettings, EncoderSettings):
    epochs: int = Field(300, ge=1)
    select_by: Metric = "NDCG@10"
    select_seen: Seen = "keep"

    pooling: Pooling = "cls"
    whiten: bool = False
    """Whiten the item vectors, unless a pre-trained network reads them."""
    temperature: float = Field(TEMPERATURE, gt=0)
    """Divides the cosines."""
    zero_shot: bool = False
    """Do not train on this data."""
    similarity: Literal["dot", "cosine"] = "dot"
    """Between an item and the mean of a history, where there is no network."""


class TransferSettings(TextSettings):
    pretrained: ModelName
    """What `recnb.pretrain` returned, or its folder. It decides the encoder."""


class TextSasrec(ReadsText, DotProduct):
    """SASRec_T: an adaptor and a sequence reader on frozen vectors. Zero-shot, it has neither."""

    Settings: ClassVar[type[TextSettings]] = TextSettings
    vectors: Tensor

    def __init__(
        self, data: Data, ids: None, settings: TextSettings, seed: int, saved: Array | None = None
    ) -> None:
        super().__init__(data, ids, settings, seed)
        self.encoded = self._encode(data.catalogue) if saved is None else saved
        raw = not settings.whiten or self.inherits_network(settings.zero_shot)
        self.whitening = None if raw else Whitening.of(self.encoded)
        register(self, vectors=self._inputs(self.encoded))
        self.windows, _ = windows(data.train, settings.max_history)
        self.softmax = ItemSoftmax(len(data.items), data.train, settings)
        adaptor = self.adaptor(settings)
        self.network = adaptor and TextNetwork(
            self.vectors.shape[1], adaptor, settings, settings.temperature
        )
        if saved is None:
            self.start()

    @classmethod
    def adaptor(cls, settings: TextSettings) -> Adaptor | None:
        return None if settings.zero_shot else "experts"

    @classmethod
    def inherits_network(cls, zero_shot: bool) -> bool:
        return False

    @classmethod
    def estimate_workload(cls, data: Data, ids: None, settings: TextSettings) -> Workload:
        """Every step adapts the whole catalogue."""
        if settings.zero_shot:
            return Workload()
        experts = settings.experts if cls.adaptor(settings) == "experts" else 1
        step_flops = 4 * len(data.items) * BERT_WIDTH * experts * settings.width
        return count_sequence_workload(
            data, settings, count_scored_items(data, settings), step_flops=step_flops
        )

    def start(self) -> None:
        """Take over pre-trained weights, if there are any."""

    def _encode(self, catalogue: pd.DataFrame) -> Array:
        return text_vectors(item_texts(catalogue), self.settings.encoder, self.settings.pooling)

    def _inputs(self, vectors: Array) -> Array:
        if not self.whitening:
            return vectors
        return (SPREAD * self.whitening.on_own_axes(vectors)).astype(np.float32)

    def save_files(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        save_file({"vectors": self.encoded}, folder / VECTORS)

    @classmethod
    def reopen(cls, data: Data, ids: None, settings: TextSettings, seed: int, folder: Path) -> Self:
        return cls(data, ids, settings, seed, load_file(folder / VECTORS)["vectors"])

    def with_items(self, catalogue: pd.DataFrame) -> Self:
        wider = copy.deepcopy(self)
        new = self._inputs(self._encode(catalogue))
        wider.vectors = torch.cat([self.vectors, tensor(new, self.vectors)])
        return wider.eval()

    @property
    def trains(self) -> bool:
        return not self.settings.zero_shot

    @property
    def history_limit(self) -> int:
        return self.settings.max_history if self.network else np.iinfo(np.int32).max

    def item_vectors(self) -> Tensor:
        if self.network:
            return self.network.as_targets(self.network.adaptor(self.vectors))
        return F.normalize(self.vectors) if self.settings.similarity == "cosine" else self.vectors

    def user_vectors(self, histories: Ragged, users: Array) -> Tensor:
        if not self.network:
            items, starts = (tensor(a, self.vectors) for a in (histories.values, histories.starts))
            return F.embedding_bag(items, self.item_vectors(), starts)
        read, places = np.unique(histories.values, return_inverse=True)
        adapted = lookup(self.network.adaptor(lookup(self.vectors, read)), places)
        return lookup(self.network.read(adapted, histories), histories.offsets[1:] - 1)

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        return shuffled_batches(len(self.windows), self.settings, rng)

    def loss(self, batch: Array) -> Tensor:
        assert self.network
        inputs, targets = inputs_and_targets(self.windows.take(batch))
        adapted = self.network.adaptor(self.vectors)
        states = self.network.read(lookup(adapted, inputs.values), inputs)
        return self.softmax(states, self.network.as_targets(adapted), targets.values)


class Transferred(TextSasrec):
    """A text model that starts from the result of `recnb.pretrain` with the same `method`."""

    Settings = TransferSettings
    method: ClassVar[str]

    @classmethod
    def inherited(cls, source: Source, zero_shot: bool) -> dict[str, Any]:
        """The settings that the pre-training has decided."""
        network = {"pooling": source.pooling, **source.shape}
        return {"encoder": source.encoder} | (network if cls.inherits_network(zero_shot) else {})

    @classmethod
    def parse_settings(cls, values: dict[str, Any], name: str) -> Any:
        if values.get("pretrained") is None:
            raise RecnbError(f"{name} needs pretrained=recnb.pretrain(domains, {cls.method!r})")
        given = TransferSettings.parse(values, name)
        source = Source.open(given.pretrained)
        if source.method != cls.method:
            raise RecnbError(f"{name} cannot start from the pre-training of {source.method}")
        fixed = cls.inherited(source, given.zero_shot)
        for key in fixed.keys() & values.keys():
            if values[key] != fixed[key]:
                raise RecnbError(f"{key}={values[key]!r}, but pre-training had {fixed[key]!r}")
        place = {"pretrained": str(source.folder.absolute())}
        return TransferSettings.parse({"pooling": source.pooling} | values | fixed | place, name)

    @classmethod
    def outside_inputs(cls, settings: TextSettings, data: Data) -> dict[str, Any]:
        assert isinstance(settings, TransferSettings)
        source = Source.open(settings.pretrained)
        return super().outside_inputs(settings, data) | {"pretrained": source.checksums()}

    def start(self) -> None:
        if self.network and self.inherits_network(self.settings.zero_shot):
            self.network.load_state_dict(Source.open(self.settings.pretrained).weights())


class Cowpirec(Transferred):
    """SASRec_T on the vectors of an encoder that was pre-trained on the word graph."""

    method = "cowpirec"


class Zesrec(Transferred):
    """Its whole pre-trained network is fine-tuned."""

    method = "zesrec"

    @classmethod
    def adaptor(cls, settings: TextSettings) -> Adaptor:
        return "linear"

    @classmethod
    def inherits_network(cls, zero_shot: bool) -> bool:
        return True


class Unisrec(Zesrec):
    """Of its pre-trained network, only the adaptor and the input's norm are fine-tuned."""

    method = "unisrec"

    @classmethod
    def adaptor(cls, settings: TextSettings) -> Adaptor:
        return "experts"

    def start(self) -> None:
        assert self.network
        super().start()
        for name, parameter in self.network.reader.named_parameters():
            parameter.requires_grad_(name.startswith("input_norm"))


class Morec(Transferred):
    """Zero-shot, its pre-trained network. Fine-tuned, SASRec_T on the encoder that it trained."""

    method = "morec"

    @classmethod
    def adaptor(cls, settings: TextSettings) -> Adaptor:
        return "gelu" if settings.zero_shot else "experts"

    @classmethod
    def inherits_network(cls, zero_shot: bool) -> bool:
        return zero_shot
