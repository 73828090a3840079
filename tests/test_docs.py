import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [p for p in sorted(ROOT.glob("docs/*.md")) if "```python" in p.read_text(encoding="utf-8")]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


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
