"""Train the deep streaming agents for the table in docs/streaming.md, and print it.

usage: python scripts/streaming_table.py [FOLDER]     by default runs/streaming

It takes about 90 minutes on one core. Finished runs are kept, so it can be stopped and repeated.
"""

import csv
import subprocess
import sys
from pathlib import Path
from statistics import mean, stdev

COMMON = "steps=1000000 seeds=5 device=cpu"
T_95 = 2.776  # Student's t with four degrees of freedom
TASKS = {
    "hopper": "algo=stream_ac env=gym env.id=Hopper-v5",
    "halfcheetah": "algo=stream_ac env=gym env.id=HalfCheetah-v5",
    "cheetah-run": "algo=stream_ac env=dmc env.id=cheetah-run",
    "cartpole": "algo=stream_q env=cartpole",
    "breakout": "algo=stream_q env=minatar env.id=breakout",
}
SETTINGS = {"default": "", "obgd": "algo.optimizer=obgd"}
TUNED = "algo.lr=3e-4 algo.critic_lr=4e-4 algo.lam=0.9 algo.decay_steps=1000000"
RUNS = {
    **{f"{t}_{s}": f"{TASKS[t]} {SETTINGS[s]}" for t in TASKS for s in SETTINGS},
    "hopper_lam0": f"{TASKS['hopper']} algo.lam=0",
    "hopper_intentional": f"{TASKS['hopper']} algo.optimizer=intentional",
    "halfcheetah_intentional": f"{TASKS['halfcheetah']} algo.optimizer=intentional",
    "hopper_tuned": f"{TASKS['hopper']} {TUNED} algo.gamma=0.995",
    "halfcheetah_tuned": f"{TASKS['halfcheetah']} {TUNED}",
}


def tracewm(*arguments: str) -> None:
    command = [sys.executable, "-m", "causalwm.cli", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def returns(path: Path) -> list[float]:
    return [float(row["return"]) for row in csv.DictReader(path.read_text().splitlines())]


def interval(values: list[float]) -> str:
    digits = int(mean(values) < 100)
    return f"{mean(values):,.{digits}f} ± {T_95 * stdev(values) / len(values) ** 0.5:,.{digits}f}"


def main(folder: str = "runs/streaming") -> None:
    print("| Run | Training | Final checkpoint | Each seed's training return |\n|---|---|---|---|")
    for name, overrides in RUNS.items():
        out = Path(folder, name)
        tracewm("train", *f"{overrides} {COMMON}".split(), f"out={out}")
        tracewm("eval", f"run={out}", "device=cpu")
        training, final = returns(out / "results.csv"), returns(out / "eval.csv")
        seeds = ", ".join(f"{x:.0f}" for x in training)
        print(f"| {name} | {interval(training)} | {interval(final)} | {seeds} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
