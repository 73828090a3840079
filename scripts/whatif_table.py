"""Score what-ifs on logs from random confounded systems, with the default settings.

usage: python scripts/whatif_table.py [FIRST [COUNT [FOLDER]]]     systems 0 to 23 by default

A system has 1 to 5 states and 1 or 2 actions, in arbitrary units:

    a = g(s) + ρ·ε       s′ = 0.6·s + f(s) + h(s, a)·B + σ·ε′

f works against what g(s) does through B, so the plain correlation of a and s′ often has the wrong
sign. An effect's standard error is taken as σ/(ρ·√n), which least squares on the true form has.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from causalwm.algorithms import FOCUS, whatif
from causalwm.data import Dataset
from rltrace.core.job import Job
from rltrace.core.runner import train

KINDS = ("linear", "curved", "interacting", "whole doses")
QUERIES, LENGTH = 1000, 50


class System:
    def __init__(self, seed: int) -> None:
        self.chance = chance = np.random.default_rng(seed)
        self.kind, self.rows = KINDS[seed % 4], int(chance.choice([1000, 5000, 20_000]))
        states, actions = chance.integers(1, 6), chance.integers(1, 3)
        self.own, self.noise = chance.choice([0.05, 0.15, 0.5]), chance.choice([0.05, 0.2, 0.5])
        self.own = max(self.own, 0.3 * (self.kind == "whole doses"))
        self.steering = chance.normal(size=(states, actions)) / states**0.5
        shape = actions, states
        self.effects = chance.choice([-1, 1], shape) * chance.choice([0.03, 0.1, 0.3], shape)
        self.drift = chance.normal(size=(states, states)) * 0.2 / states**0.5
        self.drift -= 1.5 * self.steering @ self.effects
        self.names = [f"s{i}" for i in range(states)] + [f"a{i}" for i in range(actions)]
        self.units = 10 ** chance.uniform(-2, 3, states + actions)

    def act(self, s: np.ndarray) -> np.ndarray:
        usual = s @ self.steering if self.kind == "linear" else 1.5 * np.tanh(s @ self.steering)
        a = usual + self.own * self.chance.normal(size=usual.shape)
        return (2 * a).round() / 2 if self.kind == "whole doses" else a

    def mean(self, s: np.ndarray, a: np.ndarray) -> np.ndarray:
        if self.kind == "linear":
            return 0.6 * s + s @ self.drift + a @ self.effects
        dose = a + 0.4 * np.sin(2 * a) if self.kind == "curved" else a
        gain = 1 + 0.5 * np.tanh(s[:, :1]) * (self.kind == "interacting")
        return 0.6 * s + np.sin(1.5 * s) @ self.drift + gain * dose @ self.effects

    def log(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """(rows, ·), with each episode's steps together."""
        s, steps = self.chance.normal(size=(rows // LENGTH, len(self.drift))), []
        for _ in range(LENGTH):
            steps.append((s, a := self.act(s)))
            s = self.mean(s, a) + self.noise * self.chance.normal(size=s.shape)
        return tuple(np.stack(x, 1).reshape(rows, -1) for x in zip(*steps, strict=True))

    def frame(self, s: np.ndarray, a: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(np.hstack([s, a]) * self.units, columns=self.names)


def score(seed: int, folder: Path) -> dict[str, object]:
    """Queries are fresh states, with one action moved by ρ either way from a logging policy's."""
    system = System(seed)
    count, log = len(system.drift), system.frame(*system.log(system.rows))
    keys = {"state": system.names[:count], "action": system.names[count:], "episode": "episode"}
    data = Dataset.from_frame(log.assign(episode=log.index // LENGTH), **keys)
    run = train(Job(algo=FOCUS(), dataset=data), folder / str(seed))

    def asked(s: np.ndarray, a: np.ndarray) -> np.ndarray:
        found, truth = whatif(run, system.frame(s, a)), system.mean(s, a)
        mean, low, high = (
            found[[f"next_{name}{end}" for name in keys["state"]]].to_numpy() / system.units[:count]
            for end in ("", "_low", "_high")
        )
        covered.append(((low <= truth) & (truth <= high))[found["supported"] == 1])
        return np.stack([mean, truth]).mean(1)

    (s, a), covered, right = system.log(QUERIES), [], []
    for move in system.own * np.eye(len(system.effects)):
        answer, truth = (asked(s, a + move) - asked(s, a - move)) / (2 * system.own)
        clear = abs(truth) > 4 * system.noise / (system.own * system.rows**0.5)
        right += list((np.sign(answer) == np.sign(truth))[clear])
    row = {"system": seed, "kind": system.kind, "rows": system.rows, "ρ": system.own}
    row |= {"σ": system.noise, "clear effects": len(right), "right signs": sum(right)}
    supported = np.mean(list(map(len, covered))) / QUERIES
    return row | {"supported": supported, "coverage": np.concatenate(covered).mean()}


def main(first: str = "0", count: str = "24", folder: str = "") -> None:
    with TemporaryDirectory() as scratch:
        seeds = range(int(first), int(first) + int(count))
        table = pd.DataFrame([score(seed, Path(folder or scratch)) for seed in seeds])
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
