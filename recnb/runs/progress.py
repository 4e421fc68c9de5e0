"""Showing progress: a bar where someone is watching, and a line per epoch in a log."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from threading import RLock
from typing import TextIO

from tqdm import tqdm

from recnb.training import LOG_INTERVAL_SECONDS, Progress

FIRST_SUMMARY_SECONDS = 100

# tqdm's own lock starts a process that ignores SIGTERM, which holds up a kernel's shutdown.
tqdm.set_lock(RLock())


def log_line(progress: Progress) -> str:
    if progress.remaining_seconds is None:
        return progress.note
    left = timedelta(seconds=progress.remaining_seconds)
    return f"{progress.note}, expected to finish at {datetime.now() + left:%a %H:%M:%S}"


def screen() -> tuple[TextIO, bool]:
    """Where progress goes, and whether a bar can be drawn there."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if kernel := getattr(shell, "kernel", None):
        # JupyterLab lets a cell ask for input; papermill does not.
        if kernel.get_parent().get("content", {}).get("allow_stdin"):
            return sys.stdout, True  # It would show stderr in the red of an error.
        return sys.__stderr__ or sys.stderr, bool(sys.__stderr__ and sys.__stderr__.isatty())
    return sys.stderr, sys.stderr.isatty()


@contextmanager
def showing(costs: Mapping[str, float]) -> Iterator[Callable[[str, Progress], None]]:
    """Yield a function that shows a run's progress. `costs` weighs the runs, by label."""
    stream, watched = screen()
    done, started = dict.fromkeys(costs, 0.0), time.monotonic()
    summarise_at = started + FIRST_SUMMARY_SECONDS
    layout = "training {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"
    bar = tqdm(
        total=sum(costs.values()),
        file=stream,
        bar_format=layout,
        disable=not watched,
        miniters=0,
        smoothing=0,
    )

    def write_line(line: str) -> None:
        print(f"{line}\n", end="", file=stream, flush=True)

    def show_progress(label: str, progress: Progress) -> None:
        nonlocal summarise_at
        done[label] = costs[label] * progress.done
        if watched:
            if progress.remaining_seconds is None:
                bar.write(f"{label}: {progress.note}", stream)
            elif progress.note:
                bar.set_postfix_str(f"{label}: {progress.note}", refresh=False)
            bar.n = sum(done.values())
            bar.update(0)
            return
        if progress.note:
            write_line(f"{label}: {log_line(progress)}")
        if len(costs) > 1 and progress.done and (now := time.monotonic()) > summarise_at:
            summarise_at = now + LOG_INTERVAL_SECONDS
            fraction = sum(done.values()) / sum(costs.values())
            remaining = (now - started) * (1 / fraction - 1)
            write_line(
                log_line(
                    Progress(fraction, remaining, f"All {len(costs)} runs: {fraction:.0%} done")
                )
            )

    with bar:
        yield show_progress
