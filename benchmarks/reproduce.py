"""Compute one committed row for each model again, in an empty cache, and compare its HR@10.

python benchmarks/reproduce.py [NOTEBOOK ...]

A row is computed with all its seeds. It has moved if it is further from the committed value than
those spread: twice their standard deviation or, for a row of one seed, twice that of the other
rows. The exit status says whether any has.
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

import recnb
from recnb.study.methods import BASELINES, TRANSFER, pick
from recnb.study.params import Params, read_params

FIGURES = Path(__file__).parents[1] / "figures" / "cpu"
IN_TRANSFER = {row["model"] for row in TRANSFER.values()}
OTHERS = {name: row for name, row in BASELINES.items() if row["model"] not in IN_TRANSFER}
ROWS = {
    "indexing/7_overall": ("beauty", OTHERS | pick("CID+IID"), "table4", "table4"),
    "transfer/4_fine_tuning": ("scientific", TRANSFER, "table3", "control-fine-tuned"),
    "beyond/3_leaderboard": (
        "scientific",
        {"Blend": {"model": "blend"}},
        "leaderboard-kept",
        "leaderboard-kept",
    ),
}
"""The data set, the rows, their table, and a table with several seeds."""


def hit_rates(frame, dataset):
    chosen = frame.query("metric == 'HR@10' and seen == 'keep'")
    return chosen[chosen.dataset.str.lower() == dataset].set_index("method")


def compare(notebook, params):
    dataset, methods, *tables = ROWS[notebook]
    kind = recnb.TransferStudy if notebook.startswith("transfer") else recnb.Study
    study = kind.open(notebook, params).narrowed(datasets=[dataset])
    again = hit_rates(study.table(study.fit(methods, overall=True)).frame, dataset).value
    folder = FIGURES / study.folder.name
    committed, seeded = (hit_rates(pd.read_csv(folder / f"{name}.csv"), dataset) for name in tables)
    spread = 2 * committed.seed_sd.fillna(seeded.seed_sd.mean()).fillna(0)
    found = pd.DataFrame({"committed": committed.value, "again": again, "spread": spread})
    return found.loc[again.index].eval("moved = abs(again - committed) > spread + 1e-6")


def main(*notebooks):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RECNB_CACHE"], moved = scratch, False
        params = Params.parse(read_params("cpu") | {"out": scratch}, "params")
        for notebook in notebooks or ROWS:
            found = compare(notebook, params)
            print(notebook, found.round(4), sep="\n", flush=True)
            moved |= found.moved.any()
    sys.exit(int(moved))


if __name__ == "__main__":
    main(*sys.argv[1:])
