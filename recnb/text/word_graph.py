"""The graph of words that occur in items which one user chose."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from recnb.code import code_digest
from recnb.data.dataset import Data
from recnb.data.matrices import counts_of
from recnb.digest import digest
from recnb.errors import RecnbError
from recnb.files import cached_arrays
from recnb.hub import BERT
from recnb.ragged import Array, Ragged
from recnb.text.encoder import tokenize, tokenizer_of
from recnb.text.neighbours import strongest_neighbours
from recnb.text.texts import item_texts, require_text

GRAPH_PIECES = 64


@dataclass(frozen=True, eq=False, repr=False)
class WordGraph:
    """A word is a piece of the encoder's vocabulary. Edges are directed."""

    tokenizer: Any
    neighbours: Array
    """Words × places, strongest first; -1 beyond a word's last neighbour."""
    weights: Array

    def number(self, word: str) -> int:
        pieces = self.tokenizer.tokenize(word) if not word.startswith("##") else [word]
        number = int(self.tokenizer.convert_tokens_to_ids(pieces[0])) if pieces else 0
        if len(pieces) != 1 or self.neighbours[number, 0] < 0:
            how = f"is split into {pieces}" if len(pieces) > 1 else "has no neighbours"
            raise RecnbError(f"{word!r} is not in the word graph: it {how}")
        return number

    def __getitem__(self, word: str) -> pd.Series:
        """The tf-idf weights of a word's neighbours."""
        number = self.number(word)
        known = self.neighbours[number] >= 0
        names = self.tokenizer.convert_ids_to_tokens(self.neighbours[number, known].tolist())
        return pd.Series(self.weights[number, known], names, name=word)

    def __repr__(self) -> str:
        edges = self.neighbours >= 0
        return f"WordGraph({edges[:, 0].sum():,} words, {edges.sum():,} edges)"


def word_graph(data: Data, encoder: str = BERT, neighbours: int = 30) -> WordGraph:
    """The word graph of the training events, in the vocabulary of `encoder`. It is cached."""
    require_text(data, "the word graph")
    tokenizer = tokenizer_of(encoder)
    pieces: Ragged = tokenize(encoder, item_texts(data.catalogue), GRAPH_PIECES, framed=False)
    content = (data.train_digest, pieces.values, pieces.offsets, len(tokenizer), neighbours)

    def build() -> dict[str, Array]:
        owned = counts_of(data.train.distinct(), len(data.items))
        return strongest_neighbours(owned, counts_of(pieces, len(tokenizer)), neighbours)

    key = digest(*content, code_digest(__name__))
    return WordGraph(tokenizer, **cached_arrays("graphs", key, build))
