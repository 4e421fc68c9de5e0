"""Time and peak memory of the same work through the API, the command line and a notebook.

python benchmarks/interfaces.py DATA [DATA ...]

DATA is what `recnb.load` takes, or a number of events to generate. Each task starts a new process,
so its time includes the imports, and its memory is the peak of all its processes together. Every
interface has an empty cache. `fit` trains CID+IID for an epoch and evaluates up to 10,000 users.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
from generated import write_log

import recnb

RECNB = [sys.executable, "-m", "recnb"]
EVALUATED = 10_000


def tasks(source):
    """For each task: its Python, and its arguments on the command line."""
    item = recnb.load(source).items[0]
    load = f"data = recnb.load({source!r}, evaluated_users={EVALUATED})\n"
    return {
        "index": (
            load + "recnb.index(data, 'cid').to_frame().to_csv('ids.csv')",
            ["index", source, "--scheme", "cid", "--out", "ids.csv"],
        ),
        "fit": (
            load + "run = recnb.fit(data, scheme='cid+iid', epochs=1, validate_every=None)\n"
            "import shutil\nshutil.copytree(run.path, 'run')",
            [
                "fit",
                source,
                "--scheme=cid+iid",
                "--out=run",
                "--set=epochs=1",
                "--set=validate_every=null",
                f"--set=load.evaluated_users={EVALUATED}",
            ],
        ),
        "recommend": (
            f"print(recnb.open_run('run').recommend({{'new': [{item!r}]}}))",
            ["recommend", "run", item],
        ),
    }


def command(interface, code, arguments, folder):
    code = f"import recnb\n{code}"
    if interface == "notebook":
        cell = nbformat.v4.new_code_cell(code)
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), folder / "task.ipynb")
        kernel = ["--kernel", "python3", "--language", "python"]
        return [sys.executable, "-m", "papermill", "task.ipynb", "done.ipynb", *kernel]
    return [sys.executable, "-c", code] if interface == "API" else [*RECNB, *arguments]


def measure(call, folder):
    started, peak = time.perf_counter(), 0
    with (folder / "log").open("w") as log:
        environment = os.environ | {"RECNB_CACHE": str(folder / "cache")}
        process = psutil.Popen(call, cwd=folder, env=environment, stdout=log, stderr=log)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    if process.returncode:
        sys.exit((folder / "log").read_text())
    return f"{time.perf_counter() - started:7.1f} s {peak / 1e6:7,.0f} MB"


def main(*sources):
    for given in sources:
        with tempfile.TemporaryDirectory() as scratch:
            source = str(Path(given).resolve()) if Path(given).exists() else given
            if given[0].isdigit() and source == given:
                source = str(write_log(int(float(given)), Path(scratch, "log")))
            work = tasks(source)
            for interface in ("API", "CLI", "notebook"):
                (folder := Path(scratch, interface)).mkdir()
                for task, forms in work.items():
                    found = measure(command(interface, *forms, folder), folder)
                    print(f"{given:16} {interface:9} {task:10} {found}", flush=True)
            params = ["--params", "cpu", "--set", f"datasets={json.dumps([source])}"]
            found = measure([*RECNB, "run", "indexing/1_data", *params], folder)
            print(f"{given:16} recnb run indexing/1_data {found}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
