"""Semantic indexing: an item's path in the category tree."""

import re
from collections import Counter

from recnb.data.attributes import Path, category_paths
from recnb.data.dataset import Data
from recnb.ids.base import SchemeSettings, Token, Tokens, new_token
from recnb.ids.iid import own_tokens

OTHER_SCHEMES_LABELS = re.compile(r"(IID|c)?[\d-]+")


class SemidSettings(SchemeSettings):
    tree: bool = True
    """A token for each place in the hierarchy; otherwise one for each category name."""


def _name(places: set[Path]) -> dict[Path, Token]:
    """A readable token for each place: its last name, numbered where several would read alike."""
    labels = {place: re.sub(r"\s+", "_", place[-1]) for place in sorted(places)}
    holders = Counter(labels.values())
    taken, counted, tokens = set(holders), Counter[str](), {}
    for place, label in labels.items():
        text = label
        if holders[label] > 1 or OTHER_SCHEMES_LABELS.fullmatch(label):
            while text in taken:
                counted[label] += 1
                joint = "_" if OTHER_SCHEMES_LABELS.fullmatch(f"{label}1") else ""
                text = f"{label}{joint}{counted[label]}"
            taken.add(text)
        tokens[place] = new_token(text)
    return tokens


def category_tokens(data: Data, settings: SemidSettings) -> list[list[Token] | None]:
    """Each item's categories from coarse to fine, or None if it has none."""
    paths = category_paths(data, "SemID")
    places = {
        path: [path[0 if settings.tree else depth : depth + 1] for depth in range(len(path))]
        for path in set(paths)
        if path is not None
    }
    tokens = _name(set().union(*places.values()))
    return [None if path is None else [tokens[place] for place in places[path]] for path in paths]


def semid(data: Data, settings: SemidSettings) -> Tokens:
    """The categories, then a counter among the items that share them."""
    prefixes, own = category_tokens(data, settings), own_tokens(data, settings)
    ids = [[token] for token in own]
    counted: Counter[tuple[Token, ...]] = Counter()
    for item in settings.shuffled(len(ids)):
        if (prefix := prefixes[item]) is not None:
            counted[tuple(prefix)] += 1
            ids[item] = [*prefix, new_token(counted[tuple(prefix)])]
    return ids
