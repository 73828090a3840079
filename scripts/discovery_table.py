"""Score default discovery on ten fresh data sets of each kind, for docs/discovery.md.

usage: python scripts/discovery_table.py [WORD]     only the rows whose name contains WORD

It takes about 15 minutes on one core. The defaults were tuned on seeds from 100 on.
"""

import sys
from functools import partial

import numpy as np
import torch

from causalwm.algorithms import FOCUS
from causalwm.data import Random
from causalwm.discovery import discover
from causalwm.discovery.graph import true_mask
from causalwm.envs import Car, RandomSystem
from rltrace.core.job import Job
from rltrace.envs import Environment

SEEDS, ROWS = range(10), 10_000
Problem = tuple[np.ndarray, ...]  # states, actions, next states, and the true mask


def played(env: Environment, seed: int) -> Problem:
    data = Random(size=ROWS, seed=seed).read(Job(algo=FOCUS(), env=env))
    return data.states, data.actions, data.next_states, true_mask(env.spec()).numpy()


def networks(seed: int) -> Problem:
    """Each of 8 variables is a random tanh network of one to four of 5 variables and 2 actions.

    The other 3 variables are proxies: a noisy function of two of the five.
    """
    chance = np.random.default_rng(seed)
    x, truth = chance.normal(size=(ROWS, 10)), np.zeros((10, 8), bool)
    for k in (5, 6, 7):
        i, j = chance.choice(5, 2, replace=False)
        x[:, k] = x[:, i] + np.sin(x[:, j]) / 2 + 0.1 * x[:, k]
    after = 0.1 * chance.normal(size=(ROWS, 8))
    for j in range(8):
        parents = chance.choice([0, 1, 2, 3, 4, 8, 9], chance.integers(1, 5), replace=False)
        weights = chance.normal(size=(len(parents), 16)) / len(parents) ** 0.5
        y = np.tanh(x[:, parents] @ weights + chance.normal(size=16)) @ chance.normal(size=16)
        after[:, j] += y / y.std()
        truth[parents, j] = True
    return x[:, :8], x[:, 8:], after, truth


PROBLEMS = {
    "Car": partial(played, Car()),
    "Car, `env.noise=0.05`": partial(played, Car(noise=0.05)),
    "`random_system`, ten systems": lambda seed: played(RandomSystem(seed=seed), seed),
    "Random networks, ten systems": networks,
}


def main(word: str = "") -> None:
    torch.set_num_threads(1)
    print("| Data | Accuracy | Precision | Recall | Exact graphs |\n|---|---|---|---|---|")
    for name in (name for name in PROBLEMS if word in name):
        scores = []
        for seed in SEEDS:
            *arrays, truth = PROBLEMS[name](seed)
            mask = discover(*arrays, seed=seed).mask.numpy()
            right = (mask & truth).sum()
            scores.append([(mask == truth).mean(), right / mask.sum(), right / truth.sum()])
        means = " | ".join(f"{x:.3f}" for x in np.mean(scores, 0))
        exact = sum(score[0] == 1 for score in scores)
        print(f"| {name} | {means} | {exact} of {len(SEEDS)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
