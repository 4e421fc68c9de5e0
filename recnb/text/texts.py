"""The text of each item."""

import pandas as pd

from recnb.data.dataset import Data
from recnb.errors import MissingInput

FIELDS = ("title", "categories", "tags", "brand")


def has_text(catalogue: pd.DataFrame) -> bool:
    return any(field in catalogue for field in ("text", *FIELDS))


def require_text(data: Data, purpose: str) -> None:
    if not has_text(data.catalogue):
        raise MissingInput(
            f"{purpose} needs item text, and {data.name} has no text, titles, categories or brands"
        )


def item_texts(catalogue: pd.DataFrame) -> list[str]:
    """An item's `text` or else its other fields, a sentence each. With none, it is empty."""

    def sentence(value: object) -> str:
        text = " ".join(value) if isinstance(value, list) else value
        return f"{text.rstrip('.')}." if isinstance(text, str) else ""

    return [
        text if isinstance(text, str) else " ".join(filter(None, map(sentence, fields)))
        for text, *fields in catalogue.reindex(columns=["text", *FIELDS]).to_numpy(object)
    ]
