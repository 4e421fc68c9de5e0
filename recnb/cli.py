"""The `recnb` command. Its imports are lazy, so that --help is quick."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import recnb
from recnb.errors import RecnbError
lazy from recnb.data.sources import locate
lazy from recnb.files import cache_folder, write_text
lazy from recnb.overrides import parse_assignments
lazy from recnb.report.formats import to_csv
lazy from recnb.runs import cache
lazy from recnb.runs.forecast import format_estimate
lazy from recnb.study.execute import find_notebooks, missing_runs, run_all
lazy from recnb.study.fetch import fetch_all
lazy from recnb.study.params import Params, read_params, with_changes
lazy from recnb.study.places import copy_out

app = typer.Typer(
    help="How should a language-model recommender represent an item?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Source = Annotated[str, typer.Argument(help="demo, a public data set by name, a folder or a file.")]
Catalogue = Annotated[Path | None, typer.Option(help="A catalogue: item, title, categories.")]
MinEvents = Annotated[int, typer.Option(help="Drop users and items with fewer events.")]
Scheme = Annotated[str, typer.Option(help="An ID scheme, such as sid, cid or cid+iid.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; repeatable.")
]
CsvFile = Annotated[Path | None, typer.Option(help="The CSV file to write; by default, print it.")]
ParamsFile = Annotated[
    str, typer.Option(help="A file in params/ by name, such as demo, or a path.")
]
Notebooks = Annotated[
    list[str] | None, typer.Argument(help="Notebooks or folders; by default, all.")
]


def _settings(assignments: list[str] | None) -> dict[str, Any]:
    return parse_assignments(assignments or [])


def _write(frame: Any, out: Path | None) -> None:
    if out is None:
        print(to_csv(frame), end="")
    else:
        write_text(out, to_csv(frame))


def _study(source: str, changes: dict[str, Any], names: list[str] | None) -> tuple[list[Path], Any]:
    """The notebooks and their params, once it is known that their data can be had."""
    checked = Params.parse(with_changes(read_params(source), changes), "params")
    notebooks = find_notebooks(names or [])
    for own in map(checked.of_file, notebooks):
        for dataset in [*own.datasets, *own.sources]:
            locate(dataset)
    return notebooks, checked


def _load(data: str, items: Path | None, min_events: int, settings: dict[str, Any]) -> Any:
    """`--set load.KEY=VALUE` goes to `load`, and is taken out of `settings`."""
    if not isinstance(own := settings.pop("load", {}), dict):
        raise RecnbError("load takes settings of its own, as in --set load.user=customer")
    given: dict[str, Any] = {"items": items, "min_events": min_events}
    return recnb.load(data, **given | own)


@app.command()
def run(
    params: ParamsFile,
    notebooks: Notebooks = None,
    assignments: Assignments = None,
    out: Annotated[str | None, typer.Option(help="By default, figures/<params name>.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="METHOD", help="Compute only this row; repeatable.")
    ] = None,
    merge: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="Reuse the results of another --out; repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the missing runs, and estimate their time.")
    ] = False,
) -> None:
    """Execute notebooks, and write their tables and figures."""
    options = {"out": out, "only": only, "merge": merge}
    changes = _settings(assignments) | {name: value for name, value in options.items() if value}
    found, checked = _study(params, changes, notebooks)
    if dry_run or checked.dry_run:
        missing = missing_runs(found, checked)
        estimate = [format_estimate(workload for _, workload in missing)] if missing else []
        labels = [label for label, _ in missing]
        print(*labels, *estimate, f"{len(missing)} runs are missing from the cache", sep="\n")
        return
    run_all(found, checked, shlex.join(["recnb", *sys.argv[1:]]))
    print(f"The results are in {checked.folder}")


@app.command()
def index(
    data: Source,
    scheme: Scheme,
    out: CsvFile = None,
    items: Catalogue = None,
    min_events: MinEvents = 5,
    assignments: Assignments = None,
) -> None:
    """Give every item an ID."""
    loaded = _load(data, items, min_events, settings := _settings(assignments))
    ids = recnb.index(loaded, scheme, **settings)
    print(loaded, ids, sep="\n", file=sys.stderr)
    _write(ids.to_frame(), out)


@app.command()
def fit(
    data: Source,
    model: Annotated[str | None, typer.Option(help="By default, the strongest.")] = None,
    scheme: Annotated[str | None, typer.Option(help="An ID scheme, for compact or p5.")] = None,
    seed: int = 0,
    items: Catalogue = None,
    min_events: MinEvents = 5,
    assignments: Assignments = None,
    out: Annotated[Path | None, typer.Option(help="A new folder to copy the run to.")] = None,
) -> None:
    """Train a model, and print its metrics and its folder."""
    if out is not None and out.exists():
        raise RecnbError(f"{out} exists already; --out takes a new folder")
    loaded = _load(data, items, min_events, settings := _settings(assignments))
    given: dict[str, Any] = {"data": loaded, "model": model, "scheme": scheme, "seed": seed}
    arguments = {name: value for name, value in given.items() if value is not None}
    result = recnb.fit(**arguments | settings)
    print(loaded, result, sep="\n")
    print(f"Saved in {shutil.copytree(result.path, out) if out else result.path}")


@app.command()
def recommend(
    run: Annotated[Path, typer.Argument(help="The folder that `recnb fit` printed.")],
    history: Annotated[list[str] | None, typer.Argument(help="Item keys, oldest first.")] = None,
    user: Annotated[
        list[str] | None, typer.Option(help="A user of the run's data, in place of a history.")
    ] = None,
    k: Annotated[int, typer.Option("--k", "-k", help="Items for each user.")] = 10,
    seen: Annotated[str, typer.Option(help="keep or hide the items of the history.")] = "keep",
    out: CsvFile = None,
) -> None:
    """Recommend the next items for a history, or for users of the run's data."""
    if bool(history) == bool(user):
        raise RecnbError("give either the items of a history or --user")
    rule: Any = seen
    _write(recnb.open_run(run).recommend(user or {"new": history or []}, k, rule), out)


@app.command()
def fetch(params: ParamsFile, notebooks: Notebooks = None, assignments: Assignments = None) -> None:
    """Download the data and models that the notebooks need, to run them without internet."""
    for line in fetch_all(*_study(params, _settings(assignments), notebooks)):
        print(line, flush=True)


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to put them.")]) -> None:
    """Copy out the notebooks and params, to edit. In that folder, `run` uses the copies."""
    copy_out(folder)
    print(f"Copied the notebooks and params to {folder}")


@app.command()
def runs(
    remove: Annotated[
        list[str] | None,
        typer.Option(help="A key or its start, 'unfinished' or 'all'; repeatable."),
    ] = None,
) -> None:
    """List the cached runs with their sizes, or remove some."""
    total = 0
    for entry in cache.choose(remove) if remove else cache.entries():
        state = entry.state
        if remove:
            state = "removed" if cache.remove(entry) else "in use"
        total += entry.size * (state != "in use")
        size, changed = f"{entry.size / 1e6:,.1f} MB", f"{entry.changed:%Y-%m-%d %H:%M}"
        print(f"{entry.key:16}  {size:>11}  {changed}  {state:10}  {entry.what}")
    print(f"{total / 1e6:,.1f} MB {'removed from' if remove else 'in'} {cache_folder()}")


def main() -> None:
    try:
        app()
    except (RecnbError, OSError) as error:
        sys.exit(f"recnb: {error}")
