import csv
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [p for p in sorted(ROOT.glob("docs/*.md")) if "```python" in p.read_text(encoding="utf-8")]
PAGES.remove(TUTORIAL := ROOT / "docs/tutorial.md")


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_tutorial_runs_as_written_but_for_its_budget(tracewm, capsys, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", "minari")
    short = ["algo.model.steps=20", "steps=2", "algo.graph.rows=200"]
    for kind, block in re.findall(r"```(python|sh)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.S):
        if kind == "python":
            exec(block, {})
            assert capsys.readouterr().out
            continue
        for _, *words in map(shlex.split, block.replace("\\\n", "").splitlines()):
            status, _, err = tracewm(*words, *short * (words[0] == "train"))
            assert status == 0, err
    less, more, most = csv.DictReader(Path("answers.csv").read_text().splitlines())
    assert float(more["next_inside"]) - float(less["next_inside"]) == pytest.approx(0.8, abs=0.05)
    assert (less["supported"], most["supported"]) == ("1", "0")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_examples_run_and_print(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page):
        exec(block, {})
        assert capsys.readouterr().out


def test_the_own_loop_example_is_twenty_lines_and_learns(capsys):
    block = blocks(ROOT / "docs/optimizers.md")[0]
    assert len(block.splitlines()) <= 20
    exec(block, {})
    assert float(capsys.readouterr().out) > 200  # random play lasts about 20 steps
