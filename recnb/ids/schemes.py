"""`index`: the registry of schemes, and the checks on a user's own."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pandas.api.types import is_list_like

from recnb.data.dataset import Data
from recnb.errors import RecnbError, unknown
from recnb.ids import hybrid, rq
from recnb.ids.base import Coder, Ids, SchemeSettings, Token, Tokens
from recnb.ids.cid import CidSettings, cid
from recnb.ids.iid import iid
from recnb.ids.pieces import PieceSettings
from recnb.ids.rid import rid
from recnb.ids.semid import SemidSettings, semid
from recnb.ids.sid import SidSettings, sid
from recnb.ids.tid import tid

SCHEMES: dict[str, tuple[type[SchemeSettings], Callable[[Data, Any], Tokens | Coder]]] = {
    "rid": (PieceSettings, rid),
    "tid": (PieceSettings, tid),
    "iid": (SchemeSettings, iid),
    "sid": (SidSettings, sid),
    "cid": (CidSettings, cid),
    "semid": (SemidSettings, semid),
    "sid+iid": (SidSettings, hybrid.sid_iid),
    "cid+iid": (CidSettings, hybrid.cid_iid),
    "semid+iid": (SemidSettings, hybrid.semid_iid),
    "semid+cid": (hybrid.OrderedSettings, hybrid.semid_cid),
    "cid+semid": (hybrid.SemidCidSettings, hybrid.cid_semid),
    "rq-kmeans": (rq.KmeansSettings, rq.coder),
    "rq-vae": (rq.VaeSettings, rq.coder),
}

OwnScheme = Mapping[Any, Sequence[Any]]


def scheme_class(scheme: str) -> type[SchemeSettings]:
    if scheme.lower() not in SCHEMES:
        raise unknown("scheme", scheme, SCHEMES)
    return SCHEMES[scheme.lower()][0]


def _own_tokens(data: Data, scheme: OwnScheme) -> Tokens:
    """Entries for items outside the data, such as those filtered out, are ignored."""
    by_key = {str(item): tokens for item, tokens in scheme.items()}
    items = data.items.tolist()
    if missing := sorted(set(items) - by_key.keys()):
        raise RecnbError(f"the scheme has no ID for {len(missing):,} items, such as {missing[0]!r}")
    for item in items:
        if not is_list_like(by_key[item], allow_sets=False):
            raise RecnbError(f"the ID of {item!r} must be a list of tokens, not {by_key[item]!r}")
    return [[Token(str(token)) for token in by_key[item]] for item in items]


@contextmanager
def _without_collecting() -> Iterator[None]:
    """IDs are many small lists with no cycles, which Python's collector would walk in vain."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@_without_collecting()
def index(data: Data, scheme: str | OwnScheme, /, **settings: Any) -> Ids:
    """Give every item an ID, by the name of a scheme or by a mapping from item key to tokens."""
    if not isinstance(data, Data):
        raise RecnbError(f"index takes the result of recnb.load, not {type(data).__name__}")
    if isinstance(scheme, str):
        name = scheme.lower()
        parsed = scheme_class(name).parse(scheme_class(name).chosen(data, settings), name)
        made = SCHEMES[name][1](data, parsed)
        tokens, coder = (made(data.catalogue, []), made) if callable(made) else (made, None)
        ids = Ids.build(name, parsed.model_dump(), data.items, tokens, data.train_digest)
        return replace(ids, coder=coder)
    if not isinstance(scheme, Mapping):
        raise RecnbError(
            f"a scheme is a name or a dict of token lists, not {type(scheme).__name__}"
        )
    if settings:
        raise RecnbError(
            f"a scheme given as a dict takes no settings, but got {', '.join(settings)}"
        )
    return Ids.build("own", {}, data.items, _own_tokens(data, scheme), data.train_digest)
