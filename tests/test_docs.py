import csv
import re
import shlex
import sys
from pathlib import Path

import pytest

from rltrace.report import load_results

ROOT = Path(__file__).parents[1]
PAGES = [p for p in sorted(ROOT.glob("docs/*.md")) if "```python" in p.read_text(encoding="utf-8")]
FOLLOWED = [ROOT / f"docs/{name}.md" for name in ("tutorial", "sweeps", "extending")]
PAGES = [page for page in PAGES if page not in FOLLOWED]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def follow(page, tracewm, capsys, shorter):
    """Save a page's files, and run its programs and commands. `shorter` edits a `train`."""
    pattern = r"(?:In `(\S+)`:\n\n)?```(python|yaml|sh)\n(.*?)```"
    for name, kind, block in re.findall(pattern, page.read_text("utf-8"), re.DOTALL):
        if name:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(block, "utf-8")
        elif kind == "python":
            exec(block, {})
            assert capsys.readouterr().out
        else:
            for _, *words in map(shlex.split, block.replace("\\\n", "").splitlines()):
                status, _, err = tracewm(*(shorter(words) if words[0] == "train" else words))
                assert status == 0, err


def test_the_tutorial_runs_as_written_but_for_its_budget(tracewm, capsys, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", "minari")
    short = ["algo.model.steps=20", "steps=2", "algo.graph.rows=200"]
    follow(FOLLOWED[0], tracewm, capsys, lambda words: words + short)
    less, more, most = csv.DictReader(Path("answers.csv").read_text().splitlines())
    assert float(more["next_inside"]) - float(less["next_inside"]) == pytest.approx(0.8, abs=0.05)
    assert (less["supported"], most["supported"]) == ("1", "0")


def test_the_sweeps_page_runs_in_one_process(tracewm, capsys, short_rounds):
    def shorter(words):
        words = [x.replace("trials=20", "trials=2") for x in words if "launcher" not in x]
        return [*words, "episodes=1", "env.max_steps=20"]

    follow(FOLLOWED[1], tracewm, capsys, shorter)
    assert len(Path("runs/walks/report/settings.csv").read_text().splitlines()) == 1 + 12


def test_a_rule_from_outside_is_td_until_it_clips(tracewm, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    follow(FOLLOWED[2], tracewm, capsys, lambda words: [*words, "episodes=2"])
    assert Path("runs/clipping/figures/curves.png").exists()
    keys = "--config-dir", "mine", "experiment=clipping", "episodes=2"
    tracewm("train", *keys, "compare.clipped.limit=100", "out=wide")
    for folder, same in (("wide", True), ("runs/clipping", False)):
        errors = load_results(folder).groupby("algo")["rms_error"].mean()
        assert (errors["plain"] == pytest.approx(errors["clipped"])) == same


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_examples_run_and_print(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page)[page.name == "optimizers.md" :]:  # its first has the next test
        exec(block, {})
        assert capsys.readouterr().out


def test_the_own_loop_example_is_twenty_lines_and_learns(capsys):
    block = blocks(ROOT / "docs/optimizers.md")[0]
    assert len(block.splitlines()) <= 20
    exec(block, {})
    assert float(capsys.readouterr().out) > 200  # random play lasts about 20 steps
