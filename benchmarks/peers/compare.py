"""recnb beside a peer from PyPI, one after the other, on the same split and cores.

python benchmarks/peers/compare.py rectools|tiger [DATA]

Each peer gets a virtual environment under build/, since they need different versions of numpy.
RecTools does not install on Python 3.15, so they take python3.11, or what PEER_PYTHON names.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import recnb
from recnb.metrics import per_user

HERE = Path(__file__).absolute().parent
ROOT = HERE.parents[1]
PACKAGES = {
    "rectools": ["rectools[torch]==0.19.0"],
    "tiger": ["cornac[recommended]==3.4.0", "pandas"],
}
KEEPING_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17179869184"}
PEER_SECONDS, RATE = 900, 0.005
"""Both SASRecs take this learning rate."""
RECIPE = {"dropout": 0.2, "schedule": "linear", "warmup": 0.3, "beta2": 0.99, "weight_decay": 0.3}


def peer(name, *arguments):
    folder = ROOT / "build" / name
    if not (folder / "installed").exists():
        subprocess.check_call([os.environ.get("PEER_PYTHON", "python3.11"), "-m", "venv", folder])
        pinned = ["--constraint", ROOT / "constraints.txt"]
        subprocess.check_call([folder / "bin" / "pip", "install", "-q", *pinned, *PACKAGES[name]])
        (folder / "installed").touch()
    call = [folder / "bin" / "python", HERE / f"run_{name}.py", *map(str, arguments)]
    facts = json.loads(
        subprocess.check_output(call, env=os.environ | KEEPING_MEMORY).splitlines()[-1]
    )
    print(name, facts, flush=True)
    return facts


def against_rectools(data, events):
    theirs = peer("rectools", events, PEER_SECONDS, RATE)["HR@10"]
    for epochs in range(1, 50):
        settings = {"loss": "softmax", "learning_rate": RATE, **RECIPE}
        run = recnb.fit(
            data, "sasrec", epochs=epochs, validate_every=None, threads=None, **settings
        )
        ours, seconds = (
            per_user(run.rank_arrays["valid/keep"], "HR@10").mean(),
            run.record["train_seconds"],
        )
        print(f"recnb, {epochs} epochs: HR@10 {ours:.4f} after {seconds:.0f} s", flush=True)
        if ours >= theirs:
            print(f"{run.record['parameters']:,} parameters; ratio {PEER_SECONDS / seconds:.1f}")
            return


def against_tiger(data, events):
    theirs = peer("tiger", events)
    for scheme in ("rq-kmeans", "cid+iid"):
        own = {"vectors": "collaborative"} if scheme == "rq-kmeans" else {}
        facts = recnb.fit(
            data, scheme=scheme, epochs=1, validate_every=None, threads=None, **own
        ).record
        ours = {
            "targets a second": (data.train.lengths - 1).sum() / facts["train_seconds"],
            "users a second": len(data.evaluated) / facts["rank_seconds"],
        }
        print(f"compact with {scheme}, {facts['parameters']:,} parameters")
        for what, speed in ours.items():
            print(f"  {speed:,.0f} {what}, ratio {speed / theirs[what]:.0f}")


def main(name, source="beauty"):
    data = recnb.load(source)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RECNB_CACHE"] = scratch
        data.to_frame().to_csv(events := Path(scratch, "events.csv"), index=False)
        {"rectools": against_rectools, "tiger": against_tiger}[name](data, events)


if __name__ == "__main__":
    main(*sys.argv[1:])
