"""Every CUDA check and benchmark, with one JSON report.

recnb fetch indexing beyond/3_leaderboard --params gpu --set "datasets=[beauty]"
python benchmarks/gpu.py [--out gpu.json]

All jobs start together, each in its own process. The checks run while the timed jobs prepare and
compile; those are then timed one at a time on an idle GPU. The report is rewritten after every
job, and the exit status is 1 if one failed. `--rehearse` shrinks the jobs so that a CPU can run
them; its times mean nothing.
"""

import argparse
import json
import multiprocessing.connection
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import gpu_jobs
import torch
import transformers

from recnb import hardware
from recnb.provenance import get_commit


def run_job(job, arguments, connection):
    """In a child process. A timed job is a generator that yields once prepared, then its result."""
    try:
        result = job(*arguments)
        if not isinstance(result, dict):
            next(result)
            connection.send(None)
            connection.recv()
            result = next(result)
    except Exception:
        result = {"passed": False, "error": traceback.format_exc()[-3000:]}
    connection.send(result)


def start_job(job, *arguments):
    context = multiprocessing.get_context("spawn")
    connection, child_connection = context.Pipe()
    context.Process(target=run_job, args=(job, arguments, child_connection)).start()
    return connection


def receive_result(connection):
    try:
        return connection.recv()
    except EOFError:
        return {"passed": False, "error": "the job's process ended without a result"}


def compute_ratios(results):
    """Our compiled step over the stock recipe's, by scheme and batch size."""
    return {
        name: {
            baseline: result["samples_per_second"] / stock[f"train_{baseline}"]
            for baseline in ("stock", "stock_bf16")
        }
        for name, result in results.items()
        if "samples_per_second" in result
        and "train_stock" in (stock := results.get(f"stock {result['scheme']}", {}))
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("gpu.json"))
    parser.add_argument("--jobs", nargs="+", help="only the jobs whose names start with these")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    if not (torch.cuda.is_available() or options.rehearse):
        sys.exit("torch sees no CUDA device; --rehearse runs a small version on the CPU")
    started, results = time.monotonic(), {}
    report = {
        "hardware": hardware.describe(hardware.default_device()),
        "cores": hardware.cores(),
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        "commit": get_commit(),
        "rehearsal": options.rehearse,
    }

    def record_result(name, result):
        results[name], seconds = result, time.monotonic() - started
        complete = report | {
            "seconds": seconds,
            "train_ratios": compute_ratios(results),
            "jobs": results,
        }
        rounded = json.loads(json.dumps(complete), parse_float=lambda x: float(f"{float(x):.4g}"))
        options.out.write_text(json.dumps(rounded, indent=1) + "\n", encoding="utf-8")
        print(f"{seconds:4.0f} s  {name}: {json.dumps(rounded['jobs'][name])}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"RECNB_CACHE": scratch, "OMP_NUM_THREADS": "1"}
        jobs = {
            name: start_job(*job)
            for name, job in gpu_jobs.list_jobs(options.rehearse).items()
            if name.startswith(tuple(options.jobs or [""]))
        }
        pending, prepared = {connection: name for name, connection in jobs.items()}, set()
        while pending:
            for connection in multiprocessing.connection.wait(list(pending)):
                name = pending.pop(connection)
                if (result := receive_result(connection)) is None:
                    prepared.add(name)
                else:
                    record_result(name, result)
        for name in filter(prepared.__contains__, jobs):
            jobs[name].send(None)
            record_result(name, receive_result(jobs[name]))
    failed = [name for name, result in results.items() if not result["passed"]]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
