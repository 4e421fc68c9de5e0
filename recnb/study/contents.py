"""The README of a results folder, made from what each notebook noted of its outputs."""

import json
from pathlib import Path
from typing import Any

from recnb.files import write_text
from recnb.study.places import reading_order

SUFFIX = ".notes.json"


def note(path: Path, **facts: Any) -> None:
    """Add facts to a notebook's notes."""
    known = json.loads(path.read_bytes()) if path.is_file() else {}
    write_text(path, json.dumps(known | facts, indent=1) + "\n")


def _section(path: Path, root: Path) -> list[str]:
    facts, study = json.loads(path.read_bytes()), path.parent.relative_to(root).as_posix()
    parts = [f"## {study}/{path.name.removesuffix(SUFFIX)}"]
    if "command" in facts:
        parts.append(f"```sh\n{facts['command']}\n```")
        parts.append(
            f"Commit {facts['commit']}; the notebook took {facts['seconds'] / 60:.1f} minutes."
        )
    if facts.get("runs"):
        parts.append(
            f"Runs, which other notebooks may share: {facts['runs']}, with "
            f"{facts['train_seconds'] / 60:.1f} minutes of training in all, on {facts['hardware']}."
        )
    for name in facts.get("shown", []):
        file = path.with_name(name)
        parts.append(f"### {file.stem}")
        parts.append(
            f"![{file.stem}]({study}/{name})"
            if file.suffix == ".png"
            else file.read_text("utf-8").strip()
        )
    return parts


def write_readme(root: Path, params: str) -> None:
    notes = sorted(root.glob(f"*/*{SUFFIX}"), key=reading_order)
    parts = [f"# Results with params {params}", "`recnb run` writes this page."]
    parts += [part for path in notes for part in _section(path, root)]
    write_text(root / "README.md", "\n\n".join(parts) + "\n")
