"""Results that are stored beside the tables: reuse, `only`, merging and `load_results`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cli, quick_arguments

import recnb
from recnb.provenance import get_commit
from recnb.report.cold_start import ColdStart
from recnb.runs import spec
from recnb.runs.compute import compute
from recnb.runs.folder import read_spec
from recnb.study.methods import TRANSFER, pick
from recnb.study.params import Params

METHODS = {"Popularity": {"model": "popularity"}} | pick("IID", "CID")
COMPACT = {"epochs": 2, "min_steps": 3, "max_token_width": 32}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, small, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small.to_frame().to_csv("shop.csv", index=False)
    small.catalogue[["title"]].to_csv("items.csv")


@pytest.fixture(autouse=True)
def trained(monkeypatch):
    """The runs that were trained. They are computed in this process, without a worker's start."""
    specs = []

    def compute_in_process(reporters, run_count, workers, on_finish):
        for directory, report in reporters.items():
            specs.append(read_spec(directory))
            compute(specs[-1], directory, report, write_inputs=False)
            on_finish(directory)
        return {}

    monkeypatch.setattr("recnb.runs.batch.compute_here", compute_in_process)
    return specs


def open_study(out="out", notebook="indexing/mine", kind=recnb.Study, **overrides):
    values = {"name": "test", "datasets": ["shop.csv"], "load": {"items": "items.csv"}, "out": out}
    values |= {"models": {"compact": COMPACT}}
    return kind.open(notebook, Params.parse(values | overrides, "params"))


def save_table(methods=METHODS, **overrides):
    study = open_study(**overrides)
    return study.save(study.table(study.fit(methods), seen="hide"), "table")


def get_hit_rates(table):
    return table.frame.query("metric == 'HR@10' and seen == 'keep'").set_index("method").value


