"""The one training loop."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recnb.checkpoint import Tally, TrainingState, set_weights, weights_of
from recnb.compiled_step import build_verified_step, run_eager_step
from recnb.data.dataset import Data
from recnb.errors import RecnbError
from recnb.evaluation import rank_split
from recnb.hardware import using_threads
from recnb.metrics import per_user
from recnb.models.base import CompiledStep, Model, TrainSettings
from recnb.models.samples import validation_sample

CHECKPOINT_SHARE, CHECKPOINT_SECONDS = 0.01, 1
"""The share of training time that may go into checkpoints, and the least time between two."""
FIRST_LOG_SECONDS, LOG_INTERVAL_SECONDS = 30, 600
"""Within a long epoch, the delay of the first log line and the interval between later ones."""


class Progress(NamedTuple):
    done: float
    """The share of steps taken."""
    remaining_seconds: float | None
    """At the speed so far; None before the first step."""
    note: str = ""
    """A line for the log, such as an epoch's loss."""


def make_optimiser(model: Model) -> torch.optim.Optimizer:
    settings, alike = model.settings, defaultdict(list)
    for name, parameter in model.named_parameters():
        alike[model.learning_rate(name), model.decays(name, parameter)].append(parameter)
    groups = [
        {"params": members, "peak": rate, "weight_decay": settings.weight_decay * decays}
        for (rate, decays), members in alike.items()
    ]
    return torch.optim.Adam(
        groups,
        settings.learning_rate,
        (0.9, settings.beta2),
        settings.epsilon,
        fused=True,
        decoupled_weight_decay=settings.decoupled_decay,
    )


def rate_factor(step: int, total: int, settings: TrainSettings) -> float:
    """A linear schedule rises over the warm-up, then falls to reach 0 after the last step."""
    if settings.schedule == "constant":
        return 1.0
    rising = int(settings.warmup * total)
    return (step + 1) / (rising + 1) if step < rising else (total - step) / (total - rising)


def take_step(
    model: Model, optimiser: torch.optim.Optimizer, batch: Any, compiled: CompiledStep | None = None
) -> Tensor:
    loss = compiled(batch) if compiled else run_eager_step(model, batch)
    if model.settings.clip:
        torch.nn.utils.clip_grad_norm_(model.parameters(), model.settings.clip)
    optimiser.step()
    optimiser.zero_grad()
    return loss


def train(
    model: Model, data: Data, seed: int, checkpoint: Path, report: Callable[[Progress], None]
) -> Tally:
    """Train from `checkpoint` if it exists, and leave `model` with its best validated weights."""
    earlier = Tally(torch.get_num_threads())
    if (first := model.pretraining(data)) is not None:

        def report_first(progress: Progress) -> None:
            report(progress._replace(note=progress.note and f"pre-training {progress.note}"))

        earlier = train(
            first.to(model.device),
            data,
            seed,
            checkpoint.with_stem(f"pre-{checkpoint.stem}"),
            report_first,
        )
    if not model.trains:
        return earlier
    state = TrainingState(model, make_optimiser(model), Tally(earlier.threads))
    state.resume(checkpoint)
    with using_threads(state.tally.threads):
        _run(state, model, data, seed, checkpoint, report)
        if state.best:
            set_weights(model, state.best)
        started = time.monotonic()
        model.calibrate(data)
    state.tally.seconds += earlier.seconds + time.monotonic() - started
    return state.tally


def _run(
    state: TrainingState,
    model: Model,
    data: Data,
    seed: int,
    checkpoint: Path,
    report: Callable[[Progress], None],
) -> None:
    settings, tally = model.settings, state.tally

    @lru_cache(1)
    def get_batches(epoch: int) -> Sequence[Any]:
        return model.batches(np.random.default_rng([seed, epoch]))

    if not (per_epoch := len(get_batches(0))):
        raise RecnbError("no user has two training events, so there is nothing to learn from")
    total = min(settings.epochs * per_epoch, settings.max_steps or sys.maxsize)
    epochs = math.ceil(total / per_epoch)
    origin = time.monotonic() - tally.seconds
    schedule = (get_batches(epoch)[: total - epoch * per_epoch] for epoch in range(epochs))
    if tally.step == total or tally.stopped:
        return
    compiled, outcome = build_verified_step(model, schedule, total, get_batches(0)[0])
    tally.compiled = compiled is not None
    if outcome:
        report(Progress(tally.step / total, None, outcome))
    started, first_step = time.monotonic(), tally.step
    save_at, log_at = started + CHECKPOINT_SECONDS, started + FIRST_LOG_SECONDS
    # The sum stays on the device, so that a GPU need not wait for Python at every step.
    loss_sum = torch.tensor(tally.epoch_loss, device=model.device)

    while tally.step < total and not tally.stopped:
        epoch, batch_index = divmod(tally.step, per_epoch)
        if not model.training:
            model.train()
        for group in state.optimiser.param_groups:
            group["lr"] = group["peak"] * rate_factor(tally.step, total, settings)
        loss_sum += take_step(model, state.optimiser, get_batches(epoch)[batch_index], compiled)
        tally.step += 1

        note = ""
        if batch_index + 1 == per_epoch or tally.step == total:
            every = settings.validate_every
            validate = every is not None and (epochs - epoch - 1) % every == 0
            loss = loss_sum.item() / (batch_index + 1)
            note = f"epoch {epoch + 1}/{epochs}, {_end_epoch(state, model, data, loss, validate)}"
            loss_sum.zero_()
        elif time.monotonic() > log_at:
            note = f"step {tally.step:,}/{total:,}, loss {loss_sum.item() / (batch_index + 1):.3f}"
        if note:
            log_at = time.monotonic() + LOG_INTERVAL_SECONDS
        tally.seconds = time.monotonic() - origin
        if (now := time.monotonic()) > save_at:
            tally.epoch_loss = loss_sum.item()
            state.save(checkpoint)
            save_at = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)
        last_step = tally.step if tally.stopped else total
        step_seconds = (now - started) / (tally.step - first_step)
        report(Progress(tally.step / last_step, step_seconds * (last_step - tally.step), note))


def _end_epoch(state: TrainingState, model: Model, data: Data, loss: float, validate: bool) -> str:
    history = state.tally.history
    if not math.isfinite(loss):
        raise RecnbError(f"the loss is {loss} in epoch {len(history) + 1}; lower learning_rate")
    settings, line = model.settings, f"loss {loss:.3f}"
    history.append({"epoch": len(history) + 1, "loss": loss, "valid": None})
    if not validate:
        return line
    users = np.sort(validation_sample(len(data.evaluated)))
    (ranks,) = rank_split(model, data, "valid", [settings.select_seen], users).values()
    history[-1]["valid"] = score = float(per_user(ranks, settings.select_by).mean())
    scores = [epoch["valid"] for epoch in history if epoch["valid"] is not None]
    # A tie goes to the later weights: on a tiny catalogue every epoch scores alike.
    if score == max(scores):
        state.best = weights_of(model)
    state.tally.stopped = len(scores) - 1 - scores.index(max(scores)) == settings.patience
    return f"{line}, validation {settings.select_by} {score:.4f}"
