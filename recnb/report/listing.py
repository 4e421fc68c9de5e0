"""Anything that is saved as a table: a tidy frame for the CSV, and grids for people."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from recnb.files import write_text
from recnb.report import formats
from recnb.report.formats import Cell, Grid


class Tabular:
    frame: pd.DataFrame

    def grids(self) -> list[Grid]:
        raise NotImplementedError

    def save(self, stem: str | Path) -> None:
        """Write `stem`.csv, `stem`.md and `stem`.tex."""
        write_text(Path(f"{stem}.csv"), formats.to_csv(self.frame))
        for suffix, write in {"md": formats.to_markdown, "tex": formats.to_latex}.items():
            write_text(Path(f"{stem}.{suffix}"), "\n".join(map(write, self.grids())))

    def __repr__(self) -> str:
        return "\n\n".join(map(formats.to_text, self.grids()))

    def _repr_html_(self) -> str:
        return "".join(map(formats.to_html, self.grids()))


def _text(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)


@dataclass(repr=False)
class Listing(Tabular):
    """A plain table. `shown` is its form for reading, where that is not the tidy one."""

    title: str
    frame: pd.DataFrame
    shown: pd.DataFrame | None = None
    notes: Sequence[str] = ()

    def grids(self) -> list[Grid]:
        shown = self.frame if self.shown is None else self.shown
        rows = [shown.columns, *shown.astype(object).fillna("").to_numpy()]
        cells = [[c if isinstance(c, Cell) else Cell(_text(c)) for c in row] for row in rows]
        return [Grid(self.title, cells, list(self.notes))]
