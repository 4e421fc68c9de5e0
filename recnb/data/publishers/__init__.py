"""Files as their publishers release them, known by their names and prepared as in the papers."""

from pathlib import Path

from recnb.data.prepare import Log
from recnb.data.publishers import amazon, movielens, p5, recbole, retail, yelp
from recnb.errors import RecnbError

FORMATS = (amazon, yelp, retail, movielens, recbole, p5)
"""Each has `logs(files)`, which picks out its event files, best first, and `read(path)`."""


def read_published(path: Path) -> Log | None:
    """The log in a publisher's file or in a folder of them, or None if `path` is neither."""
    folder = path if path.is_dir() else path.parent
    files = sorted(file for file in folder.iterdir() if file.is_file())
    found: dict[str, tuple[int, Path]] = {}
    for place, form in enumerate(FORMATS):
        for name, file in form.logs(files):
            if path in (folder, file):
                found.setdefault(name, (place, file))
    if len(found) > 1:
        names = " and ".join(file.name for _, file in found.values())
        raise RecnbError(f"{folder} holds several data sets; load one of its files: {names}")
    for name, (place, file) in found.items():
        try:
            log: Log = FORMATS[place].read(name, file)
        except KeyError as error:
            raise RecnbError(f"{file} or a file beside it lacks the field {error}") from None
        return log
    return None
