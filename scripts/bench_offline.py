"""Time discovery, the models and soft actor-critic beside their peers, in one run on one core.

usage: python scripts/bench_offline.py [WORD]     only the cases whose name contains WORD

Stable-Baselines3, SBX and EconML are timed if they are installed: pip install sbx-rl econml.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import baselines
import numpy as np
import torch
from bench import command, composed

from causalwm.discovery import discover, kci_matrix
from causalwm.discovery.independence import p_matrix

CAR = "env=car dataset=random"
SAC_PEERS = {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"}
Seconds = float | None
Row = tuple[str, str, Seconds, Seconds, Seconds]  # case, peer; its, library and command time


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def transitions(overrides: str) -> tuple[np.ndarray, ...]:
    job = composed(f"algo=focus {overrides}".split())
    data = job.dataset.read(job)
    return data.states, data.actions, data.next_states


def stage_seconds(overrides: str) -> Iterator[float]:
    """Seconds in each stage of a job, after compiling."""
    job = composed(["device=cpu", *overrides.split()])
    for stage in job.algo.build(job).stages:
        stage.prepare()
        seconds = 0.0
        while stage.progress() < stage.total:
            seconds += timed(stage.advance)
        yield seconds


def last_stage(overrides: str) -> float:
    return list(stage_seconds(overrides))[-1]


def whole(overrides: str) -> float:
    return timed(partial(command, ["device=cpu", *overrides.split()]))


def kci(rows: int) -> Iterator[Row]:
    s, a, after = (torch.tensor(x[::5][:rows]).double() for x in transitions(CAR))
    inputs, p = torch.cat([s, a], 1), []
    p_matrix(inputs[:50], after[:50], "cl_kci", False)  # imports
    ours = timed(lambda: p.append(kci_matrix(inputs, after)))
    theirs = timed(lambda: p.append(p_matrix(inputs, after, "cl_kci", False)))
    ours = (ours + timed(partial(kci_matrix, inputs, after))) / 2
    name = f"KCI, 7×6, n = {rows:,}; p within {(p[0] - p[1]).abs().max():.1e}"
    run = whole(f"algo=focus {CAR} algo.graph=kci algo.graph.rows={rows} algo.model=none")
    yield name, "causal-learn", theirs, ours, run


def search(task: str) -> Iterator[Row]:
    arrays = transitions(task)
    name = f"Default discovery, {arrays[0].shape[1] + arrays[1].shape[1]} inputs"
    ours, run = timed(partial(discover, *arrays)), whole(f"algo=focus {task} algo.model=none")
    yield f"{name}, {len(arrays[0]):,} rows", "", None, ours, run


def model(width: int, steps: int) -> Iterator[Row]:
    task = f"algo=mopo {CAR} algo.policy=none algo.model.steps={steps}"
    task += f" algo.model.hidden=[{width},{width}]"
    theirs = timed(partial(baselines.ensemble, width, steps // 4)) * 4
    name = f"Model, 35 networks of 2×{width}, {steps:,} updates"
    yield name, "Eager batched PyTorch", theirs, last_stage(task), whole(task)


def stages(overrides: str) -> float:
    return sum(stage_seconds(overrides))


def orthogonal(rows: int) -> Iterator[Row]:
    """The peer has the same folds, networks, batches and, to a whole pass, updates."""
    data = f"env=confounded dataset=logged dataset.size={rows} dataset.seed=7"
    task, theirs = f"algo=galileo algo.model=orthogonal {data}", None
    if find_spec("econml"):
        from econml.dml import LinearDML
        from sklearn.neural_network import MLPRegressor

        passes = round(4000 * 128 / (0.8 * rows))
        network = MLPRegressor(
            hidden_layer_sizes=(32, 32), batch_size=128, max_iter=passes, n_iter_no_change=passes
        )
        s, a, after = transitions(data)
        outcomes = np.column_stack([after[:, 0], -(s[:, 0] ** 2)])
        peer = LinearDML(model_y=network, model_t=network, cv=5)
        theirs = timed(partial(peer.fit, outcomes, a[:, 0], X=s))
    for key in ("compile=auto", "compile=true"):
        ours = stages(f"{task} {key}"), whole(f"{task} {key}")
        yield f"Orthogonal learner, {rows:,} rows, {key}", "EconML", theirs, *ours


def galileo(task: str) -> Iterator[Row]:
    task = f"algo=galileo {task}"
    eager, task = stages(f"{task} compile=false"), f"{task} compile=true"
    yield task, "The same code, eager", eager, stages(task), whole(task)


def peer_sac(module: str, width: int, steps: int) -> float:
    """Seconds for as many steps, at its rate once it has compiled and warmed up."""
    keys = {"policy_kwargs": {"net_arch": [width] * 2}, "learning_starts": 100, "device": "cpu"}
    agent = import_module(module).SAC("MlpPolicy", "Pendulum-v1", **keys).learn(300)
    return timed(partial(agent.learn, 1000, reset_num_timesteps=False)) * steps / 1000


def sac(width: int, steps: int) -> Iterator[Row]:
    task = f"algo=sac env=gym env.id=Pendulum-v1 algo.hidden=[{width},{width}] steps={steps}"
    ours = last_stage(task), whole(task)
    name = f"SAC, 2×{width}, Pendulum-v1, {steps:,} steps"
    peers = {peer: module for peer, module in SAC_PEERS.items() if find_spec(module)}
    for peer, module in (peers or {"": ""}).items():
        yield name, peer, peer_sac(module, width, steps) if peer else None, *ours


def pipeline() -> Iterator[Row]:
    task = f"algo=focus {CAR}"
    yield "FOCUS on the car: the policy, and the whole", "", None, last_stage(task), whole(task)


def cuda() -> Iterator[Row]:
    x, y = (torch.randn(2000, n, device="cuda") for n in (14, 11))
    kci_matrix(x, y)
    yield "CUDA KCI, 154 tests, n = 2,000", "", None, timed(partial(kci_matrix, x, y)), None
    for seeds in (1, 16):
        task = f"algo=sac env=pendulum algo.hidden=[256,256] seeds={seeds} steps=10000 device=cuda"
        yield f"CUDA SAC, 2×256, {seeds} seeds, 10,000 steps", "", None, last_stage(task), None


SYSTEM = "env=random_system dataset=random env.seed=7"
CASES: dict[str, Callable[[], Iterator[Row]]] = {
    "KCI small": partial(kci, 300),
    "KCI": partial(kci, 1000),
    "discovery car": partial(search, CAR),
    "discovery million": partial(search, f"{CAR} dataset.size=1000000"),
    "discovery wide": partial(search, f"{SYSTEM} env.states=13 env.proxies=4 env.actions=8"),
    "model": partial(model, 32, 4000),
    "model wide": partial(model, 128, 2000),
    "what-if orthogonal": partial(orthogonal, 10_000),
    "what-if orthogonal large": partial(orthogonal, 200_000),
    "what-if GALILEO": partial(galileo, "env=flip"),
    "what-if GALILEO wide": partial(galileo, "env=car dataset=random seeds=3"),
    "SAC": partial(sac, 64, 30_000),
    "SAC wide": partial(sac, 256, 5000),
    "FOCUS": pipeline,
    **({"CUDA": cuda} if torch.cuda.is_available() else {}),
}


def table(cases: Mapping[str, Callable[[], Iterator[Row]]], word: str = "") -> None:
    torch.set_num_threads(1)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX and NumPy would take every core
    print("| Case | Peer | Library speed-up | Command speed-up | Peer | Library | Command |")
    print("|---|---|---|---|---|---|---|")
    for name, peer, *times in (row for k, case in cases.items() if word in k for row in case()):
        ratios = [f"{times[0] / x:.3g}" if times[0] and x else "-" for x in times[1:]]
        seconds = [f"{x:.3g} s" if x else "-" for x in times]
        print(f"| {' | '.join([name, peer or '-', *ratios, *seconds])} |", flush=True)


if __name__ == "__main__":
    table(CASES, *sys.argv[1:])
