"""What a researcher would write without this project: one run at a time, in a plain loop.

Each function does a fixed piece of work and returns the number of environment steps it took.
"""

import math

import gymnasium
import numpy as np
import torch
from torch import nn


def bare_environment(name: str, steps: int) -> int:
    """No agent at all: the limit for anything that steps this environment."""
    env = gymnasium.make(name)
    env.reset(seed=0)
    space = env.action_space
    actions = np.random.default_rng(0).uniform(space.low, space.high, (steps, *space.shape))
    for action in actions.astype(space.dtype):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return steps


def mountain_car_sarsa(episodes: int, lr: float = 1.0, lam: float = 0.9) -> int:
    """Sarsa(λ) with replacing traces and 8 tilings, in NumPy."""
    rng, k, steps = np.random.default_rng(0), np.arange(8), 0
    w = np.zeros((3, 8 * 10 * 12))
    first = 120 * k

    def tiles(x: float, v: float) -> np.ndarray:
        column, row = math.floor(64 * x / 1.7) + 48, math.floor(64 * v / 0.14) + 32
        return first + (column + k) // 8 * 12 + (row + 3 * k) // 8

    def greedy(active: np.ndarray) -> tuple[int, float]:
        q = w[:, active].sum(1)
        best = np.flatnonzero(q == q.max())
        action = best[0] if len(best) == 1 else rng.choice(best)
        return action, q[action]

    for _ in range(episodes):
        x, v, z = rng.uniform(-0.6, -0.4), 0.0, np.zeros_like(w)
        active = tiles(x, v)
        action, _ = greedy(active)
        while x < 0.5:
            v = min(max(v + 0.001 * (action - 1) - 0.0025 * math.cos(3 * x), -0.07), 0.07)
            x = min(max(x + v, -1.2), 0.5)
            v, steps = 0.0 if x == -1.2 else v, steps + 1
            delta = -1 - w[action, active].sum()
            z *= lam
            z[action, active] = 1
            active = tiles(x, v)
            action, next_q = greedy(active)
            w += lr / 8 * (delta + next_q * (x < 0.5)) * z
    return steps


def random_walk(episodes: int, offline: bool, lr: float = 0.1, lam: float = 0.8) -> int:
    """TD(λ), or the off-line λ-return, with the error scored after each episode, in NumPy."""
    rng, v, steps, errors = np.random.default_rng(0), np.zeros(21), 0, []
    for _ in range(episodes):
        path = [10]
        while 0 < path[-1] < 20:
            path.append(path[-1] + (1 if rng.random() < 0.5 else -1))
        length, outcome, z = len(path) - 1, path[-1] / 10 - 1, np.zeros(21)
        states, powers = np.array(path), lam ** np.arange(length)
        for t in range(length):
            if offline:
                left = length - 1 - t
                target = (1 - lam) * powers[:left] @ v[states[t + 1 : -1]] + powers[left] * outcome
                v[path[t]] += lr * (target - v[path[t]])
            else:
                z *= lam
                z[path[t]] += 1
                v += lr * (outcome * (t == length - 1) + v[path[t + 1]] - v[path[t]]) * z
        errors.append(np.sqrt(np.mean((v[1:-1] - np.arange(-9, 10) / 10) ** 2)))
        steps += length
    return steps


class HandWritten:
    """TD(λ) on a network's parameters, with in-place tensor operations."""

    def __init__(self, model: nn.Module) -> None:
        self.model, self.traces = model, {w: torch.zeros_like(w) for w in model.parameters()}
        self.zero_grad = model.zero_grad

    @torch.no_grad()
    def step(self, delta: torch.Tensor) -> None:
        for w, z in self.traces.items():
            w.add_(z.mul_(0.99 * 0.8).add_(w.grad), alpha=1e-4 * delta.item())
