"""Learned IDs: an item's vector, quantised level by level, and a counter among those alike."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, field_serializer, field_validator
from scipy import sparse
from threadpoolctl import threadpool_limits
lazy from sklearn.utils.extmath import randomized_svd

from recnb.code import code_digest
from recnb.data.dataset import Data
from recnb.data.matrices import unit_rows
from recnb.digest import digest
from recnb.errors import RecnbError
from recnb.files import cached_arrays
from recnb.hub import MINILM, ModelName
from recnb.ids import quantisers, spectral
from recnb.ids.base import SchemeSettings, Tokens, new_token
from recnb.ragged import Array
from recnb.text.texts import has_text, item_texts, require_text
from recnb.text.whitening import Whitening
lazy from recnb.text.vectors import text_vectors

WIDTH, MAX_PIECES = 64, 64


class KmeansSettings(SchemeSettings):
    vectors: Any = "auto"
    """`text`, `collaborative`, `both`, or a DataFrame by item. `auto` takes all that there is."""
    encoder: ModelName = MINILM
    """For CoWPiRec's vectors, what `recnb.pretrain` returned."""
    pooling: Literal["cls", "mean"] = "mean"
    levels: int = Field(3, ge=1, le=26)
    codes: int = Field(256, ge=2)

    @field_validator("vectors")
    @classmethod
    def _known(cls, value: Any) -> Any:
        kinds = ("auto", "text", "collaborative", "both")
        if not isinstance(value, pd.DataFrame) and not (isinstance(value, str) and value in kinds):
            raise ValueError(f"must be one of {', '.join(kinds)}, or a DataFrame indexed by item")
        return value

    @field_serializer("vectors")
    def _named(self, value: Any) -> str:
        return value if isinstance(value, str) else "given"

    def fit(self, vectors: Array) -> quantisers.Quantiser:
        return quantisers.fit_kmeans(vectors, self.levels, self.codes, self.seed)


class VaeSettings(KmeansSettings):
    steps: int = Field(1500, ge=3)

    def fit(self, vectors: Array) -> quantisers.Quantiser:
        return quantisers.fit_vae(vectors, self.levels, self.codes, self.seed, self.steps)


Describe = Callable[[pd.DataFrame], Array]
"""From the catalogue of any items, new ones too, to their vectors."""


def _collaborative(data: Data) -> Describe:
    """The main axes of who chose what. An item without training events is at the origin."""
    links = spectral.incidence(data)
    items, users = (sparse.diags_array((links.sum(axis=a) + 1) ** -0.5) for a in (1, 0))
    with threadpool_limits(1):
        axes, sizes, _ = randomized_svd(items @ links @ users, WIDTH, random_state=0)
    table = pd.DataFrame(unit_rows(axes * sizes), data.items)
    return lambda catalogue: table.reindex(catalogue.index, fill_value=0).to_numpy()


def _textual(data: Data, settings: KmeansSettings) -> Describe:
    def raw(catalogue: pd.DataFrame) -> Array:
        return text_vectors(item_texts(catalogue), settings.encoder, settings.pooling, MAX_PIECES)

    require_text(data, "an ID from text vectors")
    whiten = Whitening.of(raw(data.catalogue), WIDTH).directions
    return lambda catalogue: whiten(raw(catalogue))


def _given(table: pd.DataFrame) -> Describe:
    def describe(catalogue: pd.DataFrame) -> Array:
        keyed = table.select_dtypes("number").set_axis(table.index.astype("str"))
        if keyed.shape[1] < max(1, table.shape[1]) or keyed.index.has_duplicates:
            raise RecnbError("vectors must have one row for each item, and only numbers in it")
        rows = keyed.reindex(catalogue.index).to_numpy(float)
        if (bad := ~np.isfinite(rows).all(1)).any():
            raise RecnbError(f"vectors has no whole row for the item {catalogue.index[bad][0]!r}")
        return rows

    return describe


@dataclass(frozen=True)
class Coder:
    """Gives IDs to items one lot after another, and never changes those given before."""

    parts: list[Describe]
    quantiser: quantisers.Quantiser
    settings: KmeansSettings

    def __call__(self, catalogue: pd.DataFrame, earlier: Tokens) -> Tokens:
        codes = quantisers.codes_of(_vectors(self.parts, catalogue), self.quantiser).tolist()
        ids = [
            [new_token(f"{ascii_lowercase[level]}{code}") for level, code in enumerate(row)]
            for row in codes
        ]
        counted = Counter(tuple(tokens[:-1]) for tokens in earlier)
        for item in self.settings.shuffled(len(ids)):
            counted[prefix := tuple(ids[item])] += 1
            ids[item].append(new_token(counted[prefix]))
        return ids


def _vectors(parts: list[Describe], catalogue: pd.DataFrame) -> Array:
    return np.hstack([describe(catalogue) for describe in parts], dtype=np.float32)


def coder(data: Data, settings: KmeansSettings) -> Coder:
    kind = settings.vectors
    if isinstance(kind, pd.DataFrame):
        parts = [_given(kind)]
    else:
        parts = [_collaborative(data)] if kind != "text" else []
        if kind in ("text", "both") or (kind == "auto" and has_text(data.catalogue)):
            parts.append(_textual(data, settings))
    vectors = _vectors(parts, data.catalogue)
    key = digest(vectors, settings.model_dump(), code_digest(quantisers.__name__))
    return Coder(parts, cached_arrays("quantisers", key, lambda: settings.fit(vectors)), settings)
