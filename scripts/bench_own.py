"""Time reading a user's log, training on it and answering what-ifs, on one core.

usage: python scripts/bench_own.py [WORD]     only the cases whose name contains WORD

A log has an episode column, and ten that are learned from: eight states and two actions.
"""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bench_offline import Row, table, timed

from causalwm.algorithms import whatif
from causalwm.data import File
from rltrace.core.runner import load

STATES, ACTIONS, LENGTH = [f"s{i}" for i in range(8)], ["a0", "a1"], 100


def write(path: Path, rows: int) -> None:
    """Each state follows itself and its neighbour, and two of them an action that they steer."""
    chance, steps = np.random.default_rng(0), []
    s = chance.normal(size=(rows // LENGTH, 8))
    for _ in range(LENGTH):
        a = np.tanh(s[:, :2]) + 0.5 * chance.normal(size=(len(s), 2))
        steps.append(np.hstack([s, a]).round(4))
        s = 0.6 * s + 0.5 * np.sin(np.roll(s, 1, 1)) + 0.3 * chance.normal(size=s.shape)
        s[:, :2] -= 0.4 * a
    columns = [np.arange(rows) // LENGTH, *np.stack(steps, 1).reshape(rows, -1).T]
    pyarrow.csv.write_csv(pa.table(columns, ["episode", *STATES, *ACTIONS]), path)


def with_pandas(path: Path) -> list[np.ndarray]:
    """A hand-written loader, which checks nothing."""
    frame = pd.read_csv(path)
    after = frame.groupby("episode")[STATES].shift(-1)
    kept = after[STATES[0]].notna()
    return [x[kept].to_numpy() for x in (frame[STATES], frame[ACTIONS], after)]


def reading(rows: int) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        write(path := Path(folder, "log.csv"), rows)
        source = File(path=str(path), state=STATES, action=ACTIONS, episode="episode")
        times = timed(partial(with_pandas, path)), timed(partial(source.read, None))
        yield f"Reading {rows:,} rows", "pandas", *times, None


def answering(rows: int) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        write(path := Path(folder, "log.csv"), rows)

        def command(words: str) -> float:
            line = [sys.executable, "-m", "causalwm.cli", *words.split()]
            return timed(partial(subprocess.run, line, cwd=folder, check=True, capture_output=True))

        keys = f"dataset.state=[{','.join(STATES)}] dataset.action=[a0,a1] dataset.episode=episode"
        seconds = command(f"train algo=focus dataset=file dataset.path=log.csv out=run {keys}")
        yield f"Graph, model, verdict and figures from {rows:,} rows", "", None, None, seconds
        asked = partial(whatif, load(Path(folder, "run")), pd.read_csv(path))
        times = timed(asked), command("whatif run=run input=log.csv output=answers.csv")
        yield f"{rows:,} what-ifs", "", None, *times


CASES = {f"reading {rows}": partial(reading, rows) for rows in (10**6, 10**7)}
CASES |= {f"answering {rows}": partial(answering, rows) for rows in (2000, 100_000)}

if __name__ == "__main__":
    table(CASES, *sys.argv[1:])
