"""Title indexing: the title, split into pieces."""

from collections import Counter

from recnb.data.dataset import Data
from recnb.ids.base import Token, Tokens, new_token
from recnb.ids.iid import own_tokens
from recnb.ids.pieces import PieceSettings, split_texts


def tid(data: Data, settings: PieceSettings) -> Tokens:
    """Items that share a title end in a counter, and one without a title gets its own token."""
    ids = split_texts(data.require("title", "TID").fillna("").tolist(), settings.tokenizer)
    holders = Counter(map(tuple, ids))
    counted: Counter[tuple[Token, ...]] = Counter()
    own = own_tokens(data, settings)
    for item in settings.shuffled(len(ids)):
        title = tuple(ids[item])
        if not title:
            ids[item].append(own[item])
        elif holders[title] > 1:
            counted[title] += 1
            ids[item].append(new_token(counted[title]))
    return ids
