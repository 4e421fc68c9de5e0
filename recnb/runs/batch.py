"""Computing the runs that the cache lacks, on this machine or on a cluster."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field, field_validator

from recnb.errors import RecnbError
from recnb.runs import folder as files
from recnb.runs import layout
from recnb.runs.forecast import H100, TYPICAL_CPU, announce, count_runs_per_gpu, saturates_gpu
from recnb.runs.pool import compute_here
from recnb.runs.progress import showing
from recnb.runs.slurm import SlurmSettings, compute_on_slurm
from recnb.runs.spec import Spec
from recnb.settings import Settings


class Executor(Settings):
    executor: Literal["local", "slurm"] = "local"
    workers: int | None = Field(None, ge=1)
    """Runs at a time; by default as `plan_phases` decides, one for each core, or 256 on Slurm."""
    slurm: dict[str, Any] = Field(default_factory=dict)
    """What each job asks of Slurm."""

    @field_validator("slurm")
    @classmethod
    def _known(cls, values: dict[str, Any]) -> dict[str, Any]:
        SlurmSettings.parse(values, "slurm")
        return values


def plan_phases(specs: list[Spec], workers: int | None) -> list[tuple[list[Spec], int | None]]:
    """Groups of runs that are computed one after the other, each with its worker count.

    Small models mostly wait for Python, so several share a GPU. A large one then gets its own.
    """
    if workers or not (gpu_count := torch.cuda.device_count()):
        return [(specs, workers)]
    small, large = (
        [s for s in specs if saturates_gpu(s.workload) == side] for side in (False, True)
    )
    return [(small, gpu_count * count_runs_per_gpu()), (large, gpu_count)]


def _compute_locally(
    specs: list[Spec],
    labels: dict[Path, str],
    workers: int | None,
    on_finish: Callable[[Path], None],
) -> dict[Path, str]:
    """Compute those of `specs` whose directories are in `labels`."""
    by_directory = {files.folder_of(spec): spec for spec in specs}
    failures: dict[Path, str] = {}
    machine = H100 if torch.cuda.device_count() else TYPICAL_CPU
    costs = {
        label: 1 + machine.estimate_seconds([by_directory[d].workload])
        for d, label in labels.items()
    }
    with showing(costs) as show_progress:
        for phase, worker_count in plan_phases(specs, workers):
            directories = [d for d in map(files.folder_of, phase) if d in labels]
            if reporters := {d: partial(show_progress, labels[d]) for d in directories}:
                # Cores are divided among all the runs, so a repeated command divides them equally.
                failures |= compute_here(reporters, len(phase), worker_count, on_finish)
    return failures


def compute_all(
    specs: list[tuple[str, Spec]],
    executor: Executor,
    on_finish: Callable[[Path], None] = lambda directory: None,
) -> None:
    """A failure is raised once the other runs have finished.

    `on_finish` is called with each run's directory as soon as that run is finished.
    """
    distinct = {files.folder_of(spec): (label, spec) for label, spec in specs}
    missing = {
        directory: run for directory, run in distinct.items() if not files.is_finished(directory)
    }
    for directory in distinct:
        if directory not in missing:
            on_finish(directory)
    if not missing:
        return
    announce(list(missing.values()), here=executor.executor == "local")
    labels = {directory: label for directory, (label, _) in missing.items()}
    for directory, (_, spec) in missing.items():
        files.write_spec(spec, directory)
    if executor.executor == "slurm":
        slurm = SlurmSettings.parse(executor.slurm, "slurm")
        failures = compute_on_slurm(labels, slurm, executor.workers, on_finish)
    else:
        failures = _compute_locally(
            [spec for _, spec in distinct.values()], labels, executor.workers, on_finish
        )
    if failures:
        told = [f"{labels[f]} failed: {why} (log: {f / layout.LOG})" for f, why in failures.items()]
        raise RecnbError("; ".join(told))
