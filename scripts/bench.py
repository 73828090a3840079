"""Time every method beside its peer, on one core, and print the table of docs/benchmarks.md.

usage: python scripts/bench.py [--size=1] [WORD ...]     only the cases whose name has a WORD
"""

import os
import sys
from argparse import ArgumentParser
from tempfile import TemporaryDirectory

import torch
from bench_cases import Case, Timing, cases, trained

COLUMNS = ["Case", "Size", "Peer", "Library ×", "Command ×", "Steady", "Start-up", "Compile", "GB"]


def number(x: float | None) -> str:
    return "" if x is None else f"{x:.0f}" if x >= 10 else f"{x:.2g}" if x < 1 else f"{x:.1f}"


def row(case: Case, small: Timing, large: Timing, size: int) -> list[str]:
    def both(value: str) -> str:
        cells = [number(figures(timing)[value]) for timing in (small, large)]
        return " / ".join(cell or "-" for cell in cells) if any(cells) else ""

    peer = case.peer if large.peer else ""
    sized = f"{size:,} {case.unit}"
    compiling = max((t.compiling for t in (small, large) if t.compiling), default=None)
    middle = map(both, ("library ×", "command ×", "steady", "start-up"))
    return [case.name, sized, peer, *middle, number(compiling), number(large.memory)]


def figures(t: Timing) -> dict[str, float | None]:
    return {
        "library ×": t.peer and t.peer / t.library,
        "command ×": t.peer and t.command and t.peer / t.command,
        "steady": t.library,
        "start-up": t.command and t.command - t.library,
    }


def main(*words: str) -> None:
    parser = ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--size", type=float, default=1)
    given = parser.parse_args(words)
    torch.set_num_threads(1)
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for case in cases():
        if any(word in case.name for word in given.words):
            size = round(given.size * case.size)
            cells = row(case, case.time(size // 10), case.time(size), size)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX and NumPy would take every core
    with TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        trained("algo=td_lambda env.states=3 compile=true")  # a machine's first compile is slower
        main(*sys.argv[1:])
