"""The Slurm executor, against a real one-node Slurm that the test starts."""

import os
import re
import shutil
import socket
import subprocess
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
import yaml
from helpers import ROOT, cli, command, wait_until

import recnb


def slurm(*call):
    return subprocess.run(call, capture_output=True, text=True).stdout


@pytest.fixture
def cluster(monkeypatch):
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = [str(server.getsockname()[1]) for server in (a, b)]
    # A socket's path must be short, and pytest's folders are not.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        with subprocess.Popen([ROOT / "tests" / "one_node_slurm.sh", folder, *ports]) as daemons:
            try:
                wait_until(lambda: os.path.exists(f"{folder}/slurmd.pid"), 30)  # noqa: PTH110
                wait_until(lambda: "idle" in slurm("sinfo"), 30)
                yield
            finally:
                slurm("scancel", "--name=recnb")
                daemons.terminate()


def test_a_cancelled_job_is_named_a_timed_out_one_requeued_and_results_equal_local_ones(
    cluster, small, tmp_path, cache
):
    small.to_frame().to_csv(tmp_path / "log.csv")
    params = {
        "datasets": ["log.csv"],
        "baselines": [],
        "models": {"compact": {"epochs": 60, "max_token_width": 64}},
        "executor": "slurm",
        "slurm": {"cpus": 1},
    }
    (tmp_path / "p.yaml").write_text(yaml.dump(params))
    run = ["run", "indexing/2_trivial", "--params", "p.yaml"]
    with subprocess.Popen(command(*run), cwd=tmp_path, stderr=subprocess.PIPE, text=True) as first:
        wait_until(lambda: len(list(cache.glob("*/checkpoint.safetensors"))) == 2)
        assert "gres:gpu:1" in slurm("squeue", "--format=%b").replace("/", ":")
        slurm("scancel", "1_0")
        slurm("scancel", "--signal=USR2", "1_1")  # What Slurm sends shortly before the time limit.
        told = first.communicate(timeout=200)[1].splitlines()[-1]
    assert first.returncode == 1
    assert "log RID seed 0 failed: job 1_0 was cancelled" in told
    assert "train.log" in told
    assert "Restarts=1" in slurm("scontrol", "show", "job", "1_1")
    assert len(list(cache.glob("*/run.json"))) == len(list(cache.glob("*/checkpoint.*"))) == 1

    done = cli(*run, cwd=tmp_path)
    assert "Sent 1 runs to Slurm" in done.stderr
    assert done.returncode == 0, done.stderr
    on_slurm = [recnb.open_run(path.parent) for path in cache.glob("*/run.json")]
    shutil.rmtree(cache)
    assert len(on_slurm) == 2
    for theirs in on_slurm:
        ours = recnb.fit(theirs.data, scheme=theirs.ids, **params["models"]["compact"])
        assert (
            ours.record["files"]["weights.safetensors"]
            == theirs.record["files"]["weights.safetensors"]
        )
        pd.testing.assert_frame_equal(ours.ranks, theirs.ranks)


def test_arrays_are_split_and_the_script_has_portable_options(cluster, small, cache):
    runs = {seed: {"data": small, "model": "popularity", "seed": seed} for seed in range(3)}
    options = {"exclusive": True, "contiguous": False, "nice": 1}
    recnb.fit_many(runs, executor="slurm", slurm={"cpus": 2, "array_size": 2, "options": options})
    scripts = [path.read_text() for path in sorted(cache.glob("slurm/*_submission.sh"))]
    assert ["--array=0-1" in script for script in scripts] == [True, False]
    for script in scripts:
        assert {"#SBATCH --exclusive", "#SBATCH --nice=1"} <= set(script.splitlines())
        assert "wckey" not in script
        assert "contiguous" not in script
        assert re.search("^srun .*--cpus-per-task=2 ", script, re.MULTILINE)


def test_without_slurm_the_message_says_so(small, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(recnb.RecnbError, match="no sbatch"):
        recnb.fit_many({"a": {"data": small, "model": "popularity"}}, executor="slurm")
