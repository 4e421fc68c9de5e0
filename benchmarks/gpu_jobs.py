"""The jobs of gpu.py. Each gives a dict with "passed". All but the tests use Beauty."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import p5
import p5_replay
import torch
import yaml
from torch.profiler import ProfilerActivity, profile

import recnb
from recnb import hardware
from recnb.compiled_step import build_verified_step
from recnb.evaluation import rank_split
from recnb.hub import MINILM
from recnb.models.registry import MODELS, PRETRAINING, PRETRAININGS, model_class
from recnb.runs.forecast import H100
from recnb.runs.spec import Spec
from recnb.study.params import read_params
from recnb.training import make_optimiser, take_step

ROOT = Path(__file__).parents[1]
SUITES = ("p5_static_step", "p5", "compact", "model_contract", "baselines", "transfer", "blend")
REHEARSAL_P5 = {"checkpoint": "tiny", "max_steps": 30, "batch_size": 16, "max_history": 3}


def get_p5_settings(is_rehearsal):
    return read_params("gpu")["models"]["p5"] | (REHEARSAL_P5 if is_rehearsal else {})


def run_command(*arguments):
    started = time.monotonic()
    process = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)], capture_output=True, text=True, cwd=ROOT
    )
    lines = (process.stdout or process.stderr).strip().splitlines()
    return {
        "passed": process.returncode == 0,
        "seconds": time.monotonic() - started,
        "output": lines[-60 if process.returncode else -1 :],
    }


def run_tests(is_rehearsal):
    suites = [f"tests/test_{name}.py" for name in SUITES]
    selection = ["-k", "hashed_dropout"] * is_rehearsal
    workers = max(1, hardware.cores() // 2)
    return run_command(
        "pytest", "-q", "--tb=line", "--disable-warnings", "-n", workers, *selection, *suites
    )


def run_notebook(is_rehearsal):
    """Plain papermill with the `gpu` params, for two short runs."""
    out = Path(os.environ["RECNB_CACHE"], "results")
    overrides = {
        "datasets": ["beauty"],
        "load": {"evaluated_users": 500},
        "only": ["SASRec", "IID"],
        "models": {
            "p5": get_p5_settings(is_rehearsal) | {"max_steps": 30},
            "sasrec": {"max_steps": 30},
        },
        "out": str(out),
    }
    notebook, executed = "notebooks/indexing/2_trivial.ipynb", out.with_suffix(".ipynb")
    result = run_command(
        "papermill",
        notebook,
        executed,
        "--no-progress-bar",
        "-f",
        "params/gpu.yaml",
        "-y",
        yaml.dump(overrides),
    )
    if not result["passed"]:
        return result
    runs = {run.description.model: run.record for run in recnb.load_results(out).runs}
    return {
        "passed": runs["p5"]["compiled"],
        "seconds": result["seconds"],
        "hardware": runs["p5"]["hardware"],
    }


def replay_authors_log():
    points = list(p5_replay.replay_log())
    return {
        "passed": all(abs(p["difference"]) <= p5_replay.TOLERANCE for p in points),
        "points": points,
    }


def profile_kernels(step, batches):
    """Milliseconds a step, in all kernels and in matrix products."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        p5.seconds(lambda: [step(batch) for batch in batches])
    times = {
        event.key: event.device_time_total / 1e3 / len(batches) for event in trace.key_averages()
    }
    products = [ms for name, ms in times.items() if "gemm" in name or "nvjet" in name]
    return {"kernel_ms": sum(times.values()), "matrix_product_ms": sum(products)}


def time_compiled_step(scheme, overrides, is_rehearsal):
    """Whole steps, with collation, clipping and AdamW, in the layout of a full run."""
    settings = get_p5_settings(is_rehearsal) | overrides
    torch.manual_seed(0)
    model, batches, epoch = Spec.of("beauty", "p5", scheme=scheme, **settings).build(), [], 0
    while len(batches) < settings["max_steps"]:
        batches += model.batches(np.random.default_rng([0, epoch]))
        epoch += 1
    del batches[settings["max_steps"] :]
    compiled, outcome = build_verified_step(model, [batches], len(batches), batches[0])
    optimiser = make_optimiser(model.train())
    for group in optimiser.param_groups:
        group["lr"] = 1e-5

    def run_step(batch):
        return take_step(model, optimiser, batch, compiled)

    p5.seconds(lambda: run_step(batches[0]))
    torch.cuda.empty_cache()
    result = {"passed": compiled is not None, "scheme": scheme, "check": outcome}
    yield
    timed = batches[: 50 if scheme == "tid" else 150]
    seconds = p5.seconds(lambda: [run_step(batch) for batch in timed])
    result["samples_per_second"] = sum(map(len, timed)) / seconds
    if p5.ON_GPU:
        result["reserved_gb"] = torch.cuda.memory_reserved() / 1e9
        result |= profile_kernels(run_step, batches[:5])
    yield result


