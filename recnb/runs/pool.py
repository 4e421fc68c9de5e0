"""Computing many runs at once, in worker processes."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Timer

import torch

from recnb.code import PACKAGE
from recnb.hardware import cores
from recnb.runs import layout
from recnb.training import Progress

IDLE_SECONDS = 60
"""How long a worker waits for the next lot of runs, since starting one takes several seconds."""


def slots(runs: int, workers: int | None) -> list[dict[str, str]]:
    """The environment of each process: its share of the cores, and its GPU if there are any."""
    gpus = torch.cuda.device_count()
    count = min(workers or gpus or cores(), runs)
    threads = str(max(1, min(cores() // count, torch.get_num_threads())))
    shared = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    if not gpus:
        return [shared] * count
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(gpu) for gpu in range(gpus)]
    return [shared | {"CUDA_VISIBLE_DEVICES": names[slot % gpus]} for slot in range(count)]


class _Worker:
    """A process that takes one run after another. After a failure it is started afresh."""

    def __init__(self, environment: dict[str, str]) -> None:
        # It must import this copy of recnb, whose code the keys stand for.
        path = os.pathsep.join([str(PACKAGE.parent), *filter(None, sys.path)])
        self.environment = os.environ | environment | {"PYTHONPATH": path}
        self.folder = Path.cwd()
        self.process: subprocess.Popen[bytes] | None = None
        self.lock, self.retired = Lock(), False

    def run(self, folder: Path, report: Callable[[Progress], None]) -> str | None:
        """Compute the run in `folder`, and return why it failed if it did."""
        with self.lock, (folder / layout.LOG).open("ab") as log:
            if self.retired:
                return "interrupted"
            process = self.process = self.process or subprocess.Popen(
                [sys.executable, "-P", "-m", "recnb.runs.worker"],
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), f"{json.dumps(str(folder))}\n".encode())
        for message in map(json.loads, process.stdout):
            if message is None:
                return None
            if isinstance(message, str):
                break
            report(Progress(*message))
        else:
            message = f"its process ended with status {process.wait()}"
        self.close()
        return str(message)

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def retire(self) -> None:
        """End any run in progress, from another thread."""
        with self.lock:
            self.retired = True
            if process := self.process:
                process.kill()


_idle: list[_Worker] = []


def _claim(worker: _Worker) -> bool:
    """Take a worker out of the idle ones, unless another thread has."""
    try:
        _idle.remove(worker)
    except ValueError:
        return False
    return True


def _hire(environment: dict[str, str]) -> _Worker:
    new = _Worker(environment)
    for old in _idle.copy():
        alike = (old.environment, old.folder) == (new.environment, new.folder)
        if alike and old.process and old.process.poll() is None and _claim(old):
            return old
    return new


def _rest(worker: _Worker) -> None:
    def dismiss() -> None:
        if _claim(worker):
            worker.close()

    _idle.append(worker)
    timer = Timer(IDLE_SECONDS, dismiss)
    timer.daemon = True
    timer.start()


def compute_here(
    reporters: Mapping[Path, Callable[[Progress], None]],
    run_count: int,
    workers: int | None,
    on_finish: Callable[[Path], None],
) -> dict[Path, str]:
    """Finish the runs in these folders, and return why those that failed did."""
    crew = [_hire(environment) for environment in slots(run_count, workers)]
    free: SimpleQueue[_Worker] = SimpleQueue()
    for worker in crew:
        free.put(worker)

    def run(folder: Path, report: Callable[[Progress], None]) -> str | None:
        worker = free.get()
        try:
            return worker.run(folder, report)
        finally:
            free.put(worker)

    with ThreadPoolExecutor(len(crew)) as threads:
        try:
            jobs = {threads.submit(run, f, report): f for f, report in reporters.items()}
            for job in as_completed(jobs):
                if job.result() is None:
                    on_finish(jobs[job])
            failures = {folder: why for job, folder in jobs.items() if (why := job.result())}
        except BaseException:
            for worker in crew:
                worker.retire()
            threads.shutdown(cancel_futures=True)
            for worker in crew:
                worker.close()
            raise
    for worker in crew:
        _rest(worker)
    return failures
