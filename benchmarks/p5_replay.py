"""Does our P5 learn like its authors'? Replay their logged settings on Beauty, and compare losses.

python benchmarks/p5_replay.py [--scheme cid+iid] [--steps 10000] [--batch-size 64]

Their values are the mean loss of each 1,000 steps, from log/beauty in Wenyueh/LLM-RecSys-ID.
The exit status is 1 if any of ours differs by more than 5%.
"""

import argparse
import sys
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from recnb.compiled_step import build_verified_step
from recnb.hardware import reusing_memory
from recnb.runs.spec import Spec
from recnb.training import make_optimiser, rate_factor, take_step

LOGS = pd.read_csv(Path(__file__).with_name("p5_authors_losses.csv"))
INTERVAL, TOLERANCE = 1000, 0.05


def replay_log(scheme="cid+iid", steps=10_000, batch_size=None):
    """Yield a dict for each logged point. The steps are the compiled ones on every device."""
    log = LOGS[LOGS.scheme == scheme].set_index("step")
    first = log.iloc[0]
    settings = {"tokens": "per-cluster"} if "cid" in scheme else {}
    settings |= {"batch_size": batch_size or int(first.batch_size), "compile": True}
    settings |= {"warmup": (first.warmup_steps + 0.5) / first.total_steps}
    torch.manual_seed(0)
    model = Spec.of("beauty", "p5", scheme=scheme, **settings).build()
    epochs = (model.batches(np.random.default_rng([0, epoch])) for epoch in range(steps))
    batches = list(islice(chain.from_iterable(epochs), steps))
    compiled, outcome = build_verified_step(model, [batches], steps, batches[0])
    print(outcome, file=sys.stderr, flush=True)
    optimiser, loss_sum = make_optimiser(model.train()), 0
    for index, batch in enumerate(batches):
        for group in optimiser.param_groups:
            group["lr"] = first.learning_rate * rate_factor(
                index, first.total_steps, model.settings
            )
        loss_sum += take_step(model, optimiser, batch, compiled)
        if (step := index + 1) in log.index:
            ours, theirs, loss_sum = float(loss_sum) / INTERVAL, float(log.loss[step]), 0
            yield {"step": step, "ours": ours, "theirs": theirs, "difference": ours / theirs - 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheme", default="cid+iid", choices=LOGS.scheme.unique())
    parser.add_argument("--steps", type=int, default=10_000, choices=LOGS.step.unique().tolist())
    parser.add_argument("--batch-size", type=int, help="by default, theirs")
    differences = []
    with reusing_memory():
        for point in replay_log(**vars(parser.parse_args())):
            line = "step {step:6}: ours {ours:.3f}, theirs {theirs:.3f}, {difference:+.1%}"
            print(line.format(**point), flush=True)
            differences.append(abs(point["difference"]))
    sys.exit(int(max(differences) > TOLERANCE))


if __name__ == "__main__":
    main()
