"""Computing runs as a Slurm job array, through submitit. The cache must be on a shared disk."""

import os
import shlex
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from itertools import batched
from pathlib import Path
from subprocess import run

import submitit
from pydantic import Field, StrictBool

from recnb.code import PACKAGE
from recnb.errors import RecnbError, one_line
from recnb.files import cache_folder, write_text
from recnb.runs import folder as files
from recnb.runs import layout
from recnb.runs.compute import compute
from recnb.runs.progress import screen
from recnb.settings import Settings

FAILURE = "failure.txt"
LONGEST_PAUSE = 30


class SlurmSettings(Settings):
    gpus: int = Field(1, ge=0, le=1)
    cpus: int = Field(4, ge=1)
    memory_gb: int | None = Field(32, ge=1)
    minutes: int = Field(240, ge=1)
    """A job's time limit. At the limit it goes back into the queue, and later resumes."""
    requeues: int = Field(20, ge=0)
    warning_seconds: int = Field(90, ge=1)
    """How long before the limit a job is told to requeue."""
    partition: str | None = None
    options: dict[str, StrictBool | str | int] = Field(default_factory=dict)
    """Any other options of sbatch, such as account or constraint. `true` passes a bare flag."""
    array_size: int = Field(1000, ge=1)
    """The most jobs in one array. Slurm's default MaxArraySize is 1001."""
    setup: list[str] = Field(default_factory=list)
    """Shell lines to run first, such as `module load cuda`."""


class Job(submitit.helpers.Checkpointable):
    """Training saves itself as it goes, so a requeued job needs only the same folder."""

    def __call__(self, folder: str) -> None:
        place = Path(folder)
        try:
            compute(files.read_spec(place), place, lambda progress: None, write_inputs=False)
        except Exception as error:
            with (place / layout.LOG).open("a", encoding="utf-8") as log:
                traceback.print_exc(file=log)
            write_text(place / FAILURE, one_line(error))
            raise


def _queued(array: str) -> set[str] | None:
    """The array's jobs that wait or run, or None if Slurm does not answer.

    submitit would ask sacct, which only clusters with accounting have.
    """
    asked = ["squeue", "--noheader", "--array", "--format=%i", f"--jobs={array}"]
    answer = run(asked, capture_output=True, text=True)
    failed = answer.returncode and "Invalid job id" not in answer.stderr
    return None if failed else set(answer.stdout.split())


def _submit(folders: list[Path], slurm: SlurmSettings, workers: int) -> list[str]:
    if not shutil.which("sbatch"):
        raise RecnbError("executor is slurm, but there is no sbatch command on this machine")
    variables = {
        "RECNB_CACHE": str(cache_folder()),
        "HF_HUB_OFFLINE": "1",
        # Jobs must import this copy of recnb, whose code the keys stand for.
        "PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), *filter(None, sys.path)]),
        "PYTHONSAFEPATH": "1",
    }
    options = {name.replace("_", "-"): value for name, value in slurm.options.items()}
    cpus = options.get("cpus-per-task", slurm.cpus)
    executor = submitit.SlurmExecutor(cache_folder("slurm"), max_num_timeout=slurm.requeues)
    executor.update_parameters(
        job_name="recnb",
        time=slurm.minutes,
        signal_delay_s=slurm.warning_seconds,
        cpus_per_task=slurm.cpus,
        gres=f"gpu:{slurm.gpus}" if slurm.gpus else None,
        mem=slurm.memory_gb and f"{slurm.memory_gb}G",
        partition=slurm.partition,
        array_parallelism=workers,
        wckey=None,  # Clusters that enforce their own keys refuse submitit's default.
        additional_parameters={
            name: value for name, value in slurm.options.items() if value is not False
        },
        # Since Slurm 22.05, srun does not inherit the CPU count from sbatch.
        srun_args=[f"--cpus-per-task={cpus}"],
        stderr_to_stdout=True,
        setup=[*slurm.setup, *(f"export {k}={shlex.quote(v)}" for k, v in variables.items())],
    )
    try:
        return [job.job_id for job in executor.map_array(Job(), list(map(str, folders)))]
    except submitit.core.utils.FailedJobError as error:
        raise RecnbError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None


def _compute_array(
    labels: dict[Path, str], slurm: SlurmSettings, workers: int, on_finish: Callable[[Path], None]
) -> dict[Path, str]:
    for folder in labels:
        (folder / FAILURE).unlink(missing_ok=True)
    jobs = dict(zip(_submit(list(labels), slurm, workers), labels, strict=True))
    array, waiting, pause = next(iter(jobs)).split("_")[0], set(jobs), 0.5
    print(f"Sent {len(jobs)} runs to Slurm as job {array}", file=screen()[0], flush=True)
    try:
        while waiting:
            time.sleep(pause := min(LONGEST_PAUSE, pause * 1.1))
            if (queued := _queued(array)) is not None:
                for job in sorted(waiting - queued):
                    print(f"{labels[jobs[job]]}: job {job} ended", file=screen()[0], flush=True)
                    if files.is_finished(jobs[job]):
                        on_finish(jobs[job])
                waiting &= queued
    finally:
        if waiting:
            run(["scancel", array])

    def why(job: str, folder: Path) -> str:
        if (folder / FAILURE).is_file():
            return (folder / FAILURE).read_text("utf-8")
        return f"job {job} was cancelled or killed; its output is in {cache_folder('slurm')}"

    return {f: why(job, f) for job, f in jobs.items() if not files.is_finished(f)}


def compute_on_slurm(
    labels: dict[Path, str],
    slurm: SlurmSettings,
    workers: int | None,
    on_finish: Callable[[Path], None],
) -> dict[Path, str]:
    """Finish the runs in these folders, and return why those that failed did.

    Each array is submitted once the previous one has ended, so the queue never holds more than
    `array_size` jobs, which also meets a limit on a user's submitted jobs.
    """
    failures: dict[Path, str] = {}
    for part in batched(labels.items(), slurm.array_size, strict=False):
        failures |= _compute_array(dict(part), slurm, workers or 256, on_finish)
    return failures
