"""Hybrid indexing: two schemes joined end to end."""

from recnb.data.dataset import Data
from recnb.ids.base import Tokens
from recnb.ids.cid import CidSettings, cid
from recnb.ids.iid import iid
from recnb.ids.semid import SemidSettings, category_tokens
from recnb.ids.sid import SidSettings, sid


class SemidCidSettings(SemidSettings, CidSettings):
    pass


class OrderedSettings(SemidCidSettings):
    cid_first: bool = False
    """The authors' code has this order under the name SemID+CID."""


def _join(first: Tokens, second: Tokens) -> Tokens:
    return [head + tail for head, tail in zip(first, second, strict=True)]


def _categories(data: Data, settings: SemidSettings) -> Tokens:
    return [tokens or [] for tokens in category_tokens(data, settings)]


def sid_iid(data: Data, settings: SidSettings) -> Tokens:
    return _join(sid(data, settings), iid(data, settings))


def cid_iid(data: Data, settings: CidSettings) -> Tokens:
    return _join([tokens[:-1] for tokens in cid(data, settings)], iid(data, settings))


def semid_iid(data: Data, settings: SemidSettings) -> Tokens:
    return _join(_categories(data, settings), iid(data, settings))


def semid_cid(data: Data, settings: OrderedSettings) -> Tokens:
    if settings.cid_first:
        return cid_semid(data, settings)
    return _join(_categories(data, settings), cid(data, settings))


def cid_semid(data: Data, settings: SemidCidSettings) -> Tokens:
    categories = _categories(data, settings)
    return _join(cid(data, settings), categories)
