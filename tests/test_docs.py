import re
import shlex

import pytest
from helpers import ROOT, cli, write_shop

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "figures").symlink_to(ROOT / "figures")
    names = {}
    for block in EXAMPLES[page]:
        exec(block, names)
    assert len(names["results"].runs if "results" in names else names["data"].items) > 0


def test_the_single_run_commands_work(tmp_path):
    block = (
        (ROOT / "docs" / "running.md").read_text("utf-8").split("## Single runs")[1].split("```")[1]
    )
    for line in block.splitlines()[1:]:
        done = cli(*shlex.split(line)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 6


def test_the_study_of_ones_own_files_finds_its_runs(tmp_path):
    (line,) = re.findall("^recnb run .*", (ROOT / "docs" / "data.md").read_text("utf-8"), re.M)
    write_shop(tmp_path, 30, 15)
    done = cli(*shlex.split(line)[1:], "--dry-run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "orders SemID+IID seed 0\n" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
