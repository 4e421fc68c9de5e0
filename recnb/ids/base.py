"""What a scheme produces, and the checked form that models read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from recnb.data.catalogue import new_items
from recnb.data.dataset import Data
from recnb.data.read import Table
from recnb.digest import digest
from recnb.errors import RecnbError
from recnb.ragged import Array, Ragged
from recnb.settings import Settings


class Token(NamedTuple):
    text: str
    piece: bool = False
    """True for a piece of T5's vocabulary, False for a new token."""


Tokens = list[list[Token]]
"""One ID for each item, in the order of `Data.items`."""


def new_token(label: object) -> Token:
    return Token(f"<{label}>")


Coder = Callable[[pd.DataFrame, Tokens], Tokens]
"""Gives IDs to the items of a catalogue, besides those that were given earlier."""


class SchemeSettings(Settings):
    seed: int = Field(0, ge=0)
    """Seeds whatever the scheme leaves to chance, such as leaf counters."""

    @classmethod
    def chosen(cls, data: Data, settings: dict[str, Any]) -> dict[str, Any]:
        """`settings` with a value for each number that is left at "auto"."""
        return settings

    def shuffled(self, count: int) -> Array:
        return np.random.default_rng([self.seed, 1]).permutation(count)


@dataclass(frozen=True, eq=False, repr=False)
class Ids:
    """What `recnb.index` returns: a distinct token sequence for every item."""

    scheme: str
    settings: dict[str, Any]
    items: pd.Index
    tokens: Ragged
    """Each item's ID, as places in `vocabulary`."""
    vocabulary: list[Token]
    source: str
    """A digest of the training events that the IDs were built from."""
    coder: Coder | None = None

    @classmethod
    def build(
        cls, scheme: str, settings: dict[str, Any], items: pd.Index, ids: Tokens, source: str
    ) -> Ids:
        places: dict[Token, int] = {}
        owners: dict[Sequence[int], str] = {}
        for item, tokens in zip(items.tolist(), ids, strict=True):
            if not tokens:
                raise RecnbError(f"the ID of item {item!r} is empty")
            row = tuple([places.setdefault(token, len(places)) for token in tokens])
            if (owner := owners.setdefault(row, item)) != item:
                text = " ".join(token.text for token in tokens)
                raise RecnbError(f"items {owner!r} and {item!r} have the same ID, {text!r}")
        return cls(scheme, settings, items, Ragged.from_lists(list(owners)), list(places), source)

    def with_items(self, catalogue: Table) -> Ids:
        """These IDs unchanged, and one for each new item of `catalogue`; learned schemes only."""
        if self.coder is None:
            raise RecnbError(
                "only IDs that index has just made by rq-kmeans or rq-vae take new items"
            )
        new = new_items(catalogue, self.items)
        ids = [[self.vocabulary[token] for token in row] for row in self.tokens]
        items, ids = self.items.append(new.index), ids + self.coder(new, ids)
        return replace(Ids.build(self.scheme, self.settings, items, ids, ""), coder=self.coder)

    @property
    def digest(self) -> str:
        tokens = (self.tokens.values, self.tokens.offsets)
        return digest(self.scheme, self.settings, self.vocabulary, *tokens)

    @property
    def mean_length(self) -> float:
        return float(self.tokens.lengths.mean())

    def __getitem__(self, item: str) -> str:
        """An item's tokens, joined by spaces."""
        row = self.tokens.take(np.array([self.items.get_loc(item)]))
        return " ".join(self.vocabulary[token].text for token in row.values)

    def to_frame(self) -> pd.DataFrame:
        """One row per item, sorted by key: item, and id (its tokens joined by spaces)."""
        texts = np.array([token.text for token in self.vocabulary], dtype=object)
        frame = pd.DataFrame({"item": self.items, "id": [" ".join(texts[r]) for r in self.tokens]})
        return frame.sort_values("item", ignore_index=True)

    def summary(self) -> pd.Series:
        facts = {
            "items": f"{len(self.items):,}",
            "distinct tokens": f"{len(self.vocabulary):,}",
            "new tokens": f"{sum(not token.piece for token in self.vocabulary):,}",
            "mean length": f"{self.mean_length:.2f}",
            "longest": f"{self.tokens.lengths.max()}",
        }
        return pd.Series(facts, name=self.scheme)

    def __repr__(self) -> str:
        return f"Ids({self.scheme}: {'; '.join(f'{k} {v}' for k, v in self.summary().items())})"

    def _repr_html_(self) -> str:
        return self.summary().to_frame().to_html() + self.to_frame().head().to_html(index=False)
