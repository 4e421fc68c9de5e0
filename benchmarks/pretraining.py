"""Steps of word-graph pre-training, beside the same steps padded to 128 pieces, in fp32.

python benchmarks/pretraining.py DOMAIN [ENCODER [BATCH]]
"""

import sys
import time

import numpy as np
import torch
from stock_cowpirec import padded_loss

from recnb.hardware import reusing_memory
from recnb.hub import MINILM
from recnb.runs.fit import pretraining_spec
from recnb.training import make_optimiser, take_step

STEPS = 2

if __name__ == "__main__":
    domain, encoder, size = [*sys.argv[1:], *[MINILM, 100][len(sys.argv) - 2 :]]
    settings = {"encoder": encoder, "batch_size": int(size), "precision": "fp32"}
    model = pretraining_spec([domain], "cowpirec", **settings).build().train()
    optimiser, speeds = make_optimiser(model), {}
    batches = model.batches(np.random.default_rng(0))[: STEPS + 1]
    sides = {"recnb": model.masked_loss, "padded": lambda masked: padded_loss(model, masked)}
    with reusing_memory():
        for side, loss in sides.items():
            model.masked_loss = loss
            take_step(model, optimiser, batches[0]).item()
            started = time.perf_counter()
            for batch in batches[1:]:
                take_step(model, optimiser, batch).item()
            speeds[side] = sum(map(len, batches[1:])) / (time.perf_counter() - started)
            print(f"{side}: {speeds[side]:.1f} items a second on {torch.get_num_threads()} threads")
    print(f"ratio {speeds['recnb'] / speeds['padded']:.1f}")
