"""Our P5 beside the stock recipe, on the same batches, weights and hardware.

The stock recipe trains on padded fp32 batches of 64, and ranks with `generate`, beam 20 and a
Python prefix function. `stock_bf16` adds only autocast; it is left out where the hardware would
emulate bf16. `rank` makes every user's whole list, and `evaluate` only finds the target's rank.
The ratios printed last are geometric means over the schemes. Our step is the eager one, as on a
CPU; gpu.py times the compiled one.
"""

import argparse
import json
import statistics
import sys
import time

import numpy as np
import stock_p5
import torch
from torch.profiler import ProfilerActivity, profile

import recnb
from recnb import hardware
from recnb.hub import T5_SMALL
from recnb.runs.spec import Spec
from recnb.training import make_optimiser, take_step

DEVICE = hardware.default_device()
ON_GPU = DEVICE.type == "cuda"
BATCH, BEAM = 64, 20
LONG_ID = 20
STOCK_USERS_AT_ONCE = 32 if ON_GPU else 8
PRODUCTS = ("aten::mm", "aten::bmm", "aten::addmm")


def seconds(work):
    torch.get_device_module(DEVICE).synchronize()
    started = time.perf_counter()
    work()
    torch.get_device_module(DEVICE).synchronize()
    return time.perf_counter() - started


def step_function(model, stock, dtype, compiled=None):
    if not stock:
        optimiser = make_optimiser(model)
        return lambda batch: take_step(model, optimiser, batch, compiled)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, eps=1e-6, weight_decay=0.01)

    def step(batch):
        # Padded to 512 tokens, a whole batch needs over 20 GB on a CPU, so it goes in quarters.
        size = BATCH if ON_GPU or model.search.steps < LONG_ID else BATCH // 4
        for start in range(0, BATCH, size):
            with hardware.autocast(dtype, DEVICE):
                loss = stock_p5.loss(model, batch, slice(start, start + size))
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()

    return step


def rank_function(model, stock, dtype):
    generate = stock_p5.Generator(model) if stock else None

    @torch.no_grad()
    def rank(histories, users, targets=None):
        if not stock:
            list(model.scores_for_ranks(histories, users, 10, "keep", targets))
            return
        for start in range(0, len(users), STOCK_USERS_AT_ONCE):
            some = slice(start, start + STOCK_USERS_AT_ONCE)
            with hardware.autocast(dtype, DEVICE):
                generate(histories.take(some), users[some], BEAM)

    return rank


def time_in_products(work):
    """The share of time in matrix products, and the operations that they do."""
    with profile(activities=[ProfilerActivity.CPU], with_flops=True) as trace:
        elapsed = seconds(work)
    events = [event for event in trace.key_averages() if event.key in PRODUCTS]
    return sum(e.self_cpu_time_total for e in events) / 1e6 / elapsed, sum(e.flops for e in events)


def measure(data, scheme, options):
    torch.manual_seed(0)
    model = Spec.of(
        data, "p5", scheme=scheme, checkpoint=options.checkpoint, batch_size=BATCH
    ).build()
    rng = np.random.default_rng(0)
    warm_up, *batches = model.batches(rng)[: options.steps + 1]
    rows = rng.choice(
        len(data.evaluated),
        options.users // (1 if model.search.steps < LONG_ID else 4),
        replace=False,
    )
    histories, users = data.held_out("test")[0].take(rows), data.evaluated[rows]
    lengths = [model.assemble(batch)[0].lengths for batch in batches]
    result = {
        "users": len(users),
        "real_token_share": sum(map(sum, lengths)) / sum(BATCH * max(n) for n in lengths),
    }
    variants = {"ours": (False, "auto"), "stock": (True, "fp32")}
    if hardware.has_bf16(DEVICE):
        variants |= {"ours_fp32": (False, "fp32"), "stock_bf16": (True, "bf16")}

    def record(task, prepare, warm, work, count):
        for name, (stock, precision) in variants.items():
            model.settings = model.settings.model_copy(update={"precision": precision})
            dtype = hardware.compute_dtype(precision, DEVICE)
            with hardware.reusing_memory():
                function = prepare(model, stock, dtype)
                if ON_GPU:
                    torch.cuda.reset_peak_memory_stats()
                warm(function)
                elapsed = seconds(lambda function=function: work(function))
                facts = {"per_second": count / elapsed}
                if ON_GPU:
                    facts["peak_gb"] = torch.cuda.max_memory_allocated() / 1e9
                if name == "ours":
                    share, flops = time_in_products(lambda function=function: work(function))
                    facts["share_of_matrix_peak"] = (
                        flops
                        / elapsed
                        / hardware.matrix_speed(dtype, DEVICE, 8192 if ON_GPU else 2048)
                    )
                    if not ON_GPU:
                        facts["share_of_time_in_products"] = share
            result[f"{task}_{name}"] = facts
            print(scheme, task, name, facts, file=sys.stderr, flush=True)
        result[f"{task}_ratio"] = (
            result[f"{task}_ours"]["per_second"] / result[f"{task}_stock"]["per_second"]
        )

    # Ranking goes first, so that every variant searches with the same weights.
    model.eval()
    record(
        "rank",
        rank_function,
        lambda f: f(histories.take(slice(1)), users[:1]),
        lambda f: f(histories, users),
        len(users),
    )
    model.settings = model.settings.model_copy(update={"precision": "auto"})
    with hardware.reusing_memory():
        rank, targets = rank_function(model, False, None), data.held_out("test")[1][rows]
        speed = len(users) / seconds(lambda: rank(histories, users, targets))
    result["evaluate_ours"] = {"per_second": speed}
    result["evaluate_ratio"] = speed / result["rank_stock"]["per_second"]
    model.train()
    record(
        "train",
        step_function,
        lambda f: f(warm_up),
        lambda f: [f(batch) for batch in batches],
        BATCH * len(batches),
    )
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="beauty")
    parser.add_argument("--checkpoint", default=T5_SMALL)
    parser.add_argument("--schemes", nargs="+", default=["cid+iid", "iid", "tid"])
    parser.add_argument("--steps", type=int, default=20 if ON_GPU else 2)
    parser.add_argument(
        "--users", type=int, default=128 if ON_GPU else 32, help="a quarter for long IDs"
    )
    options = parser.parse_args()
    data = recnb.load(options.data)
    schemes = {scheme: measure(data, scheme, options) for scheme in options.schemes}
    report = {
        **vars(options),
        "hardware": hardware.describe(DEVICE),
        "threads": torch.get_num_threads(),
        "bf16": hardware.has_bf16(DEVICE),
        "schemes": schemes,
        **{
            ratio: statistics.geometric_mean(result[ratio] for result in schemes.values())
            for ratio in ("evaluate_ratio", "train_ratio", "rank_ratio")
        },
    }
    print(
        json.dumps(
            json.loads(json.dumps(report), parse_float=lambda x: round(float(x), 2)), indent=1
        )
    )


if __name__ == "__main__":
    main()
