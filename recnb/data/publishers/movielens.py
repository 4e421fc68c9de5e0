"""MovieLens: ratings and movies, as CSV or in the `.dat` layout of ML-1M and ML-10M."""

from collections.abc import Iterator
from pathlib import Path

from recnb.data.prepare import Log
from recnb.data.publishers.lines import delimited


def logs(files: list[Path]) -> Iterator[tuple[str, Path]]:
    for file in files:
        if file.name in ("ratings.csv", "ratings.dat") and file.with_stem("movies") in files:
            yield file.absolute().parent.name, file


def read(name: str, path: Path) -> Log:
    movies = path.with_stem("movies")
    if path.suffix == ".csv":
        return Log(name, delimited(path), delimited(movies))
    # A separator of one character keeps the fast parser; "::" then gives an empty cell between.
    events = delimited(path, sep=":", usecols=[0, 2, 6], names=["user", "item", "timestamp"])
    layout = {"sep": "::", "engine": "python", "names": ["item", "title", "tags"]}
    # ML-1M is Latin-1, and ML-10M, which alone has tags, is UTF-8.
    encoding = "utf-8" if path.with_stem("tags").exists() else "latin-1"
    return Log(name, events, delimited(movies, encoding, **layout))
