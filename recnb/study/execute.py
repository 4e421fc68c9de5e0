"""Executing notebooks through papermill, in the caller's interpreter."""

import json
import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import papermill

from recnb.errors import MissingInput, RecnbError, unknown
from recnb.files import write_text
from recnb.models.workload import Workload
from recnb.provenance import get_commit
from recnb.results.storage import list_run_files
from recnb.study import contents
from recnb.study.kernel import Kernel, running
from recnb.study.params import Params
from recnb.study.places import find, reading_order, shipped, study_of


def find_notebooks(names: Sequence[str]) -> list[Path]:
    """The notebooks that paths or names such as `indexing/7_overall` stand for; all by default."""
    found: list[Path] = []
    for name in names or [""]:
        path = find("notebooks", f"{name}.ipynb", name) or Path(name)
        if not path.exists():
            raise unknown("notebook", name, shipped("notebooks", ".ipynb"))
        inside = [p for p in path.rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts]
        if not inside and path.suffix != ".ipynb":
            raise RecnbError(f"{path} is no notebook and holds none")
        found += sorted(inside, key=reading_order) or [path]
    return list(dict.fromkeys(found))


def execute(notebook: Path, params: Params, kernel: Kernel) -> Path:
    """Run a notebook and return its executed copy, which lies beside its tables and figures."""
    target = params.folder / study_of(notebook) / notebook.name
    if target.resolve() == notebook.resolve():
        raise RecnbError(f"the executed copy would replace {notebook}; choose another --out")
    unfinished = target.with_suffix(".unfinished.ipynb")
    target.parent.mkdir(parents=True, exist_ok=True)
    logging.getLogger("papermill").setLevel(logging.ERROR)
    # After Ctrl-C, asyncio would report each task that was waiting for the kernel.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    kernel.forget()
    try:
        executed = papermill.execute_notebook(
            notebook,
            unfinished,
            params.model_dump(),
            kernel_name="python3",
            progress_bar=False,
            km=kernel,
            # Progress goes to the caller's terminal or log, and stays out of the executed copy.
            extra_arguments=["--IPKernelApp.capture_fd_output=False", "--log-level=CRITICAL"],
        )
    except papermill.PapermillExecutionError as error:
        cause = (
            error.evalue
            if error.ename in ("RecnbError", "MissingInput")
            else f"{error.ename}: {error.evalue}"
        )
        kind = MissingInput if error.ename == "MissingInput" else RecnbError
        raise kind(f"{' '.join(cause.split())} (see {unfinished})") from None
    del executed.metadata["papermill"]  # It holds paths of this machine.
    write_text(target, nbformat.writes(executed) + "\n")
    unfinished.unlink()
    return target


def _check_only(params: Params, notes: Iterable[dict[str, Any]]) -> None:
    """Which methods a notebook has is known only once it has run."""
    methods = [method for note in notes for method in note.get("methods", [])]
    for method in params.only or []:
        if method not in methods:
            raise unknown("method in --only", method, methods)


def run_all(notebooks: Sequence[Path], params: Params, command: str) -> None:
    """Execute the notebooks, and describe their results in the README of the results folder."""
    commit, written = get_commit(), []
    with running() as kernel:
        for notebook in notebooks:
            print(f"Running {notebook.stem}", flush=True)
            started = time.monotonic()
            try:
                print(f"Wrote {execute(notebook, params, kernel)}", flush=True)
            except MissingInput as error:
                print(f"Skipped the rest of {notebook.stem}: {error}", flush=True)
            folder = params.folder / (study_of(notebook) or notebook.stem)
            if (notes := folder / f"{notebook.stem}{contents.SUFFIX}").is_file():
                seconds = round(time.monotonic() - started)
                contents.note(notes, command=command, commit=commit, seconds=seconds)
                written.append(json.loads(notes.read_bytes()))
            contents.write_readme(params.folder, params.name)
    _check_only(params, written)


def missing_runs(notebooks: Sequence[Path], params: Params) -> list[tuple[str, Workload]]:
    """The label and the size of each distinct run that the notebooks would have to compute."""
    with TemporaryDirectory() as scratch, running() as kernel:
        merge = params.merge + [str(params.folder)] * bool(list_run_files(params.folder))
        dry = params.model_copy(update={"out": scratch, "dry_run": True, "merge": merge})
        for notebook in notebooks:
            with suppress(MissingInput):
                execute(notebook, dry, kernel)
        paths = sorted(Path(scratch).glob(f"*/*{contents.SUFFIX}"), reverse=True)
        notes = [json.loads(path.read_bytes()) for path in paths]
    missing = {key: run for note in notes for key, run in note.get("missing", {}).items()}
    if not missing:
        _check_only(params, notes)
    return sorted((label, Workload(*size)) for label, size in missing.values())
