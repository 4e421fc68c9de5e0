"""Computing one run in this process: train, rank, save."""

import shutil
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import torch
from filelock import FileLock

from recnb.checkpoint import weights_of
from recnb.data.dataset import SPLITS, Data
from recnb.evaluation import rank_split
from recnb.hardware import (
    compute_dtype,
    default_device,
    describe,
    fork_random_state,
    reusing_memory,
    using_threads,
)
from recnb.models.base import Model
from recnb.provenance import get_commit
from recnb.runs import folder as files
from recnb.runs import layout
from recnb.runs.progress import log_line
from recnb.runs.spec import Spec
from recnb.training import Progress, train


def _save_ranks_and_weights(model: Model, data: Data, folder: Path) -> None:
    ranks = {
        f"{split}/{seen}": found
        for split in SPLITS
        for seen, found in rank_split(model, data, split).items()
    }
    files.write_arrays(folder / layout.RANKS, ranks)
    weights = {name: values.numpy() for name, values in weights_of(model).items()}
    files.write_arrays(folder / layout.WEIGHTS, weights)


def compute(
    spec: Spec, folder: Path, report: Callable[[Progress], None], write_inputs: bool = True
) -> None:
    """Finish the run in `folder`. If another process is at work there, wait for its result."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / layout.LOCK):
        if files.is_finished(folder):
            return
        for left_by_a_kill in folder.glob(f".*{layout.CHECKPOINT}"):
            left_by_a_kill.unlink()
        shutil.rmtree(folder / layout.MODEL_FILES, ignore_errors=True)
        if write_inputs:
            files.write_spec(spec, folder)
        device, free = default_device(), torch.get_num_threads()
        with (
            (folder / layout.LOG).open("a", encoding="utf-8") as log,
            fork_random_state(device),
            using_threads(spec.settings.threads),
            reusing_memory(),
        ):

            def log_and_report(progress: Progress) -> None:
                if progress.note:
                    print(log_line(progress), file=log, flush=True)
                report(progress)

            torch.manual_seed(spec.seed)
            model = spec.build()
            tally = train(model, spec.data, spec.seed, folder / layout.CHECKPOINT, log_and_report)
            started = time.monotonic()
            if model.recommends:
                with using_threads(free if model.exact else None):
                    _save_ranks_and_weights(model, spec.data, folder)
            rank_seconds = (time.monotonic() - started) / len(SPLITS)

        model.save_files(folder / layout.MODEL_FILES)
        facts = {
            "key": folder.name,
            "commit": get_commit(),
            "finished": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "hardware": describe(device),
            "threads": tally.threads,
            "precision": str(compute_dtype(spec.settings.precision, device)).removeprefix("torch."),
            "compiled": tally.compiled,
            "steps": tally.step,
            "torch": torch.__version__,
            "train_seconds": tally.seconds,
            "rank_seconds": rank_seconds,
            "history": tally.history,
        }
        files.write_record(folder, facts)
        for checkpoint in folder.glob(f"*{layout.CHECKPOINT}"):
            checkpoint.unlink()
