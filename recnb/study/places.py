"""Where notebooks and params are looked for: the working folder, then those shipped with recnb."""

import shutil
from pathlib import Path

from recnb.code import PACKAGE
from recnb.errors import RecnbError

SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent
"""A wheel carries them inside the package; a checkout has them beside it."""


def find(kind: str, *names: str) -> Path | None:
    places = (root / kind / name for root in (Path(), SHIPPED) for name in names)
    return next((place for place in places if place.exists()), None)


def shipped(kind: str, suffix: str) -> list[str]:
    paths = sorted((SHIPPED / kind).rglob(f"*{suffix}"))
    return [path.relative_to(SHIPPED / kind).with_suffix("").as_posix() for path in paths]


def reading_order(path: Path) -> tuple[int, Path]:
    """The tour, the two papers, and then whatever builds on them."""
    first = ["notebooks", "tour", "indexing", "transfer"]
    return first.index(path.parent.name) if path.parent.name in first else len(first), path


def study_of(notebook: Path) -> str:
    """The folder that a notebook's results go to, within those of the params."""
    folder = notebook.absolute().parent.name
    return "" if folder == "notebooks" else folder


def copy_out(folder: Path) -> None:
    """Nothing is copied if a file would be replaced."""
    files = [*SHIPPED.glob("notebooks/**/*.ipynb"), *SHIPPED.glob("params/*.yaml")]
    targets = {
        file: folder / file.relative_to(SHIPPED)
        for file in files
        if ".ipynb_checkpoints" not in file.parts
    }
    if taken := [target for target in targets.values() if target.exists()]:
        raise RecnbError(f"{taken[0]} exists already; choose another folder")
    for file, target in targets.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
