import json
import re
import shutil
import signal
import subprocess
from functools import partial

import pandas as pd
import psutil
import pytest
import torch
from helpers import ROOT, TRAINED, command, data_of, quick_arguments, wait_until

import recnb
from recnb.code import PACKAGE, code_digest
from recnb.hardware import using_threads
from recnb.runs import forecast, pool
from recnb.runs.batch import plan_phases
from recnb.runs.compute import compute
from recnb.runs.folder import folder_of
from recnb.runs.progress import showing
from recnb.runs.spec import Spec
from recnb.training import Progress

QUICK = {"model": "compact", "epochs": 2, "min_steps": 4, "max_token_width": 32}


@pytest.fixture
def run(small):
    return recnb.fit(small, **QUICK)


def test_a_second_fit_comes_from_the_cache_and_logs_nothing(small, capsys):
    first = recnb.fit(small, **QUICK)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 2
    assert "epoch 2/2" in lines[1]
    assert "expected to finish at" in lines[1]
    assert recnb.fit(small, scheme=recnb.index(small, "cid+iid"), **QUICK).record == first.record
    assert capsys.readouterr().err == ""


def test_the_key_covers_settings_seed_data_and_ids(small):
    events = small.to_frame()
    changed = events.assign(item=[*events.item[:-1], events.item[0]])
    first, second = (recnb.load(log, small.catalogue, min_events=1) for log in (events, changed))
    specs = [
        Spec.of(first, "compact"),
        Spec.of(second, "compact"),
        Spec.of(first, "compact", seed=1),
        Spec.of(first, "compact", dropout=0.01),
        Spec.of(first, "compact", n=3),
        Spec.of(first, scheme={item: [item] for item in small.items}),
        Spec.of(first, scheme={item: ["x", item] for item in small.items}),
    ]
    assert len({spec.key for spec in specs}) == len(specs)


@pytest.mark.parametrize(
    ("module", "addition", "changes"),
    [
        ("models/compact.py", "X = 1", True),
        ("models/dropout.py", "X = 1", True),
        ("evaluation.py", "X = 1", True),
        ("models/compact.py", "# a comment", False),
        ("models/p5/beam.py", "X = 1", False),
        ("report/plots.py", "X = 1", False),
    ],
)
def test_the_key_covers_the_code_that_computes_a_run(tmp_path, module, addition, changes):
    copy = shutil.copytree(PACKAGE, tmp_path / "recnb")
    with (copy / module).open("a") as file:
        print(addition, file=file)
    roots = ("recnb.models.compact", "recnb.training")
    assert (code_digest(*roots, package=copy) != code_digest(*roots)) == changes


def test_a_damaged_run_is_refused_and_recomputed(small, run):
    (run.path / "weights.safetensors").write_bytes(b"half")
    (run.path / "checkpoint.safetensors").write_bytes(b"half")
    with pytest.raises(recnb.RecnbError, match=r"damaged: weights\.safetensors"):
        recnb.open_run(run.path)
    assert recnb.fit(small, **QUICK).record["files"] == run.record["files"]


def test_a_newer_format_is_refused(run):
    (run.path / "run.json").write_text(json.dumps(run.record | {"format": 99}))
    with pytest.raises(recnb.RecnbError, match="format 99; upgrade"):
        recnb.open_run(run.path)


def test_a_run_saved_in_format_1_gives_the_answers_it_gave_then():
    folder = ROOT / "tests" / "saved"
    found = recnb.open_run(folder / "format-1").recommend({"ann": ["P0001", "P0004"]}, k=5)
    pd.testing.assert_frame_equal(found, pd.read_csv(folder / "format-1.csv"), atol=1e-4)


def test_the_best_validated_epoch_is_kept(small):
    run = recnb.fit(
        small,
        "compact",
        epochs=12,
        validate_every=1,
        min_steps=8,
        dropout=0,
        weight_decay=0,
        max_token_width=64,
    )
    assert run.history.valid.iloc[-1] < run.history.valid.max()
    assert (
        run.metrics.query("split == 'valid' and seen == 'keep' and metric == 'HR@10'").value.item()
        == run.history.valid.max()
    )


def test_the_pool_gives_what_fit_gives_and_a_failure_loses_no_other_run(small, run, cache):
    shutil.rmtree(cache)
    good = {"data": small, **QUICK}
    with pytest.raises(
        recnb.RecnbError, match=r"^bad failed: .*learning_rate \(log: .*train\.log\)$"
    ):
        recnb.fit_many(
            {"bad": good | {"learning_rate": 1e20}, "good": good, "twin": good}, workers=1
        )
    pd.testing.assert_frame_equal(recnb.open_run(run.path).ranks, run.ranks)


def test_a_worker_serves_the_next_lot_of_runs_and_then_leaves(small, monkeypatch):
    def workers_after(seed):
        recnb.fit_many({"run": {"data": small, "model": "popularity", "seed": seed}})
        return set(psutil.Process().children()) - others

    others = set(psutil.Process().children())
    (first,) = workers_after(0)
    first.kill()
    first.wait()
    (second,) = workers_after(1)
    monkeypatch.setattr(pool, "IDLE_SECONDS", 1)
    assert workers_after(2) == {second}
    wait_until(lambda: has_ended(second), seconds=20)


