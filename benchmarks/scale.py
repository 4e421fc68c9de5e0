"""Time and peak memory of each feature on generated logs, and their growth from size to size.

python benchmarks/scale.py EVENTS [EVENTS ...] [--only FEATURE ...]

Each measurement has a process and an empty cache of its own, and first does its work on a tiny log,
so that imports do not count. Memory is what the work adds. Quick work counts by the median of five.

The models have their default settings, with the `tiny` text encoder. An epoch is timed on its first
steps, and the ranking of all users on the first thousand.
"""

import argparse
import ctypes
import gc
import multiprocessing
import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from generated import write_log

import recnb
from recnb.evaluation import rank_split
from recnb.hardware import reusing_memory, using_threads
from recnb.runs.spec import Spec
from recnb.training import make_optimiser, take_step

MODELS = {
    "blend": {"encoder": "tiny"},
    "iid": {"scheme": "iid"},
    "cid+iid": {"scheme": "cid+iid"},
}
TIMED_STEPS, RANKED_USERS, QUICK_SECONDS = 4, 1024, 1


def seconds(work, *arguments, **settings):
    started = time.perf_counter()
    work(*arguments, **settings)
    return time.perf_counter() - started


def epoch_seconds(model):
    optimiser, batches = make_optimiser(model), model.batches(np.random.default_rng(0))
    steps = [seconds(take_step, model, optimiser, batch) for batch in batches[: 1 + TIMED_STEPS]]
    return np.mean(steps[1:]) * len(batches)


def ranking_seconds(model, data):
    some = slice(RANKED_USERS)
    few = replace(data, users=data.users[some], sequences=data.sequences.take(some), times=None)
    return seconds(rank_split, model, few, "valid") / len(few.evaluated) * len(data.evaluated)


def model_stages(name, folder, data):
    started = time.perf_counter()
    spec = Spec.of(data, **MODELS[name])
    with using_threads(spec.settings.threads), reusing_memory():
        model = spec.build()
        yield f"{name}: setting up", time.perf_counter() - started
        yield f"{name}: an epoch", epoch_seconds(model)
        yield f"{name}: ranking", ranking_seconds(model, data)


def one_stage(name, work):
    return lambda folder, data: [(name, seconds(work, data))]


WORKS = {
    **{
        s: lambda data, s=s: recnb.index(data, s)
        for s in ("rid", "tid", "iid", "sid", "cid", "semid")
    },
    "rq-kmeans": lambda data: recnb.index(data, "rq-kmeans", vectors="collaborative"),
    "word-graph": lambda data: recnb.word_graph(data, "tiny"),
}
FEATURES = {"load": lambda folder, data: [("load", seconds(recnb.load, folder))]}
FEATURES |= {name: one_stage(name, work) for name, work in WORKS.items()}
FEATURES |= {f"fit-{name}": partial(model_stages, name) for name in MODELS}


def megabytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1e3


def measure(feature, tiny, log):
    """Seconds, and the peak of megabytes so far, for each stage of the feature."""
    context = multiprocessing.get_context("fork")
    reading, writing = context.Pipe(duplex=False)

    def child():
        with tempfile.TemporaryDirectory() as os.environ["RECNB_CACHE"]:
            list(FEATURES[feature](*tiny))
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # The peak starts afresh.
            before, stages = megabytes("VmRSS"), FEATURES[feature](*log)
            writing.send({name: (took, megabytes("VmHWM") - before) for name, took in stages})

    gc.freeze()  # Or the child's collector would copy every page of its parent.
    context.Process(target=child).start()
    writing.close()
    return reading.recv()


def main(sizes, features):
    with tempfile.TemporaryDirectory() as scratch:

        def prepared(count):
            folder = write_log(int(count), Path(scratch, f"log-{count:.0f}"))
            return folder, recnb.load(folder)

        tiny, last = prepared(12_000), {}
        for size in sizes:
            _, data = log = prepared(size)
            longest = data.sequences.lengths.max()
            print(f"{data}\nthe longest history has {longest:,} events", flush=True)
            for feature in features:
                tries = [measure(feature, tiny, log)]
                if max(took for took, _ in tries[0].values()) < QUICK_SECONDS:
                    tries += [measure(feature, tiny, log) for _ in range(4)]
                for name in tries[0]:
                    found = np.median([stages[name] for stages in tries], axis=0)
                    line = "{:22} {:9.3f} s {:8,.0f} MB".format(name, *found)
                    if name in last:
                        line += "   grew {:.1f} and {:.1f} times".format(*found / last[name])
                    last[name] = found
                    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("events", type=float, nargs="+")
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=list(FEATURES))
    options = parser.parse_args()
    main(options.events, options.only)
