"""Splitting numbers and titles with T5's SentencePiece vocabulary."""

from collections.abc import Iterable
from functools import cache

from sentencepiece import SentencePieceProcessor

from recnb.errors import RecnbError
from recnb.hub import T5_SMALL, model_folder
from recnb.ids.base import SchemeSettings, Token, Tokens


class PieceSettings(SchemeSettings):
    tokenizer: str = T5_SMALL
    """The model, by Hub name or folder, whose spiece.model splits the IDs."""


@cache
def _processor(model: str) -> SentencePieceProcessor:
    if not (path := model_folder(model) / "spiece.model").is_file():
        raise RecnbError(f"{model} has no spiece.model to split IDs with")
    return SentencePieceProcessor(model_file=str(path))


def split_texts(texts: list[str], model: str) -> Tokens:
    rows = _processor(model).encode(texts, out_type=str)
    tokens = {piece: Token(piece, piece=True) for piece in set().union(*rows)}
    return [[tokens[piece] for piece in row] for row in rows]


def split_numbers(numbers: Iterable[int], model: str) -> Tokens:
    """Numbers split as they are in a prompt, after `item_`, so without a word-start mark."""
    prefix = len(split_texts(["item_"], model)[0])
    return [row[prefix:] for row in split_texts([f"item_{n}" for n in numbers], model)]
