"""Time each feature beside its baseline, in one run on one core, and print a Markdown table.

usage: python scripts/bench.py [WORD]     only the cases whose name contains WORD

`library` is the training loop alone, after compiling. `command` is the whole `tracewm train`
process (start-up, loading the compiled step from its cache, files and figures).
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import baselines
import gymnasium
import torch
from hydra import compose, initialize_config_module
from torch import nn

from causalwm.cli.overrides import plain, respelled
from rltrace.core.job import Job
from rltrace.envs import DMC, MinAtar
from rltrace.optim import TDLambda


class Case(NamedTuple):
    name: str
    overrides: str
    baseline: str


def eager(method: str, width: int = 128) -> int:
    return baselines.streaming(method, gymnasium.make("CartPole-v1"), 4000, width)


OFF_POLICY = ("gtd_lambda", "emphatic_td")
EXPECTED = ("watkins_q", "expected_sarsa", "tree_backup")
DEEP = ("stream_q", "stream_sarsa", "stream_td", "qrc")
BREAKOUT = MinAtar(id="breakout")
BASELINES = {
    "bare Hopper": lambda: baselines.bare_environment(gymnasium.make("Hopper-v5"), 40_000),
    "NumPy Sarsa(λ)": partial(baselines.mountain_car_sarsa, 500),
    "NumPy TD(λ)": partial(baselines.random_walk, 4000, offline=False),
    "NumPy off-line": partial(baselines.random_walk, 2000, offline=True),
    "bare cheetah-run": lambda: baselines.bare_environment(DMC(id="cheetah-run").make(), 60_000),
    **{f"NumPy {name}": partial(baselines.off_policy_walk, name, 1500) for name in OFF_POLICY},
    **{f"NumPy {name}": partial(baselines.gridworld, name, 1000) for name in EXPECTED},
    **{f"eager {name}": partial(eager, name) for name in DEEP},
    "eager stream_q, width 32": partial(eager, "stream_q", 32),
    "eager stream_q, images": lambda: baselines.streaming("stream_q", BREAKOUT.make(), 3000),
}
HOPPER = "algo=stream_ac env=gym env.id=Hopper-v5"
CAR = "algo=sarsa_lambda env=mountain_car algo.lam=[0.5,0.75,0.9] algo.lr=[0.5,0.7,0.9,1.1]"
WALK = "algo.lam=[0.1,0.3,0.5,0.7] algo.lr=[0.05,0.1,0.15,0.2,0.25]"
TARGET = "algo.target=[0.45,0.55] algo.lam=0.5 algo.lr=0.003 episodes=30"
GRID = "env=gridworld algo.trace=accumulating"
POLE, GYM_POLE = "algo=stream_q env=cartpole", "algo=stream_q env=gym env.id=CartPole-v1"
CHEETAH = "algo=stream_ac env=dmc env.id=cheetah-run steps=100000"
CASES = [
    Case("Hopper, 1 seed", f"{HOPPER} steps=100000", "bare Hopper"),
    Case("Hopper, 16 seeds", f"{HOPPER} steps=15000 seeds=16", "bare Hopper"),
    Case("Mountain car, 120 members", f"{CAR} seeds=10", "NumPy Sarsa(λ)"),
    Case("Mountain car, 4,800 members", f"{CAR} seeds=400", "NumPy Sarsa(λ)"),
    Case("TD(λ) walk, 400 members", f"{WALK} seeds=20", "NumPy TD(λ)"),
    Case("TD(λ) walk, 40,000 members", f"{WALK} seeds=2000", "NumPy TD(λ)"),
    Case(
        "Off-line walk, 10,000 members",
        f"algo=offline_lambda_return {WALK} seeds=500",
        "NumPy off-line",
    ),
    *(
        Case(f"{name}, 10,000 members", f"algo={name} {TARGET} seeds=10000", f"NumPy {name}")
        for name in OFF_POLICY
    ),
    *(
        Case(f"{name}, 4,000 members", f"algo={name} {GRID} seeds=4000", f"NumPy {name}")
        for name in EXPECTED
    ),
    *(
        Case(f"{name}, CartPole, 1 seed", f"algo={name} env=cartpole steps=500000", f"eager {name}")
        for name in DEEP
    ),
    Case("stream_q, CartPole, 64 seeds", f"{POLE} steps=20000 seeds=64", "eager stream_q"),
    Case(
        "stream_q, CartPole, 64 seeds, width 32",
        f"{POLE} steps=100000 seeds=64 algo.hidden=[32,32]",
        "eager stream_q, width 32",
    ),
    Case("stream_q, Gymnasium's CartPole", f"{GYM_POLE} steps=200000", "eager stream_q"),
    Case(
        "stream_q, Breakout",
        "algo=stream_q env=minatar env.id=breakout steps=100000",
        "eager stream_q, images",
    ),
    *(
        Case(f"cheetah-run, {name}", f"{CHEETAH} algo.optimizer={name}", "bare cheetah-run")
        for name in ("bounded", "obgd", "adaptive_obgd", "intentional")
    ),
]
CUDA_CASES = [
    Case(
        "CUDA stream AC, 1,024 members",
        "algo=stream_ac env=mountain_car steps=20000 seeds=1024 device=cuda",
        "",
    ),
    Case(
        "CUDA stream_q, 1,024 members",
        f"{POLE} steps=20000 seeds=1024 device=cuda",
        "eager stream_q",
    ),
    Case("CUDA mountain car, 4,800 members", f"{CAR} seeds=400 device=cuda", "NumPy Sarsa(λ)"),
    Case("CUDA Hopper, 16 seeds", f"{HOPPER} steps=15000 seeds=16 device=cuda", "bare Hopper"),
]


def rate(work: Callable[[], int]) -> float:
    start = time.perf_counter()
    return work() / (time.perf_counter() - start)


def composed(overrides: list[str]) -> Job:
    with initialize_config_module("causalwm.configs"):
        config = plain(compose("train", list(map(respelled, overrides))))
    return Job.from_config(config).resolve()


def library(overrides: list[str]) -> tuple[float, float]:
    """Member-steps a second, and the seconds before the first step."""
    job, start = composed(overrides), time.perf_counter()
    algorithm = job.algo.build(job)
    (stage,) = algorithm.stages
    stage.prepare()
    ready = time.perf_counter() - start

    def work() -> int:
        while stage.progress() < stage.total:
            stage.advance()
        return int(algorithm.results()["steps"].sum())

    return rate(work), ready


def command(overrides: list[str]) -> int:
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-m", "causalwm.cli", "train", *overrides, f"out={out}"]
        subprocess.run(line, check=True, capture_output=True)
        rows = csv.DictReader(Path(out, "results.csv").read_text().splitlines())
        return sum(int(row.get("steps", 0)) for row in rows)


def own_loop(width: int, make: Callable[[nn.Module], TDLambda], steps: int = 3000) -> int:
    """An optimizer in a user's eager loop."""
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(8, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
    )
    optimizer, states = make(model), torch.randn(steps + 1, 8)
    for t in range(steps):
        value = model(states[t])
        with torch.no_grad():
            delta = 1 + 0.99 * model(states[t + 1]) - value
        optimizer.zero_grad()
        value.backward()
        optimizer.step(delta)
    return steps


