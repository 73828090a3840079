"""Run the `tracewm` commands on a page of the manual, which make its tables and figures.

usage: python scripts/reproduce.py PAGE     such as ifactor_experiments

The other scripts here make the tables that need more than such commands.
"""

import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from causalwm import cli

DOCS = Path(__file__).parents[1] / "docs"
CODE = re.compile(r"(?:In `(\S+)`:\n\n)?```(\w+)\n(.*?)```|`((?:tracewm|python) [^`]+)`", re.DOTALL)
OUTLINE = re.compile(r"\b[A-Z]{4,}\b|=N\b|=$")  # a form to fill in, not a command


def pieces(page: Path) -> Iterator[tuple[str, str, str]]:
    """A page's code in order: the file that it is for if any, its language, and its text."""
    for name, kind, block, inline in CODE.findall(page.read_text("utf-8")):
        if not inline:
            yield name, kind, block
        elif ("=" in inline or inline.startswith("python")) and not OUTLINE.search(inline):
            yield "", "sh", " ".join(inline.split())


def commands(text: str) -> list[list[str]]:
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines())
    return [words for words in lines if words]


def main(page: str) -> None:
    shell = [text for _, kind, text in pieces(DOCS / f"{page}.md") if kind == "sh"]
    for program, *words in commands("\n".join(shell)):
        if program == "tracewm" and (status := cli.main(words)):
            sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
