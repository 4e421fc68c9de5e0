"""Random indexing: a random number, split into pieces."""

import numpy as np

from recnb.data.dataset import Data
from recnb.ids.base import Tokens
from recnb.ids.pieces import PieceSettings, split_numbers


def rid(data: Data, settings: PieceSettings) -> Tokens:
    """Numbers come from the paper's [1000, 30000), widened for catalogues that outgrow it."""
    count = len(data.items)
    numbers = np.random.default_rng([settings.seed, 1]).choice(max(29_000, count), count, False)
    return split_numbers(1000 + numbers, settings.tokenizer)
