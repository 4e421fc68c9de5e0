"""Writing tables as CSV, Markdown, LaTeX and HTML, with users' text kept as text."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd


class Cell(NamedTuple):
    text: str
    bold: bool = False
    underline: bool = False
    after: str = ""
    """Plain text that follows the marked text."""


class Grid(NamedTuple):
    """A heading row, rows whose first cell is a name, and notes."""

    title: str
    rows: list[list[Cell]]
    notes: list[str]


LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "↑": r"$\uparrow$",
    "▁": r"\textvisiblespace{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "×": r"$\times$",
    "≈": r"$\approx$",
    "\n": " ",
}


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def guard(value: object) -> object:
        formula = isinstance(value, str) and re.match(r"[=@\t\r]|[+-](?![\d.]*$)", value)
        return f"'{value}" if formula else value

    text = {name: frame[name].map(guard) for name in frame.select_dtypes(exclude="number")}
    return frame.assign(**text).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def _cells(grid: Grid, escape: Callable[[str], str], bold: str, underline: str) -> list[list[str]]:
    def show(cell: Cell) -> str:
        mark = bold if cell.bold else underline if cell.underline else "%s"
        return mark % escape(cell.text) + escape(cell.after)

    return [[show(cell) for cell in row] for row in grid.rows]


def _numeric(grid: Grid) -> list[bool]:
    """Which columns hold numbers, and so align to the right."""
    number = re.compile(r"[+-]?[\d.,]+(e-\d+)?( \(.*)?|n/a|")
    return [
        all(number.fullmatch(c.text) for c in column[1:]) for column in zip(*grid.rows, strict=True)
    ]


def to_markdown(grid: Grid) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", text).replace("\n", " ")

    head, *body = _cells(grid, escape, "**%s**", "<ins>%s</ins>")
    rows = [head, ["--:" if right else ":--" for right in _numeric(grid)], *body]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([escape(grid.title), table, *map(escape, grid.notes)]) + "\n"


def to_latex(grid: Grid) -> str:
    """A `table` environment; it needs the packages booktabs and adjustbox."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    head, *body = (
        " & ".join(row) + r" \\" for row in _cells(grid, escape, r"\textbf{%s}", r"\underline{%s}")
    )
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(' '.join([grid.title, *grid.notes]))}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{''.join('lr'[right] for right in _numeric(grid))}}}",
        *[r"\toprule", head, r"\midrule", *body, r"\bottomrule"],
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def to_html(grid: Grid) -> str:
    head, *body = _cells(grid, html.escape, "<b>%s</b>", "<u>%s</u>")
    rows = ["".join(f"<th>{cell}</th>" for cell in head)]
    rows += ["".join(f"<td>{cell}</td>" for cell in row) for row in body]
    table = "".join(f"<tr>{row}</tr>" for row in rows)
    notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in grid.notes)
    # These classes stop Jupyter from reading text between dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(grid.title)}</p>'
        f"<table>{table}</table>{notes}</div>"
    )


def to_text(grid: Grid) -> str:
    head, *body = _cells(grid, str, "*%s*", "_%s_")
    return "\n".join(
        [grid.title, pd.DataFrame(body, columns=head).to_string(index=False), *grid.notes]
    )
