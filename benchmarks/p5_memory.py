"""Peak memory of one P5 step at the paper's settings: on a GPU its tensors, on a CPU the process.

python benchmarks/p5_memory.py SCHEME [DATA [CHECKPOINT]]
"""

import json
import resource
import sys

import numpy as np
import torch

from recnb.hub import T5_SMALL
from recnb.runs.spec import Spec
from recnb.training import make_optimiser, take_step


def main(scheme, source="beauty", checkpoint=T5_SMALL):
    torch.manual_seed(0)
    model = Spec.of(source, "p5", scheme=scheme, checkpoint=checkpoint).build()
    optimiser, (batch, *_) = make_optimiser(model), model.batches(np.random.default_rng(0))
    take_step(model, optimiser, batch[:2])  # This makes the optimiser's state.
    take_step(model, optimiser, batch)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    if model.device.type == "cuda":
        peak = torch.cuda.max_memory_allocated()
    print(
        json.dumps({"scheme": scheme, "device": model.device.type, "peak_gb": round(peak / 1e9, 1)})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
