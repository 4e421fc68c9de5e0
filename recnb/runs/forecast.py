"""Saying, before it starts, what work is missing and how long it will take."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch

from recnb.hardware import compute_dtype, cores, default_device, describe, matrix_speed
from recnb.models.workload import Workload
from recnb.runs.progress import screen
from recnb.runs.spec import Spec

HOUR = 3600
MAX_RUNS_PER_GPU = 6

Missing = dict[str, tuple[str, Workload]]
"""The label and the size of each run, by key."""
on_missing: Callable[[Missing], None] | None = None
"""Hears of labelled runs before they are computed. A dry run stops there."""


class Throughput(NamedTuple):
    """A machine, as the estimates see it."""

    flops_per_second: float
    """What training sustains on all its devices together."""
    step_seconds: float
    """The part of a step that is spent outside matrix products."""
    worker_count: int
    """The runs whose `step_seconds` overlap."""

    def estimate_seconds(self, workloads: Sequence[Workload]) -> float:
        """A run that saturates a GPU hides its `step_seconds` behind the device's work."""
        workers = max(1, min(self.worker_count, len(workloads)))
        flops = sum(workload.flops for workload in workloads)
        steps = sum(workload.steps for workload in workloads if not saturates_gpu(workload))
        return flops / self.flops_per_second + steps * self.step_seconds / workers


H100 = Throughput(2e14, 0.008, MAX_RUNS_PER_GPU)
TYPICAL_CPU = Throughput(5e10, 0.03, 1)
GPU_EFFICIENCY, CPU_EFFICIENCY = 0.25, 0.6
"""The efficiencies are fractions of the speed of a large matrix product."""


def saturates_gpu(workload: Workload) -> bool:
    """Whether a step's arithmetic, and not the launch of its kernels, limits it on most GPUs."""
    return workload.flops > 3e11 * workload.steps


def count_runs_per_gpu() -> int:
    """For runs that do not saturate a GPU. Each needs a core to launch its kernels."""
    return max(1, min(MAX_RUNS_PER_GPU, cores() // torch.cuda.device_count()))


def measure_throughput() -> Throughput:
    device, gpu_count = default_device(), torch.cuda.device_count()
    peak = matrix_speed(compute_dtype("auto", device), device, 8192 if gpu_count else 2048)
    if gpu_count:
        flops_per_second = GPU_EFFICIENCY * peak * gpu_count
        return Throughput(flops_per_second, H100.step_seconds, gpu_count * count_runs_per_gpu())
    return Throughput(CPU_EFFICIENCY * peak, TYPICAL_CPU.step_seconds, cores())


def format_duration(seconds: float) -> str:
    hours = seconds / HOUR
    if hours < 1:
        return (
            f"{seconds / 60:.0f} minutes ({hours:.2f} hours)"
            if seconds > 90
            else "a minute (0.02 hours)"
        )
    return f"{hours:,.0f} hours ({hours / 24:,.0f} days)" if hours > 48 else f"{hours:.1f} hours"


def format_estimate(workloads: Iterable[Workload]) -> str:
    """The time on this machine and, if it has no GPU, on the GPU that it might submit to."""
    workloads, device = list(workloads), default_device()
    machines = {f"this machine ({describe(device)})": measure_throughput()}
    if device.type == "cpu":
        machines["one H100"] = H100
    times = [
        f"{format_duration(m.estimate_seconds(workloads))} on {name}"
        for name, m in machines.items()
    ]
    return f"Estimated training time: {', or '.join(times)}"


def announce(missing: Sequence[tuple[str, Spec]], here: bool = True) -> None:
    if on_missing:
        on_missing({spec.key: (label, spec.workload) for label, spec in missing})
    if here:
        warn_if_long([spec for _, spec in missing])


def warn_if_long(specs: Sequence[Spec]) -> None:
    workloads = [spec.workload for spec in specs if saturates_gpu(spec.workload)]
    if default_device().type != "cpu" or sum(workload.flops for workload in workloads) < 1e13:
        return
    if (seconds := measure_throughput().estimate_seconds(workloads)) >= HOUR:
        print(
            f"There is no GPU here, and training will take about {format_duration(seconds)} on "
            "this CPU. --params cpu is sized for a CPU.",
            file=screen()[0],
            flush=True,
        )
