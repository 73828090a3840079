"""Every command and program in the README and the docs runs, at a tiny size."""

import csv
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import without_rendering
from reproduce import DOCS, commands, pieces
from tiny import shrink_jobs

from causalwm.cli.list import options
from causalwm.data import Dataset
from rltrace.report import load_results

ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
NOT_FROM_HERE = ("test", "test-slow", "lint")  # CI calls these targets itself
SHORTER = r"((?:trials|^steps)=\d|seed=\d+)[\d,]*", r"\1"  # and one seed of a sweep's
SCRIPTS = {  # what makes each one short
    "whatif_table": {"argv": ["0", "1"]},
    "discovery_table": {"argv": ["Car, "], "SEEDS": range(1), "ROWS": 100},
    "streaming_table": {
        "RUNS": {"pole": "algo=stream_q env=cartpole"},
        "COMMON": "steps=40 seeds=2",
    },
    "bench": {"argv": ["--size=0.002", "td_lambda", "own loop"]},
    "bench_sweeps": {"argv": ["report of 100"]},
    "reproduce": {"argv": ["off_policy"]},
}
DRAWN = Counter()
pytestmark = pytest.mark.slow


def commands_of(page):
    return commands("\n".join(text for _, kind, text in pieces(page) if kind == "sh"))


# A command that leaves nothing for a later one runs only on the first page that has it.
FIRST = {tuple(words): page for page in reversed(PAGES) for words in commands_of(page)}


@pytest.fixture
def follow(tracewm, capsys, monkeypatch):
    """Save a page's files, and run its programs and commands."""

    def run(program, *words):
        program = Path(program).name
        if program == "make":
            targets = [word for word in words if word[0] != "-" and word not in NOT_FROM_HERE]
            for target in targets:
                plan = ["make", "-n", "-C", ROOT, "-o", ".venv/.installed", "-s", target]
                for line in commands(subprocess.check_output(plan, text=True)):
                    if not any("experiment=" in word for word in line):  # papers.md has them
                        run(*line)
        elif program == "python":
            script(Path(words[0]))
        elif program == "tensorboard":
            inspect = [sys.executable, "-m", "tensorboard.main", "--inspect", *words]
            assert "rms_error" in subprocess.check_output(inspect, text=True)
        elif program != "echo":
            assert program == "tracewm"
            command(list(words))

    def command(words):
        if any("launcher" in word for word in words):  # its keys must fit; the jobs stay here
            assert (
                tracewm(*[x for x in words if "," not in x and x != "-m"], "--cfg", "hydra")[0] == 0
            )
        words = [re.sub(*SHORTER, x) for x in words if "launcher" not in x]
        status, out, err = tracewm(*words)
        assert status == 0, (words, err)
        if any(word.startswith("experiment=") for word in words):
            folder = Path(out.split("Results: ")[1].splitlines()[0]).parent
            (figure,) = (folder / "figures").iterdir()
            assert figure.stem == "curves" or figure.stat().st_size > 10_000
            assert pd.read_csv(folder / "results.csv")["algo"].any()

    def script(path):
        changes = dict(SCRIPTS[path.stem])
        with monkeypatch.context() as patch:
            words = changes.pop("argv", [])
            for name, value in changes.items():
                patch.setattr(import_module(path.stem), name, value)
            import_module(path.stem).main(*words)
        assert capsys.readouterr().out

    def page(path):
        printed = []
        for name, kind, text in pieces(path):
            if name:
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(text, "utf-8")
            elif kind == "python" and path.name != "README.md":  # whose own is an outline
                exec(text, {})
                printed.append(capsys.readouterr().out)
            for words in commands(text) if kind == "sh" else []:
                is_needed = any(x.startswith(("out=", "output=")) for x in words)
                if is_needed or FIRST[tuple(words)] == path:
                    run(*words)
        assert all(printed)
        return printed

    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("MINARI_DATASETS_PATH", "minari")
    shrink_jobs(monkeypatch)
    without_rendering(monkeypatch, drawn_before)
    write_a_users_files()
    return page


def drawn_before(path):
    """Each kind of a run's figures is rendered once, and an experiment's own always."""
    DRAWN[path.stem] += 1
    return DRAWN[path.stem] > 1 and path.stem not in options("experiment")


def write_a_users_files():
    x = np.random.default_rng(0).normal(size=(60, 4))
    log = pd.DataFrame(x, columns=list("xyur")).assign(ep=np.arange(60) // 10)
    log.to_csv("log.csv", index=False)
    log[["x", "y", "u"]].to_csv("rows.csv", index=False)
    data = Dataset.from_frame(log, state=["x", "y"], action=["u"], reward="r", episode="ep")
    data.save("log.npz")
    data.to_minari("D4RL/door/human-v2")
    with h5py.File("hopper_medium-v2.hdf5", "w") as file:
        file.update(observations=x[:, :2], actions=x[:, 2:3], rewards=x[:, 3])
        file.update(terminals=np.zeros(60, bool), timeouts=np.arange(60) % 10 == 9)


CHECKED = ("tutorial.md", "sweeps.md", "extending.md", "papers.md", "optimizers.md")


@pytest.mark.parametrize("page", [p for p in PAGES if p.name not in CHECKED], ids=lambda p: p.name)
def test_a_page(follow, page):
    follow(page)


@pytest.mark.parametrize("section", range(1, 5))
def test_the_papers_commands(follow, section, monkeypatch):
    part = Path("part.md")
    part.write_text((DOCS / "papers.md").read_text("utf-8").split("\n## ")[section], "utf-8")
    for words in commands_of(part):
        monkeypatch.setitem(
            FIRST, tuple(words), part if FIRST[tuple(words)].stem == "papers" else 0
        )
    follow(part)


def test_every_experiment_has_a_command():
    typed = {word for words in FIRST for word in words}
    assert [name for name in options("experiment") if f"experiment={name}" not in typed] == []


def test_the_tutorial_finds_the_true_effect(follow):
    follow(DOCS / "tutorial.md")
    less, more, most = csv.DictReader(Path("answers.csv").read_text().splitlines())
    assert float(more["next_inside"]) - float(less["next_inside"]) == pytest.approx(0.8, abs=0.05)
    assert (less["supported"], most["supported"]) == ("1", "0")


def test_the_sweep_has_a_row_for_each_setting(follow):
    follow(DOCS / "sweeps.md")
    assert len(pd.read_csv("runs/walks/report/settings.csv")) == 2 * 2 * 2


def test_a_rule_from_outside_is_td_until_it_clips(follow, tracewm):
    follow(DOCS / "extending.md")
    keys = "--config-dir", "mine", "experiment=clipping", "compare.clipped.limit=100"
    tracewm("train", *keys, "out=wide")
    for folder, same in (("wide", True), ("runs/clipping", False)):
        errors = load_results(folder).groupby("algo")["rms_error"].mean()
        assert (errors["plain"] == pytest.approx(errors["clipped"])) == same


def test_the_own_loop_example_is_twenty_lines_and_learns(follow):
    block = next(text for _, kind, text in pieces(DOCS / "optimizers.md") if kind == "python")
    assert len(block.splitlines()) <= 20
    assert float(follow(DOCS / "optimizers.md")[0]) > 200  # random play lasts about 20 steps