def time_stock_recipe(scheme, is_rehearsal):
    """Samples or users a second: the stock recipe, our eager step, and our ranking."""
    torch.backends.cuda.enable_cudnn_sdp(False)  # It would plan each new shape of a stock batch.
    data, settings = recnb.load("beauty"), get_p5_settings(is_rehearsal) | {"batch_size": p5.BATCH}
    torch.manual_seed(0)
    model = Spec.of(data, "p5", scheme=scheme, **settings).build()
    rng = np.random.default_rng(0)
    batches, rows = (
        model.batches(rng)[: 3 if is_rehearsal else 12],
        rng.permutation(len(data.evaluated)),
    )
    histories, users = data.held_out("test")[0].take(rows), data.evaluated[rows]
    ranks = {stock: p5.rank_function(model, stock, torch.float32) for stock in (False, True)}
    model.eval()
    for rank in ranks.values():
        rank(histories.take(slice(2)), users[:2])
    yield
    result = {}
    is_long = model.search.steps > p5.LONG_ID
    for name, stock, count in [
        ("rank_ours", False, 512 if is_long else 8192),
        ("rank_stock", True, 32 if is_long else 96),
    ]:
        count = 4 if is_rehearsal else count
        subset = histories.take(slice(count)), users[:count]
        result[name] = count / p5.seconds(partial(ranks[stock], *subset))
    model.train()
    for name, stock, dtype in [
        ("train_eager", False, None),
        ("train_stock", True, torch.float32),
        ("train_stock_bf16", True, torch.bfloat16),
    ]:
        step = p5.step_function(model, stock, dtype)
        step(batches[0])
        seconds = p5.seconds(lambda step=step: [step(batch) for batch in batches[1:]])
        result[name] = sum(map(len, batches[1:])) / seconds
    yield {"passed": True, **result, "rank_ratio": result["rank_ours"] / result["rank_stock"]}


def time_every_model(is_rehearsal):
    """Ten steps at each model's defaults, beside the estimate for an H100, and a short ranking."""
    data, encoder = recnb.load("beauty"), "tiny" if is_rehearsal else MINILM
    if is_rehearsal:
        data = recnb.load("demo")
    prepared = {}
    for name in [*(method + PRETRAINING for method in PRETRAININGS), *MODELS]:
        settings = (
            {"encoder": encoder} if "encoder" in model_class(name).Settings.model_fields else {}
        )
        if name in PRETRAININGS:
            settings = {"pretrained": recnb.pretrain([data], name, encoder=encoder, max_steps=1)}
        if name != "p5":
            spec = Spec.of(data, name, **settings)
            model = spec.build()
            if model.trains:
                batches, optimiser = (
                    model.batches(np.random.default_rng(0))[:11],
                    make_optimiser(model),
                )
                take_step(model, optimiser, batches[0])
                prepared[name] = spec.workload, model, optimiser, batches[1:]
    yield
    results = {}
    for name, (workload, model, optimiser, batches) in prepared.items():
        started = time.perf_counter()
        losses = torch.stack([take_step(model, optimiser, batch) for batch in batches])
        results[name] = {
            "passed": bool(losses.isfinite().all()),
            "step_ms": 1e3 * (time.perf_counter() - started) / len(batches),
            "estimated_ms": 1e3 * H100.estimate_seconds([workload]) / workload.steps,
        }
        if model.recommends:
            rank_split(model, data, "valid", among=slice(256))
    yield {"passed": all(result["passed"] for result in results.values()), "models": results}


def list_jobs(is_rehearsal):
    """By name: a function and its arguments."""
    jobs = {"tests": (run_tests, is_rehearsal), "notebook": (run_notebook, is_rehearsal)}
    if not is_rehearsal:
        jobs["replay"] = (replay_authors_log,)
        jobs["train cid+iid at 64"] = (time_compiled_step, "cid+iid", {"batch_size": 64}, False)
    for scheme in ["cid+iid"] if is_rehearsal else ["cid+iid", "iid", "tid"]:
        jobs[f"train {scheme}"] = (time_compiled_step, scheme, {}, is_rehearsal)
        jobs[f"stock {scheme}"] = (time_stock_recipe, scheme, is_rehearsal)
    return jobs | {"models": (time_every_model, is_rehearsal)}
