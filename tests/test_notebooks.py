"""The real notebooks, executed. A notebook added under notebooks/ joins by itself."""

import re
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import psutil
import pytest
import yaml
from helpers import ROOT, assert_compiles, cli, write_shop

import recnb
from recnb.study.execute import find_notebooks
from recnb.study.params import read_params

NOTEBOOKS = find_notebooks([str(ROOT / "notebooks")])


def papermill(notebook, folder, *arguments):
    call = [
        sys.executable,
        "-m",
        "papermill",
        notebook,
        "out.ipynb",
        "--no-progress-bar",
        *arguments,
    ]
    return subprocess.run(call, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_sources_hold_no_output(notebook):
    assert not any(cell.get("outputs") for cell in nbformat.read(notebook, 4).cells)


def test_the_demo_writes_its_tables_and_says_where(tmp_path):
    done = cli("run", "--params", "demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("The results are in figures/demo\n")
    assert "demo TID seed 0: epoch 1/" in done.stderr
    out = tmp_path / "figures" / "demo"
    written = {path.name for path in (out / "indexing").iterdir()}
    assert written >= {f"table{n}.{kind}" for n in range(1, 10) for kind in ("csv", "md", "tex")}
    assert written >= {f"figure{n}.{kind}" for n in range(1, 6) for kind in ("png", "pdf")}
    readme = (out / "README.md").read_text("utf-8")
    assert readme.count("recnb run --params demo") == len(NOTEBOOKS)
    for section in readme.split("\n## ")[1:]:
        assert "| verdict |" in section or section.startswith("tour")
    assert "![figure4](indexing/figure4.png)" in readme
    executed = (out / "indexing" / "7_overall.ipynb").read_text()
    assert "image/png" in executed
    assert (out / "indexing" / "4_collaborative.ipynb").read_text().count("image/png") == 5
    assert "epoch 1/" not in executed
    assert str(ROOT) not in executed

    def hit_rates(path):
        """With seen items hidden, the rule by which baselines choose their epoch."""
        return (
            pd.read_csv(out / path)
            .query("seen == 'hide' and metric == 'HR@10'")
            .set_index("method")
            .value
        )

    schemes, tour = hit_rates("indexing/table4.csv"), hit_rates("tour/comparison.csv")
    assert len(schemes) == 11 + 9
    assert schemes.drop("Popularity").min() > 1.3 * tour["Popularity"]
    assert schemes["CID+IID"] == tour["CID+IID"] > tour["RID"] + 0.02
    assert tour["Shelves with P5"] > 1.3 * tour["Popularity"]
    assert "Demo (synthetic)" in (out / "indexing" / "table4.md").read_text("utf-8")
    assert hit_rates("indexing/table5.csv")["SID-TSO"] == schemes["SID"]
    grid, overall = (pd.read_csv(out / "indexing" / f"table{n}.csv") for n in (6, 4))
    shared = grid.query("N == 6 and k == 60").merge(overall, on=["key", "metric", "seen", "value"])
    assert shared.method_y.tolist() == ["CID"]
    written = {path.name for path in (out / "transfer").iterdir()}
    assert written >= {f"table{n}.{kind}" for n in range(1, 5) for kind in ("csv", "md", "tex")}
    assert written >= {"figure1.pdf", "figure2.pdf", "figure3.md", "pretraining-curve.pdf"}
    tuned, untrained = (hit_rates(f"transfer/table{n}.csv") for n in (3, 4))
    assert (len(tuned), len(untrained)) == (8, 5)
    assert tuned["CoWPiRec"] > 1.5 * tour["Popularity"]
    assert untrained["ZESRec"] > 1.5 * tour["Popularity"]
    assert "pre-trained on Second demo" in (out / "transfer" / "table3.md").read_text("utf-8")
    assert pd.read_csv(out / "transfer" / "control-fine-tuned.csv").seed_sd.notna().all()
    assert hit_rates("beyond/learned-ids.csv")["CID"] == schemes["CID"]
    assert hit_rates("beyond/leaderboard-hidden.csv")["Blend"] > schemes.max()
    effects = pd.read_csv(out / "beyond" / "protocol.csv").set_index("change").verdict
    assert effects["Hiding seen items"] == "raises the score"

    again = cli("run", "indexing/2_trivial", "--params", "demo", "--dry-run", cwd=tmp_path)
    assert again.stdout == "0 runs are missing from the cache\n"
    results = recnb.load_results(out)
    assert {"indexing/table4", "transfer/table3", "tour/comparison"} < results.table_options.keys()
    for name in results.table_options:
        recnb.table(results.select(table=name)).save(tmp_path / "rebuilt")
        assert (tmp_path / "rebuilt.md").read_bytes() == (out / f"{name}.md").read_bytes()
    if shutil.which("pdflatex"):
        assert_compiles(*out.glob("*/*.tex"))


def test_a_dry_run_lists_each_missing_run_once_and_computes_nothing(tmp_path, cache):
    done = cli(
        "run",
        "indexing/2_trivial",
        "indexing/6_hybrid",
        "--params",
        "demo",
        "--dry-run",
        cwd=tmp_path,
    )
    *runs, estimate, total = done.stdout.splitlines()
    assert total == "13 runs are missing from the cache"
    assert re.fullmatch(r"Estimated training time: .* hours\) on this machine .*", estimate)
    assert runs.count("demo IID seed 0") == 1
    assert [path.name for path in cache.iterdir()] == ["trees"]
    assert not (tmp_path / "figures").exists()


def test_notebooks_share_a_process_but_no_variables(tmp_path):
    cells = {
        "first": "import os\nleft = 1\nprint(os.getpid())",
        "second": "import os\nprint(os.getpid(), 'left' in dir(), len(In))",
    }
    (tmp_path / "mine").mkdir()
    for name, code in cells.items():
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        notebook.metadata.language_info = {"name": "python"}
        nbformat.write(notebook, tmp_path / "mine" / f"{name}.ipynb")
    done = cli("run", "mine", "--params", "demo", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    first, second = (
        nbformat.read(tmp_path / "out" / "mine" / f"{name}.ipynb", 4).cells[-1].outputs[0].text
        for name in cells
    )
    assert second.split() == [first.strip(), "False", "3"]
    assert not psutil.pid_exists(int(first))


def test_own_data_without_a_catalogue_leaves_marked_gaps(tmp_path):
    write_shop(tmp_path, 30, 15)
    changes = ["--set", "load.items=null", "--set", "models.compact.max_steps=2"]
    changes += ["--set", "baselines=[Popularity,FDSA]"]
    done = cli(
        "run",
        "indexing/5_semantic",
        "indexing/7_overall",
        "transfer/3_pretraining",
        "--params",
        "own-data",
        "--out",
        "here",
        *changes,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert "Skipped the rest of 3_pretraining: pre-training needs item text" in done.stdout
    table = pd.read_csv(tmp_path / "here" / "indexing" / "table4.csv")
    assert set(table.method[table.value.isna()]) == {
        "FDSA",
        "TID",
        "SemID",
        "SemID+IID",
        "SemID+CID",
    }
    assert table.gap.isna().equals(table.value.notna())


def test_plain_papermill_refuses_an_unknown_parameter(tmp_path):
    done = papermill(NOTEBOOKS[0], tmp_path, "-y", "seed: [1]")
    assert done.returncode != 0
    assert "did you mean 'seeds'" in done.stderr


def test_the_papers_params_run_through_plain_papermill_with_the_real_t5(tmp_path):
    write_shop(tmp_path, 3, 6)
    small = {
        "datasets": ["orders.csv"],
        "load": {"items": "catalogue.csv", "min_events": 1},
        "seeds": [0],
        "baselines": [],
        "models": {"p5": read_params("paper")["models"]["p5"] | {"max_steps": 1, "batch_size": 2}},
    }
    notebook = ROOT / "notebooks" / "indexing" / "2_trivial.ipynb"
    done = papermill(
        notebook, tmp_path, "-f", ROOT / "params" / "paper.yaml", "-y", yaml.dump(small)
    )
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "figures" / "paper" / "indexing" / "table2.csv")
    assert "RID-pretrained" in set(table.method)
    assert set(table.backbone) == {"p5"}
    assert table.value.notna().all()
    assert "t5-small" in next((tmp_path / "cache").glob("*/inputs.json")).read_text()
