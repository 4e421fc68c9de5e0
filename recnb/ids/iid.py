"""Independent indexing: one new token for each item."""

from recnb.data.dataset import Data
from recnb.ids.base import SchemeSettings, Token, Tokens, new_token


def own_tokens(data: Data, settings: SchemeSettings) -> list[Token]:
    return [new_token(f"IID{number}") for number in settings.shuffled(len(data.items))]


def iid(data: Data, settings: SchemeSettings) -> Tokens:
    return [[token] for token in own_tokens(data, settings)]
