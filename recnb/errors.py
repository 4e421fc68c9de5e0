"""Errors whose message is meant for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RecnbError(ValueError):
    """Something the user can put right. The message is one line that names the cause."""


class MissingInput(RecnbError):
    """The data lacks a field that was asked for. Tables show this as a gap with its reason."""


@contextmanager
def label_errors(label: object) -> Iterator[None]:
    """Name the run that an error is about."""
    try:
        yield
    except RecnbError as error:
        raise type(error)(f"run {label!r}: {error}") from None


def one_line(error: Exception) -> str:
    return str(error) if isinstance(error, RecnbError) else repr(error)


def unknown(kind: str, name: object, known: Iterable[str]) -> RecnbError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    choices = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.55)
    hint = (
        f"did you mean {choices[nearest[0]]!r}?"
        if nearest
        else f"choose from: {', '.join(choices.values())}"
    )
    return RecnbError(f"unknown {kind} {name!r}; {hint}")