def main(word: str = "") -> None:
    torch.set_num_threads(1)
    print("| Case | Baseline | Library ÷ baseline | Command ÷ baseline | Steps/s | Ready in |")
    print("|---|---|---|---|---|---|")
    for case in CASES + (CUDA_CASES if torch.cuda.is_available() else []):
        if word in case.name:
            overrides = ["device=cpu", *case.overrides.split()]
            baseline = BASELINES.get(case.baseline)
            before = rate(baseline) if baseline else 0
            ours, ready = library(overrides)
            reference = (before + rate(baseline)) / 2 if baseline else 0  # the machine drifts
            whole = rate(partial(command, overrides))
            ratios = [f"{x / reference:.2f}" if reference else "-" for x in (ours, whole)]
            cells = [case.name, case.baseline or "-", *ratios, f"{ours:,.0f}", f"{ready:.0f} s"]
            print(f"| {' | '.join(cells)} |", flush=True)
    for width in (64, 512):
        if word in (name := f"`TDLambda` in an eager loop, width {width}"):
            own_loop(1, lambda model: TDLambda(model.parameters(), 0), 1)  # one-off imports
            ours = rate(partial(own_loop, width, lambda model: TDLambda(model.parameters(), 1e-4)))
            ratio = ours / rate(partial(own_loop, width, baselines.HandWritten))
            print(f"| {name} | hand-written | {ratio:.2f} | - | {ours:,.0f} | - |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
