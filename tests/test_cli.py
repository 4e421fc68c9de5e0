import io
import re
import subprocess
import sys

import pandas as pd
import pytest
from filelock import FileLock
from helpers import cli

import recnb
from recnb.hub import MINILM, T5_SMALL
from recnb.study.execute import find_notebooks
from recnb.study.fetch import fetch_all
from recnb.study.params import Params, read_params


@pytest.fixture
def folder(tmp_path, small):
    small.to_frame().to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "empty.csv").write_text("")
    (tmp_path / "other.csv").write_text("user,thing\n1,2\n")
    return tmp_path


def test_index_writes_what_the_api_gives(folder):
    done = cli(
        "index", "log.csv", "--scheme", "cid", "--set", "n=3", "--out", "ids.csv", cwd=folder
    )
    assert done.returncode == 0, done.stderr
    expected = recnb.index(recnb.load(folder / "log.csv"), "cid", n=3).to_frame()
    assert pd.read_csv(folder / "ids.csv").equals(expected)


def test_fit_and_recommend(folder):
    done = cli("fit", "log.csv", "--scheme", "iid", "--set", "epochs=1", "--out", "run", cwd=folder)
    assert "HR@10" in done.stdout, done.stderr
    done = cli("recommend", "run", "P0001", "P0002", "--k", "3", "--seen", "hide", cwd=folder)
    expected = recnb.open_run(folder / "run").recommend({"new": ["P0001", "P0002"]}, 3, "hide")
    assert pd.read_csv(io.StringIO(done.stdout)).item.equals(expected.item)
    done = cli("recommend", "run", "nope", cwd=folder)
    assert done.returncode == 1
    assert done.stderr.startswith("recnb: unknown item 'nope'")


def test_columns_are_named_through_set(folder):
    (folder / "other.csv").write_text("user;thing\n1;a\n1;b\n1;c\n")
    arguments = "index other.csv --scheme iid --min-events 1 --set load.item=thing"
    assert cli(*arguments.split(), cwd=folder).stdout.startswith("item,id\na,")


def test_runs_lists_and_removes_only_what_is_asked(small, cache):
    first, second = (recnb.fit(small, "popularity", seed=seed) for seed in (0, 1))
    (second.path / "run.json").unlink()
    (cache / "mine").mkdir()
    lines = cli("runs").stdout.splitlines()
    assert re.match(rf"{first.key} +0\.0 MB .* finished +popularity on small, seed 0", lines[0])
    assert "unfinished" in lines[1]
    assert "0 entries" in cli("runs", "--remove", "mine").stderr
    with FileLock(second.path / "lock"):
        assert "in use" in cli("runs", "--remove", "unfinished").stdout
    cli("runs", "--remove", second.key[:6])
    assert {path.name for path in cache.iterdir()} == {first.key, "mine"}
    cli("runs", "--remove", "all")
    assert [path.name for path in cache.iterdir()] == ["mine"]


def test_init_copies_what_run_then_prefers_and_never_overwrites(tmp_path, monkeypatch):
    assert cli("init", tmp_path).returncode == 0
    (tmp_path / "params" / "demo.yaml").write_text("datasets: [mine.csv]")
    assert "exists already" in cli("init", tmp_path).stderr
    monkeypatch.chdir(tmp_path)
    assert read_params("demo")["datasets"] == ["mine.csv"]
    assert all(path.absolute().is_relative_to(tmp_path) for path in find_notebooks([]))


def test_fetch_names_the_data_and_models_that_the_params_need():
    notebooks = find_notebooks([])
    lines = list(fetch_all(notebooks, Params.parse(read_params("demo"), "params")))
    assert [line.split(":")[0] for line in lines] == ["demo", "demo-source", T5_SMALL, MINILM]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("index empty.csv --scheme iid", "empty.csv is empty"),
        ("index other.csv --scheme iid", "no 'item' column"),
        ("fit log.csv --min-events 99", "nothing is left"),
        ("index log.csv --scheme cid --set n=9 --set k=4", "N must not exceed k"),
        ("index log.csv --scheme cid --set scheme=iid", "'scheme'"),
        ("fit log.csv --out log.csv", "exists already"),
        ("recommend . P0001", "no finished run"),
        ("run --params demo --set dataset=[demo]", "did you mean 'datasets'"),
        ("run indexing/7_overal --params demo", "did you mean 'indexing/7_overall'"),
        ("run --params demo --set datasets=[demo,nope.csv]", "no file or folder nope.csv"),
    ],
)
def test_bad_input_gets_one_line_and_a_failing_exit(folder, arguments, cause):
    done = cli(*arguments.split(), cwd=folder)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert cause in line
    assert not (folder / "figures").exists()


def test_the_package_and_its_help_load_no_heavy_library():
    code = "import sys, recnb.cli; print(*{'torch', 'pandas', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
