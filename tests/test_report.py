import io
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import assert_compiles, score

import recnb
from recnb.report import claims, formats, plots, published
from recnb.report.table import Table
from recnb.results.run_result import Gap

AWKWARD = r"=R&D 5% a_b $x^$ <i>|{#}\[*~"


@pytest.fixture
def runs(small):
    quick = {"model": "compact", "epochs": 3, "max_token_width": 32, "min_steps": 10}
    return {
        "Popularity": recnb.fit(small, "popularity"),
        AWKWARD: [recnb.fit(small, seed=seed, **quick) for seed in (0, 1)],
    }


def test_cells_hold_the_mean_and_spread_over_seeds_with_the_best_in_bold(runs):
    table = recnb.table(runs, seen="hide")
    row = table.frame.set_index(["method", "seen", "metric"]).loc[AWKWARD, "hide", "HR@10"]
    values = [score(run, seen="hide") for run in runs[AWKWARD]]
    assert (row.value, row.seed_sd) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert row.key.split() == [run.key for run in runs[AWKWARD]]
    (grid,) = table.grids()
    assert "seen items hidden" in grid.title
    second, best = sorted((row[3] for row in grid.rows[1:]), key=lambda cell: cell.text)
    assert (best.bold, best.underline, second.bold, second.underline) == (True, False, False, True)


def test_names_stay_text_in_every_format(runs, tmp_path):
    table = recnb.table(runs)
    table.save(tmp_path / "t")
    assert f"'{AWKWARD}" in pd.read_csv(tmp_path / "t.csv").method.tolist()
    assert r"a\_b \$x^\$ \<i\>\|" in (tmp_path / "t.md").read_text()
    assert "&lt;i&gt;" in table._repr_html_()
    assert r"R\&D 5\% a\_b \$x\textasciicircum{}\$" in (tmp_path / "t.tex").read_text()
    plots.save(plots.scores(table), tmp_path / "t")
    assert (tmp_path / "t.png").stat().st_size > 5000


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(runs, tmp_path):
    recnb.table(runs).save(tmp_path / "t")
    assert_compiles(tmp_path / "t.tex")


def test_csv_keeps_keys_that_only_look_like_formulas():
    text = formats.to_csv(pd.DataFrame({"item": ["-5", "+44", "007", "-A1+B1", "@x"]}))
    assert pd.read_csv(io.StringIO(text), dtype=str).item.tolist() == [
        "-5",
        "+44",
        "007",
        "'-A1+B1",
        "'@x",
    ]


def test_a_gap_has_its_reason_and_no_value_or_verdict(runs):
    table = Table({("small", "A"): [runs["Popularity"]], ("small", "TID"): Gap("no titles")})
    assert table.frame[table.frame.method == "TID"].value.isna().all()
    assert "n/a: no titles." in table.grids()[0].notes
    assert claims.verdicts(table, [("A", "TID")]).frame.verdict.tolist() == ["not measured"]


def test_verdicts_follow_the_paired_test(small):
    runs = {name: recnb.fit(small, "popularity") for name in ("good", "bad", "twin")}
    runs["good"].rank_arrays["test/keep"] = np.ones(len(small.users))
    found = claims.verdicts(recnb.table(runs), [("good", "bad"), ("bad", "good"), ("bad", "twin")])
    assert found.frame.verdict.tolist() == ["holds", "fails", "within noise"]


def test_published_values_stand_only_beside_the_papers_data_and_rule(beauty, small):
    def shown(data):
        table = Table(
            {("beauty", "SID-file"): [recnb.fit(data, "popularity")]}, paper="indexing-table4"
        )
        return table.frame.set_index(["seen", "metric"]).published, " ".join(table.grids()[0].notes)

    values, _ = shown(beauty)
    assert values["keep", "HR@10"] == 0.0602
    assert values["hide"].isna().all()
    for other in (
        recnb.load(small.to_frame(), name="beauty"),
        recnb.load("beauty", evaluated_users=100),
    ):
        values, notes = shown(other)
        assert values.isna().all()
        assert "not comparable" in notes


def test_the_impossible_rows_of_table_4_are_flagged():
    rows = published.read("indexing-table4").groupby(["dataset", "method"])
    flagged = {
        " ".join(name)
        for name, row in rows
        if published.is_impossible(dict(zip(row.metric, row.value, strict=True)))
    }
    assert flagged == {
        *("Yelp HGN", "Yelp BERT4Rec", "Sports RID", "Sports IID"),
        *("Beauty RID", "Beauty TID", "Beauty SID", "Beauty CID"),
    }
