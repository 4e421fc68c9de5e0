import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import recnb
from recnb.data.demo import demo_shop
from recnb.models.registry import MODELS, PRETRAINING, PRETRAININGS, model_class

ROOT = Path(__file__).parents[1]
TRAINED = [*(m for m in MODELS if m != "popularity"), *(m + PRETRAINING for m in PRETRAININGS)]


def log_of(sequences):
    """Events from a dict of each user's items."""
    rows = [(user, item) for user, items in sequences.items() for item in items]
    return pd.DataFrame(rows, columns=["user", "item"])


def data_of(sequences, **fields):
    """`fields` maps a catalogue column to a dict from item to value."""
    catalogue = pd.DataFrame(fields).rename_axis("item") if fields else None
    return recnb.load(log_of(sequences), catalogue, min_events=1)


def with_held_out_items_permuted(data, seed=0, splits=("valid", "test")):
    """The same log, with validation and test items dealt out anew among the users."""
    events = data.to_frame()
    held = events.split.isin(splits)
    events.loc[held, "item"] = np.random.default_rng(seed).permutation(events.item[held])
    if data.times is not None:
        events["timestamp"] = data.times
    return recnb.load(events, data.catalogue, name=data.name, min_events=1)


def quick_arguments(name, data):
    """Settings with which a model or a pre-training takes about six steps."""
    known, method = model_class(name).Settings.model_fields, name.removesuffix(PRETRAINING)
    quick = {"epochs": 2, "min_steps": 3, "encoder": "tiny", "width": 8, "pretrain_epochs": 1}
    quick |= {"checkpoint": "tiny", "max_token_width": 32, "validate_every": None}
    quick = {key: value for key, value in quick.items() if key in known}
    if name == "p5":
        quick |= {"max_steps": 6, "batch_size": 16, "max_history": 4}
    if name in PRETRAININGS:
        pretrained = recnb.pretrain([data], method, **quick_arguments(name + PRETRAINING, data))
        quick = {"epochs": 2, "min_steps": 3, "width": 8, "pretrained": pretrained}
    return quick


def id_texts(ids):
    return ids.to_frame().set_index("item").id.to_dict()


def score(run, metric="HR@10", split="test", seen="keep"):
    return run.metrics.set_index(["split", "seen", "metric"]).value[split, seen, metric]


def command(*arguments):
    return [sys.executable, "-m", "recnb", *map(str, arguments)]


def cli(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def assert_compiles(*tables):
    inputs = "".join(rf"\input{{{table.as_posix()}}}\clearpage" for table in tables)
    document = r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}"
    call = ["pdflatex", "-interaction=nonstopmode", document + inputs + r"\end{document}"]
    done = subprocess.run(call, cwd=tables[0].parent, capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]


def write_shop(folder, users, items):
    events, catalogue = demo_shop(users, items)
    events.to_csv(folder / "orders.csv", index=False)
    catalogue.assign(categories=catalogue.categories.str.join(" > ")).to_csv(
        folder / "catalogue.csv"
    )
