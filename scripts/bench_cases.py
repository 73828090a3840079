"""What `bench.py` times. Each case is a function of a size, and gives a `Timing`."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import gymnasium
import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch
from hydra import compose, initialize_config_module
from peers import deep, libraries, tabular
from peers.libraries import timed
from torch import nn

from causalwm.cli.overrides import plain, respelled
from causalwm.data import Dataset, File
from causalwm.discovery import lncm
from rltrace.core.job import Job
from rltrace.envs import DMC, MinAtar
from rltrace.optim import TDLambda

STATES, ACTIONS = [f"s{i}" for i in range(8)], ["a0", "a1"]


class Timing(NamedTuple):
    """Seconds, and gigabytes."""

    library: float
    peer: float | None = None
    command: float | None = None
    compiling: float | None = None
    memory: float | None = None
    steps: int = 0


class Case(NamedTuple):
    name: str
    size: int  # the larger one
    unit: str
    peer: str
    time: Callable[[int], Timing]


def measured(*words: str) -> tuple[dict[str, float], float]:
    program = [sys.executable, str(Path(__file__).with_name("measure.py")), *words]
    start = time.perf_counter()
    done = subprocess.run(program, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), time.perf_counter() - start


@cache  # for a case with two peers
def trained(keys: str, out: Path | None = None) -> Timing:
    """A run that compiles is started twice: to time that, and then with the cache warm."""
    with TemporaryDirectory() as scratch:
        words = ["train", "device=cpu", "seed=1000", *keys.split()]
        cold, whole = measured("--prepare", *words, f"out={out or scratch}")
        warm = cold
        if cold["compiled"]:
            warm, whole = measured(*words, f"out={scratch}/warm")
    compiling = max(0, cold["prepare"] - warm["prepare"]) if cold["compiled"] else None
    return Timing(
        warm["library"], None, whole, compiling, warm["memory"], int(warm.get("steps", 0))
    )


def training(keys: str, peer: Callable[[Timing, int], float] | None) -> Callable[[int], Timing]:
    """`{n}` in the keys is the size. `peer` gives its seconds for the same work."""

    def timing(n: int) -> Timing:
        ours = trained(keys.format(n=n, fifth=max(1, n // 5), ticks=libraries.WARMUP + 4 * n))
        try:
            return ours._replace(peer=peer and peer(ours, n))
        except ModuleNotFoundError:
            return ours

    return timing


def by_step(work: Callable[..., int], *arguments: object) -> Callable[[Timing, int], float]:
    """A loop over one run, at its rate on a sample."""
    return lambda ours, _: ours.steps * per_step(work, *arguments)


def by_size(each: Callable[..., float], *arguments: object) -> Callable[[Timing, int], float]:
    return lambda _, n: n * each(*arguments)


def per_step(work: Callable[..., int], *arguments: object) -> float:
    start = time.perf_counter()
    steps = work(*(x() if callable(x) else x for x in arguments))
    return (time.perf_counter() - start) / steps


def as_written(keys: str) -> Callable[[Timing, int], float]:
    """Our own code in plain eager PyTorch."""
    return lambda _, n: training(f"{keys} compile=false", None)(n).library


def resolved(keys: str) -> Job:
    with initialize_config_module("causalwm.configs"):
        config = plain(compose("train", list(map(respelled, keys.split()))))
    return Job.from_config(config).resolve()


def textbook() -> Iterator[Case]:
    walks = {"td_lambda": 2000, "true_online_td": 2000, "n_step_td": 4000}
    walks |= {"truncated_lambda_return": 1500, "offline_lambda_return": 1500}
    for algo, episodes in walks.items():
        peer = by_step(tabular.random_walk, algo, episodes)
        yield Case(algo, 40_000, "seeds", "NumPy", training(f"algo={algo} seeds={{n}}", peer))
    peer = by_step(tabular.random_walk, algo := "online_lambda_return", 200)
    yield Case(algo, 1000, "seeds", "NumPy", training(f"algo={algo} seeds={{n}} episodes=2", peer))
    for algo in ("gtd_lambda", "emphatic_td"):
        keys = f"algo={algo} algo.target=[0.45,0.55] algo.lam=0.5 algo.lr=0.003 seeds={{n}}"
        peer = by_step(tabular.off_policy_walk, algo, 1500)
        yield Case(algo, 40_000, "seeds", "NumPy", training(keys, peer))
    for algo in ("sarsa_lambda", "true_online_sarsa", "n_step_sarsa"):
        keys, peer = f"algo={algo} env=mountain_car", by_step(tabular.mountain_car, algo, 300)
        yield Case(algo, 1000, "seeds", "NumPy", training(f"{keys} seeds={{n}}", peer))
    for algo in ("watkins_q", "expected_sarsa", "tree_backup"):
        keys = f"algo={algo} env=gridworld algo.trace=accumulating seeds={{n}}"
        peer = by_step(tabular.gridworld, algo, 500)
        yield Case(algo, 4000, "seeds", "NumPy", training(keys, peer))


def streaming() -> Iterator[Case]:
    def case(name: str, keys: str, size: int, peer: str, *work: object) -> Case:
        return Case(name, size, "steps", peer, training(f"{keys} steps={{n}}", by_step(*work)))

    pole, eager = partial(gymnasium.make, "CartPole-v1"), "Eager PyTorch"
    for algo in ("stream_td", "stream_q", "stream_sarsa", "qrc"):
        yield case(
            algo, f"algo={algo} env=cartpole", 200_000, eager, deep.streaming, algo, pole, 2000
        )
    yield case(
        "stream_ac", "algo=stream_ac env=cartpole", 200_000, eager, deep.actor_critic, pole, 1500
    )
    keys, game = "algo=stream_q env=minatar env.id=breakout", MinAtar(id="breakout").make
    yield case("stream_q, Breakout", keys, 50_000, eager, deep.streaming, "q", game, 1500)
    for name, keys, env in (
        ("Hopper", "env=gym env.id=Hopper-v5", partial(gymnasium.make, "Hopper-v5")),
        ("cheetah-run", "env=dmc env.id=cheetah-run", DMC(id="cheetah-run").make),
    ):
        name, keys = f"stream_ac, {name}", f"algo=stream_ac {keys}"
        yield case(name, keys, 50_000, eager, deep.actor_critic, env, 1500)
        yield case(name, keys, 50_000, "The bare environment", deep.bare_environment, env, 20_000)
    for width in (64, 512):
        name = f"TDLambda in your own loop, {width} wide"
        yield Case(name, 5000, "steps", "Hand-written updates", partial(own_loop, width))


def own_loop(width: int, steps: int) -> Timing:
    def loop(make: Callable[[nn.Module], TDLambda]) -> None:
        layers = nn.Linear(8, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
        model = nn.Sequential(*layers, nn.Linear(width, 1))
        optimizer, states = make(model), torch.randn(steps + 1, 8)
        for t in range(steps):
            value = model(states[t])
            with torch.no_grad():
                delta = 1 + 0.99 * model(states[t + 1]) - value
            optimizer.zero_grad()
            value.backward()
            optimizer.step(delta)

    makers = lambda model: TDLambda(model.parameters(), 1e-4), deep.HandWritten
    return Timing(*(min(timed(partial(loop, make)) for _ in range(2)) for make in makers))


def sac() -> Iterator[Case]:
    for width, steps in ((64, 20_000), (256, 5000)):
        keys = f"algo=sac env=gym env.id=Pendulum-v1 algo.hidden=[{width},{width}] algo.warmup=100"
        for name, library in (("Stable-Baselines3", "stable_baselines3"), ("SBX", "sbx")):
            peer = by_size(libraries.sac_step, library, width)
            yield Case(
                f"sac, {width} wide", steps, "steps", name, training(keys + " steps={n}", peer)
            )


def offline() -> Iterator[Case]:
    car = "env=car dataset=random dataset.seed=7"

    def kci(_: Timing, rows: int) -> float:
        return libraries.kci(Path(resolved(f"algo=focus {car}").dataset.path), rows)

    def mopo(_: Timing, n: int) -> float:
        policy = n * libraries.sac_step("stable_baselines3", 64)
        return n / 5 * per_step(deep.ensemble, 32, 300) + policy

    keys = f"algo=focus {car} algo.graph=kci algo.graph.rows={{n}} algo.model=none"
    yield Case("KCI's 42 tests", 1000, "rows", "causal-learn", training(keys, kci))
    budget, both = (
        f"{car} steps={{n}} algo.model.steps={{fifth}}",
        "eager ensemble + Stable-Baselines3",
    )
    yield Case("mopo", 20_000, "updates", "E" + both[1:], training(f"algo=mopo {budget}", mopo))

    def peer(ours: Timing, n: int) -> float:
        return kci(ours, 1000) + mopo(ours, n)

    yield Case(
        "focus", 20_000, "updates", f"causal-learn + {both}", training(f"algo=focus {budget}", peer)
    )

    def untaped(_: Timing, n: int) -> float:
        s, a, after = map(
            torch.tensor, Dataset.load(resolved(f"algo=focus {car}").dataset.path).values()
        )
        with patch.object(lncm, "Tape", lambda step: step):
            return timed(
                partial(lncm.edge_probabilities, torch.cat([s, a], 1), after, n, 0.02, 0.1, 0)
            )

    keys = f"algo=lncm {car} algo.model=none algo.graph.steps={{n}}"
    yield Case("lncm's graph", 10_000, "updates", "The same code, eager", training(keys, untaped))

    flip = "algo=galileo env=flip dataset=logged dataset.size=20000"
    for name, size, keys in (
        ("galileo", 20_000, f"{flip} algo.model.steps={{n}} steps={{fifth}}"),
        ("ipw", 20_000, f"{flip} algo.model=ipw algo.model.steps={{n}}"),
    ):
        yield Case(name, size, "updates", "The same code, eager", training(keys, as_written(keys)))

    keys = "algo=galileo algo.model=orthogonal env=confounded dataset=logged dataset.seed=7"

    def econml(_: Timing, rows: int) -> float:
        job = resolved(f"{keys} dataset.size={rows}")
        return libraries.double_ml(Dataset.load(job.dataset.path), 4000)

    yield Case(
        "orthogonal", 100_000, "rows", "EconML", training(keys + " dataset.size={n}", econml)
    )


def latent() -> Iterator[Case]:
    """Each update comes with a step of four copies of the environment."""
    keys = f"""algo.envs=4 algo.warmup={libraries.WARMUP} algo.pretrain=1 algo.eval_episodes=1
        algo.latent=[8,8,4,4] algo.decode_memory=true algo.blobs=0 algo.patch=2 algo.hidden=64
        algo.channels=[4,8,16,32] algo.policy_hidden=[64] algo.memory=16 algo.length=8
        compile=true steps={{ticks}}"""
    states = "env=gym env.id=Pendulum-v1 algo.batch=32 algo.starts=256"
    pixels = "env=dmc env.id=cartpole-balance env.pixels=true env.shadows=true algo.starts=128"
    algos = "dreamer", "ifactor", "ifactor_no_mi", "denoised"
    tasks = [(algo, algo, states, libraries.STATES, 1000) for algo in algos]
    tasks += [("dreamer, pixels", "dreamer", pixels, libraries.PIXELS, 200)]
    for name, algo, task, theirs, size in tasks:
        peer = by_size(libraries.dreamer_update, theirs, size // 10)
        yield Case(name, size, "updates", "SheepRL", training(f"algo={algo} {task} {keys}", peer))


def write_log(path: Path, rows: int, length: int = 100) -> None:
    """Each state follows itself and its neighbour, and two of them an action that they steer."""
    chance, steps = np.random.default_rng(0), []
    s = chance.normal(size=(rows // length, 8))
    for _ in range(length):
        a = np.tanh(s[:, :2]) + 0.5 * chance.normal(size=(len(s), 2))
        steps.append(np.hstack([s, a]).round(4))
        s = 0.6 * s + 0.5 * np.sin(np.roll(s, 1, 1)) + 0.3 * chance.normal(size=s.shape)
        s[:, :2] -= 0.4 * a
    columns = [np.arange(rows) // length, *np.stack(steps, 1).reshape(rows, -1).T]
    pyarrow.csv.write_csv(pa.table(columns, ["episode", *STATES, *ACTIONS]), path)


def own_log() -> Iterator[Case]:
    scratch = TemporaryDirectory()

    def log(rows: int) -> Path:
        if not (path := Path(scratch.name, f"{rows}.csv")).exists():
            write_log(path, rows)
        return path

    def reading(rows: int) -> Timing:
        source = File(path=str(path := log(rows)), state=STATES, action=ACTIONS, episode="episode")
        theirs = timed(partial(libraries.read_with_pandas, path, STATES, ACTIONS))
        return Timing(timed(partial(source.read, None)), theirs)

    def keys(rows: int) -> str:
        columns = (
            f"dataset.state=[{','.join(STATES)}] dataset.action=[a0,a1] dataset.episode=episode"
        )
        return f"algo=focus dataset=file dataset.path={log(rows)} {columns}"

    @cache
    def model() -> Path:
        trained(f"{keys(10_000)} algo.model.steps=20", out := Path(scratch.name, "run"))
        return out

    def asking(rows: int) -> Timing:
        files = f"input={log(rows)}", f"output={scratch.name}/answers.csv"
        parts, whole = measured("whatif", f"run={model()}", *files)
        return Timing(parts["library"], None, whole, None, parts["memory"])

    yield Case("Reading a CSV file", 10**7, "rows", "pandas, unchecked", reading)
    yield Case("From it to a verdict", 100_000, "rows", "", lambda rows: trained(keys(rows)))
    yield Case("whatif", 100_000, "rows", "", asking)


def on_cuda() -> Iterator[Case]:
    world = """algo=ifactor env=distractor_cartpole env.pixels=true algo.code=0 algo.blobs=0
        algo.patch=2 algo.channels=[32,64,128,256] algo.hidden=512 algo.memory=128 algo.batch=16
        algo.length=64 algo.starts=1024 algo.policy_hidden=[512,512] algo.restarts=1
        algo.pretrain=1 algo.warmup=400 algo.envs=4 algo.eval_episodes=1 compile=true"""
    for name, size, unit, keys in (
        ("stream_ac", 1000, "seeds", "algo=stream_ac env=cartpole steps=30000 seeds={n}"),
        ("sarsa_lambda", 10_000, "seeds", "algo=sarsa_lambda env=mountain_car seeds={n}"),
        ("sac", 10, "seeds", "algo=sac env=pendulum algo.hidden=[256,256] steps=10000 seeds={n}"),
        ("focus", 10, "seeds", "algo=focus env=car dataset=random seeds={n}"),
        ("ifactor, 16×64 frames", 5000, "updates", world + " steps={ticks}"),
    ):
        yield Case(f"CUDA {name}", size, unit, "", training(f"{keys} device=cuda", None))


def cases() -> list[Case]:
    groups = [textbook, streaming, sac, offline, latent, own_log]
    return [case for group in groups + [on_cuda] * torch.cuda.is_available() for case in group()]