def test_many_histories_get_the_same_lists_on_several_threads(run, small):
    histories = {n: [small.items[n % 40], small.items[n // 40 % 40]] for n in range(2500)}
    with using_threads(2):
        together = run.recommend(histories, k=3, seen="hide")
    alone = run.recommend({n: histories[n] for n in range(2000, 2500)}, k=3, seen="hide")
    pd.testing.assert_frame_equal(together[6000:].reset_index(drop=True), alone, atol=1e-4)


def test_each_process_gets_its_own_gpu(monkeypatch):
    monkeypatch.setattr(pool.torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in pool.slots(5, None)] == ["4", "6"]


def test_small_models_share_a_gpu_and_large_ones_get_their_own(demo, monkeypatch):
    small_runs = [
        Spec.of(demo, "sasrec"),
        Spec.of(demo, "compact"),
        Spec.of(demo, "p5", checkpoint="tiny"),
    ]
    large_runs = [Spec.of(demo, "p5")]
    specs = large_runs + small_runs
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(forecast, "cores", lambda: 8)
    assert plan_phases(specs, None) == [(small_runs, 8), (large_runs, 2)]
    assert plan_phases(specs, 3) == [(specs, 3)]


@pytest.mark.parametrize("name", TRAINED)
def test_the_estimated_step_count_is_the_one_taken(name, small):
    spec, progress = Spec.of(small, name, **quick_arguments(name, small)), []
    compute(spec, folder_of(spec), progress.append)
    assert spec.workload.steps == len(progress)
    assert spec.workload.flops > 0


def test_the_key_does_not_depend_on_the_machines_precision(small, monkeypatch):
    keys = set()
    for has_bf16 in (False, True):
        monkeypatch.setattr("recnb.hardware.has_bf16", lambda device, value=has_bf16: value)
        keys.add(Spec.of(small, **QUICK).key)
    assert len(keys) == 1
    assert Spec.of(small, precision="fp32", **QUICK).key not in keys


def test_a_long_epoch_logs_its_expected_finish_before_it_ends(small, monkeypatch, capsys):
    monkeypatch.setattr("recnb.training.FIRST_LOG_SECONDS", 0)
    recnb.fit(small, **QUICK)
    first, *others = capsys.readouterr().err.splitlines()
    assert re.search(r"step 1/8, loss [\d.]+, expected to finish at", first)
    assert len(others) == 2


def test_several_runs_log_when_all_will_have_finished(monkeypatch, capsys):
    monkeypatch.setattr("recnb.runs.progress.FIRST_SUMMARY_SECONDS", 0)
    with showing({"short": 1, "long": 3}) as show_progress:
        show_progress("short", Progress(1, 0))
    assert capsys.readouterr().err.startswith("All 2 runs: 25% done, expected to finish at")


def test_two_processes_that_share_a_cache_compute_a_run_once(small, tmp_path, cache):
    small.to_frame().to_csv(tmp_path / "log.csv")
    fit = command("fit", tmp_path / "log.csv", "--scheme", "iid", "--set", "epochs=3")
    both = [subprocess.Popen(fit, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (process.communicate()[0] for process in both)
    assert b"HR@10" in first
    assert first == second
    (log,) = cache.glob("*/train.log")
    assert len(log.read_text().splitlines()) == 3


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_the_command(tmp_path, cache, how):
    endless = ["--set", "models.compact.epochs=9999", "--set", "workers=2"]
    run = command("run", "indexing/6_hybrid", "--params", "demo", *endless)
    # A process started in the background inherits an order to ignore Ctrl-C.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with (
        (tmp_path / "errors").open("w") as errors,
        subprocess.Popen(run, cwd=tmp_path, stderr=errors, preexec_fn=listen) as parent,
    ):
        try:
            wait_until(lambda: len(list(cache.glob("*/checkpoint.safetensors"))) == 2)
            children = psutil.Process(parent.pid).children(recursive=True)
            commands = " ".join(word for child in children for word in child.cmdline())
            parent.send_signal(how)
            assert parent.wait(60) == (130 if how == signal.SIGINT else -how)
        finally:
            parent.kill()
    assert (commands.count("ipykernel_launcher"), commands.count("recnb.runs.worker")) == (1, 2)
    wait_until(lambda: all(map(has_ended, children)), seconds=20)
    assert "Traceback" not in (tmp_path / "errors").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epoch": 3}, "did you mean 'epochs'"),
        ({"epochs": 0}, "epochs=0"),
        ({"width": 63}, "multiple of heads"),
        ({"model": "compakt"}, "did you mean 'compact'"),
        ({"model": "popularity", "scheme": "cid"}, "takes no scheme"),
        ({"seed": -1}, "seed must be"),
        ({"data": data_of({"u": "abc"})}, "nothing to learn from"),
        ({"scheme": recnb.index(data_of({"u": "abc"}), "iid")}, "built on other data"),
    ],
)
def test_bad_arguments_to_fit(small, arguments, message):
    with pytest.raises(recnb.RecnbError, match=message):
        recnb.fit(**{"data": small, "model": "compact"} | arguments)


def test_bad_arguments_to_recommend(run):
    for arguments, message in [
        (({"ann": ["P0001", "nope"]},), "unknown item 'nope' in the history of 'ann'"),
        (({"ann": []},), "history of 'ann' must be a list of items"),
        (({"ann": "P0001"},), "history of 'ann' must be a list of items"),
        ((["ann"],), "has no user 'ann'"),
        (({"ann": ["P0001"]}, 0), "k must be"),
        (({"ann": ["P0001"]}, 5, "hidden"), "did you mean 'hide'"),
    ]:
        with pytest.raises(recnb.RecnbError, match=message):
            run.recommend(*arguments)
