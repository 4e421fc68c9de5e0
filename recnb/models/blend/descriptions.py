"""What is known of each item besides its number: tokens that it shares, and a text vector."""

import re
from collections import Counter

from recnb.data.dataset import Data
from recnb.ids.cid import CidSettings, cluster_tree
from recnb.ragged import Array, Ragged
from recnb.text.texts import item_texts
from recnb.text.vectors import text_vectors
from recnb.text.whitening import Whitening

MAX_WORDS = 64


def words(data: Data) -> Ragged:
    """The distinct words of each item's text that some other item has too."""
    rows = [
        list(dict.fromkeys(re.findall(r"\w+", text.casefold())))[:MAX_WORDS]
        for text in item_texts(data.catalogue)
    ]
    holders = Counter(word for row in rows for word in row)
    numbers = {word: n for n, word in enumerate(w for w, count in holders.items() if count > 1)}
    return Ragged.from_lists([[numbers[word] for word in row if word in numbers] for row in rows])


def clusters(data: Data) -> Ragged:
    """The clusters of CID's tree that each item lies in."""
    rows: list[list[int]] = [[] for _ in data.items]
    settings = CidSettings(n=10, k=max(100, len(data.items) // 500), seed=0)
    for number, items in enumerate(cluster_tree(data, settings).values()):
        for item in items.tolist():
            rows[item].append(number)
    return Ragged.from_lists(rows)


def text_axes(data: Data, encoder: str, width: int, length: int) -> Array:
    """Whitened text vectors of unit length."""
    vectors = text_vectors(item_texts(data.catalogue), encoder, "mean", length)
    return Whitening.of(vectors, width).directions(vectors)