def test_a_saved_table_is_rebuilt_without_data_cache_or_torch(tmp_path, cache):
    save_table(seeds=[0, 1])
    shutil.rmtree(cache)
    (tmp_path / "shop.csv").unlink()
    script = """
import sys
import recnb
from recnb.report import plots
results = recnb.load_results("out")
table = recnb.table(results.select(table="indexing/table"))
table.save("rebuilt")
plots.scores(table)
plots.curves({"shop": {"IID": results.select(method="IID").runs[0]}}, "loss", "loss", "")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    for suffix in ("csv", "md", "tex"):
        expected = (tmp_path / "out" / "indexing" / f"table.{suffix}").read_bytes()
        assert (tmp_path / f"rebuilt.{suffix}").read_bytes() == expected
    assert not cache.exists()


def test_a_stored_run_keeps_its_ranks_and_provenance_but_no_keys_or_paths(tmp_path, small):
    (run,) = open_study().fit(pick("CID"))["shop", "CID"]
    (stored,) = recnb.load_results("out").runs
    assert (
        np.isinf(run.rank_arrays["test/hide"]).sum()
        == np.isinf(stored.rank_arrays["test/hide"]).sum()
    )
    np.testing.assert_equal(stored.rank_arrays, run.rank_arrays)
    pd.testing.assert_frame_equal(stored.history, run.history)
    assert stored.description.settings == run.spec.settings.model_dump()
    assert [stored.record[name] for name in ("commit", "hardware", "key")] == [
        get_commit(),
        run.record["hardware"],
        run.key,
    ]
    content = stored.file.read_bytes()
    assert len(content) < 6000
    assert not [
        text for text in (small.users[0], small.items[0], str(tmp_path)) if text.encode() in content
    ]


def test_a_stored_run_is_trained_again_only_for_its_weights(cache, trained):
    first = save_table()
    shutil.rmtree(cache)
    trained.clear()
    second = save_table()
    pd.testing.assert_frame_equal(second.frame, first.frame)
    (run,) = second.results["shop", "IID"]
    assert (len(run.ranks), run.spec.seed, trained) == (4 * len(run.data.evaluated), 0, [])
    assert len(run.recommend({"ann": [run.data.items[0]]}, k=3)) == 3
    assert [s.ids.scheme for s in trained] == ["iid"]
    open_study().fit(METHODS, weights=True)
    assert len(trained) == 3


def test_changed_settings_are_trained_and_replace_the_row(trained):
    save_table()
    second = save_table(models={"compact": COMPACT | {"epochs": 3}})
    assert len(trained) == 5
    pd.testing.assert_frame_equal(recnb.table(recnb.load_results("out")).frame, second.frame)


def test_after_a_code_change_a_run_is_trained_again_or_marked_if_it_is_not_selected(
    monkeypatch, trained
):
    first = save_table()
    monkeypatch.setattr(spec, "code_digest", lambda *modules: "edited")
    trained.clear()
    second = save_table(only=["IID"])
    assert [s.ids.scheme for s in trained] == ["iid"]
    assert get_hit_rates(second)["CID"] == get_hit_rates(first)["CID"]
    rebuilt = recnb.table(recnb.load_results("out").select(table="indexing/table"))
    for table in (second, rebuilt):
        marked = [note.split()[0] for note in table.grids()[0].notes if "other code" in note]
        assert marked == ["Popularity", "CID"]
    assert "other code" not in repr(save_table())
    assert len(trained) == 3


def test_only_adds_rows_to_a_table(cache, trained):
    first = save_table(only=["IID"])
    assert get_hit_rates(first).dropna().index.tolist() == ["IID"]
    assert "n/a: not computed yet." in first.grids()[0].notes
    shutil.rmtree(cache)
    assert get_hit_rates(save_table(only=["CID"])).dropna().index.tolist() == ["IID", "CID"]
    assert len(trained) == 2


def test_the_results_of_two_machines_merge(cache, trained):
    save_table(out="a", only=["IID", "Popularity"])
    save_table(out="b", only=["CID", "IID"], seeds=[1])
    shutil.rmtree(cache)
    shutil.copytree("a", "copied")
    shutil.copytree("b", "copied", dirs_exist_ok=True)
    for results in (recnb.load_results("a", "b"), recnb.load_results("copied")):
        cells = results.select(table="indexing/table").cells
        seeds = {
            method: sorted(run.description.seed for run in runs)
            for (_, method), runs in cells.items()
        }
        assert seeds == {"Popularity": [0], "IID": [0, 1], "CID": [1]}
    trained.clear()
    save_table(pick("IID"), out="a", merge=["b"], seeds=[0, 1])
    assert trained == []
    assert len(recnb.load_results("a").select(method="IID").runs) == 2


def test_finished_runs_are_stored_when_a_later_one_fails():
    with pytest.raises(recnb.RecnbError, match="learning_rate"):
        open_study().fit(pick("IID") | {"Diverging": {"scheme": "cid", "learning_rate": 1e20}})
    assert recnb.load_results("out").frame.method.tolist() == ["IID"]


def test_fine_tuned_runs_are_reused_without_their_pretraining(cache, trained, tmp_path):
    def search_methods():
        study = open_study(
            notebook="transfer/mine",
            kind=recnb.TransferStudy,
            encoder="tiny",
            training={"epochs": 1, "min_steps": 3, "width": 8},
            pretraining={"zesrec": {"epochs": 1, "min_steps": 3}},
            search={"learning_rate": [0.001, 0.01]},
        )
        results = study.search({name: TRANSFER[name] for name in ("SASRec", "ZESRec")})
        return study.save(study.gains(results, proposed="ZESRec"), "gains")

    first = search_methods()
    shutil.rmtree(cache)
    assert repr(search_methods()) == repr(first)
    assert len(trained) == 5
    results = recnb.load_results("out")
    rebuilt = recnb.table(results.select(table="transfer/gains"))
    assert repr(rebuilt) == repr(first)
    assert repr(ColdStart(rebuilt, "shop").listing()) == repr(ColdStart(first, "shop").listing())
    assert len(results.select(model="zesrec pre-training").runs[0].history) == 1
    assert not any(str(tmp_path).encode() in run.file.read_bytes() for run in results.runs)


def test_a_dry_run_lists_fine_tuning_beside_its_missing_pretraining(tmp_path, trained, monkeypatch):
    monkeypatch.setattr("recnb.runs.forecast.on_missing", None)
    study = open_study(
        notebook="transfer/mine", kind=recnb.TransferStudy, encoder="tiny", dry_run=True
    )
    with pytest.raises(SystemExit):
        study.search({"ZESRec": TRANSFER["ZESRec"]})
    notes = json.loads((tmp_path / "out" / "transfer" / "mine.notes.json").read_text())
    labels = [label for label, _ in notes["missing"].values()]
    assert (labels, trained) == (["zesrec pre-training on shop seed 0", "shop ZESRec seed 0"], [])


def test_select_orders_rows_and_any_cutoff_is_available():
    (run,) = save_table().results["shop", "CID"]
    results = recnb.load_results("out").select(dataset="shop", method=["CID", "IID"])
    frame = recnb.table(results, metrics=["HR@3", "MRR@20"]).frame.query("seen == 'keep'")
    assert frame.method.tolist() == ["CID", "CID", "IID", "IID"]
    ranks = run.rank_arrays["test/keep"]
    assert frame.value[:2].tolist() == pytest.approx(
        [(ranks <= 3).mean(), ((ranks <= 20) / ranks).mean()]
    )


def test_a_cutoff_beyond_the_beam_is_a_gap(small):
    run = recnb.fit(small, "p5", **quick_arguments("p5", small))
    table = recnb.table({"P5": run}, metrics=["HR@20", "HR@21"])
    assert table.frame.value.isna().tolist() == [False, True] * 2
    assert "n/a: a beam of 20 gives no HR@21." in table.grids()[0].notes


def test_bad_requests_name_their_cause():
    save_table()
    save_table(notebook="indexing/other", models={"compact": COMPACT | {"epochs": 1}})
    results = recnb.load_results("out")
    for request, message in [
        (lambda: recnb.load_results("absent"), "absent is not a directory"),
        (lambda: recnb.load_results("."), "holds no stored results"),
        (lambda: results.select(method="IDD"), "did you mean 'IID'"),
        (lambda: results.select(methods="IID"), "did you mean 'method'"),
        (lambda: recnb.table(results), "'IID' on shop names runs with different settings"),
        (
            lambda: recnb.table(results.select(method="Popularity"), metrics=["AUC"]),
            "unknown metric",
        ),
        (lambda: open_study(merge=["absent"]), "absent, which holds no stored results"),
    ]:
        with pytest.raises(recnb.RecnbError, match=message):
            request()


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-20], lambda b: b[:60] + bytes(40) + b[100:]],
    ids=["truncated", "overwritten"],
)
def test_a_damaged_file_is_refused_and_then_written_again(damage):
    expected = save_table(pick("IID"))
    path = recnb.load_results("out").runs[0].file
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(recnb.RecnbError, match=f"{path.name} is damaged"):
        repr(recnb.table(recnb.load_results("out")))
    save_table(pick("IID"))
    pd.testing.assert_frame_equal(recnb.table(recnb.load_results("out")).frame, expected.frame)


def test_a_newer_format_is_refused(tmp_path):
    save_table(pick("IID"))
    path = tmp_path / "out" / "indexing" / "mine.results.json"
    path.write_text(json.dumps({"format": 99}))
    with pytest.raises(recnb.RecnbError, match="format 99; upgrade"):
        recnb.load_results("out")


def test_results_stored_in_format_1_give_the_table_that_they_gave_then():
    directory = ROOT / "tests" / "saved" / "results-format-1"
    table = recnb.table(recnb.load_results(directory).select(table="indexing/table"))
    expected = pd.read_csv(directory / "indexing" / "table.csv")
    assert table.frame.value.tolist() == pytest.approx(
        expected.value.tolist(), abs=1e-6, nan_ok=True
    )


def test_the_command_computes_only_the_named_rows_and_a_dry_run_knows_them(tmp_path, cache):
    run = ["run", "indexing/2_trivial", "--params", "demo", "--set", "datasets=[shop.csv]"]
    done = cli(*run, "--only", "IID", "--only", "RDI")
    assert done.stderr.endswith("unknown method in --only 'RDI'; did you mean 'RID'?\n")
    table = pd.read_csv(tmp_path / "figures" / "demo" / "indexing" / "table2.csv")
    assert set(table.method[table.value.notna()]) == {"IID"}
    shutil.rmtree(cache)
    *labels, estimate, _ = cli(*run, "--dry-run").stdout.splitlines()
    assert labels == ["shop RID seed 0", "shop SASRec seed 0"]
    assert estimate.startswith("Estimated training time: ")
