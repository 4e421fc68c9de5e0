"""Every model and pre-training, killed for real at several moments, ends as an unbroken run."""

import multiprocessing
import os
import shutil
import signal

import pytest
import torch
from helpers import TRAINED, quick_arguments

from recnb import checkpoint, training
from recnb.runs import folder as files
from recnb.runs.compute import compute
from recnb.runs.spec import Spec


def die_in(module, function, call, spec, folder):
    """In a child process: the `call`-th use of `function` does its work, and then comes SIGKILL."""
    original, calls = getattr(module, function), []

    def fatal(*arguments):
        result = original(*arguments)
        calls.append(None)
        if len(calls) == call:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(module, function, fatal)
    training.CHECKPOINT_SHARE, training.CHECKPOINT_SECONDS = float("inf"), 0
    compute(spec, folder, lambda progress: None)


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA does not survive a fork")
@pytest.mark.parametrize("name", TRAINED)
def test_it_resumes(name, small, cache):
    spec = Spec.of(small, name, **quick_arguments(name, small))
    folder, steps = files.folder_of(spec), []
    compute(spec, folder, steps.append)
    unbroken = files.read_record(folder)
    shutil.rmtree(folder)
    # After a step, with a checkpoint half in place, and just before the run would be finished.
    for moment in [
        (training, "take_step", 3),
        (checkpoint, "save_file", 2),
        (files, "checksum", 1),
    ]:
        child = multiprocessing.get_context("fork").Process(
            target=die_in, args=(*moment, spec, folder)
        )
        child.start()
        child.join(100)
        assert child.exitcode == -signal.SIGKILL
        assert not files.is_finished(folder)
    steps.clear()
    compute(spec, folder, steps.append)
    assert not steps
    resumed = files.read_record(folder)
    assert (resumed["files"], resumed["history"]) == (unbroken["files"], unbroken["history"])
    assert not list(folder.glob("*checkpoint*"))
