"""Time sweeps and reports, and watch a long run's memory. It needs two idle cores.

usage: python scripts/bench_sweeps.py [WORD]     only the cases whose name contains WORD
"""

import itertools
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from rltrace.core.folder import RunFolder
from rltrace.core.outcome import Outcome

TRACEWM = [sys.executable, "-m", "causalwm.cli"]
POLE = "algo=stream_q env=cartpole compile=true device=cpu"
FULL = "algo.buffer=48000"  # a replay grows until it is full


def seconds(command: str) -> float:
    start = time.perf_counter()
    subprocess.run([*TRACEWM, *command.split()], check=True, capture_output=True)
    return time.perf_counter() - start


def throughput(steps: int, folder: Path) -> Iterator[str]:
    seconds(f"train {POLE} steps=1000 out={folder}/warm")
    job = f"train {POLE} steps={steps} out={folder}"
    one, both = seconds(f"{job}/one"), seconds(f"{job}/two -m seed=0,1 hydra/launcher=joblib")
    yield f"one job of {steps:,} steps {one:.1f} s; two at once {2 * one / both:.2f}× its rate"


def report(runs: int, folder: Path) -> Iterator[str]:
    """Copies of one run of ten seeds, as 10 algorithms × 10 tasks × some step sizes."""
    seconds(f"train {POLE} steps=2000 seeds=10 out={folder}/run")
    chance, results = np.random.default_rng(0), dict(np.load(folder / "run/results.npz"))
    cells = itertools.product(range(runs // 100), range(10), range(10))
    for i, (rate, env, algo) in enumerate(itertools.islice(cells, runs)):
        skip = shutil.ignore_patterns("*.pt", "tensorboard")
        copy = RunFolder(shutil.copytree(folder / "run", folder / f"sweep/{i}", ignore=skip))
        results["rows"]["return"] = chance.normal(algo, 3, 10)
        np.savez(copy.arrays, **results)
        keys = {"algo": f"algo{algo}", "env": f"env{env}", "algo.lr": str(2.0**-rate)}
        Outcome(keys=keys, launch="", status="finished").save(copy)
    yield f"a report over {runs:,} runs {seconds(f'report run={folder}/sweep'):.1f} s"


def memory(task: str, folder: Path) -> Iterator[str]:
    """The process's median size in each fifth of its time, after its first checkpoint."""
    command = [*TRACEWM, "train", *task.split(), "checkpoint_seconds=2", f"out={folder}/run"]
    process, sizes = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL), []
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            if (folder / "run/checkpoint.pt").exists():
                sizes.append(process.memory_info().rss / 1e6)
        time.sleep(0.2)
    assert process.returncode == 0
    yield f"{task}: " + ", ".join(f"{np.median(x):.0f}" for x in np.array_split(sizes, 5)) + " MB"


CASES = {
    "throughput short": partial(throughput, 100_000),
    "throughput long": partial(throughput, 1_500_000),
    "report of 100": partial(report, 100),
    "report of 1,000": partial(report, 1000),
    # Ten times the usual steps.
    "memory traces": partial(memory, "algo=stream_ac env=cartpole steps=1000000"),
    "memory focus": partial(memory, "algo=focus env=car dataset=random steps=200000"),
    "memory galileo": partial(memory, "algo=galileo env=ball steps=10000"),
    "memory ifactor": partial(memory, f"algo=ifactor env=distractor_cartpole steps=480000 {FULL}"),
}


def main(word: str = "") -> None:
    for name, case in CASES.items():
        if word in name:
            with TemporaryDirectory() as scratch:
                print(*case(Path(scratch)), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
