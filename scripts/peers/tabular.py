"""The textbook's methods as a researcher would write them: one run at a time, in NumPy.

Each function plays some episodes, and returns the number of steps that they took.
"""

import math
from itertools import pairwise

import numpy as np

TRUTH = np.arange(-9, 10) / 10  # of the random walk


def mountain_car(method: str, episodes: int, lr: float = 1.0, lam: float = 0.9, n: int = 4) -> int:
    """sarsa_lambda with replacing traces, true_online_sarsa or n_step_sarsa, with 8 tilings."""
    rng, k, steps, lr = np.random.default_rng(0), np.arange(8), 0, lr / 8
    w = np.zeros((3, 8 * 10 * 12))
    first = 120 * k

    def tiles(x: float, v: float) -> np.ndarray:
        column, row = math.floor(64 * x / 1.7) + 48, math.floor(64 * v / 0.14) + 32
        return first + (column + k) // 8 * 12 + (row + 3 * k) // 8

    def greedy(active: np.ndarray) -> tuple[tuple[int, np.ndarray], float]:
        q = w[:, active].sum(1)
        best = np.flatnonzero(q == q.max())
        action = best[0] if len(best) == 1 else rng.choice(best)
        return (action, active), q[action]

    for _ in range(episodes):
        x, v, z, old, waiting = rng.uniform(-0.6, -0.4), 0.0, np.zeros_like(w), 0.0, []
        pair, _ = greedy(tiles(x, v))
        while x < 0.5:
            v = min(max(v + 0.001 * (pair[0] - 1) - 0.0025 * math.cos(3 * x), -0.07), 0.07)
            x = min(max(x + v, -1.2), 0.5)
            v, steps = 0.0 if x == -1.2 else v, steps + 1
            last, (pair, ahead) = pair, greedy(tiles(x, v))
            ahead *= x < 0.5
            if method == "n_step_sarsa":
                waiting.append(last)
                while len(waiting) >= (n if x < 0.5 else 1):
                    target, due = ahead - len(waiting), waiting.pop(0)
                    w[due] += lr / 2 * (target - w[due].sum())
                continue
            q = w[last].sum()
            z *= lam
            if method == "true_online_sarsa":
                z[last] += 1 - lr * z[last].sum()
                w += lr * (ahead - 1 - old) * z
                w[last] -= lr * (q - old)
                old = ahead
            else:
                z[last] = 1
                w += lr * (ahead - 1 - q) * z
    return steps


def random_walk(method: str, episodes: int, lr: float = 0.1, lam: float = 0.8) -> int:
    """A prediction method by its `algo` name, with the error scored after each episode."""
    rng, v, steps, errors = np.random.default_rng(0), np.zeros(21), 0, []
    learn = _backward if method in ("td_lambda", "true_online_td") else _forward
    for _ in range(episodes):
        path = [10]
        while 0 < path[-1] < 20:
            path.append(path[-1] + (1 if rng.random() < 0.5 else -1))
        v[0], v[20] = -1, 1  # the last reward, as its terminal state's value
        learn(method, v, path, lr, lam)
        errors.append(np.sqrt(np.mean((v[1:-1] - TRUTH) ** 2)))
        steps += len(path) - 1
    return steps


def _backward(method: str, v: np.ndarray, path: list[int], lr: float, lam: float) -> None:
    z, old = np.zeros(21), 0.0
    for state, after in pairwise(path):
        z *= lam
        if method == "td_lambda":
            z[state] += 1
            v += lr * (v[after] - v[state]) * z
        else:
            z[state] += 1 - lr * z[state]
            now, ahead = v[state], v[after]
            v += lr * (ahead - old) * z
            v[state] -= lr * (now - old)
            old = ahead


def _forward(method: str, v: np.ndarray, path: list[int], lr: float, lam: float) -> None:
    end, states = len(path) - 1, np.array(path)
    powers = lam ** np.arange(end)

    def target(values: np.ndarray) -> float:
        """The λ-return from the values of the states that follow."""
        return (1 - lam) * powers[: len(values) - 1] @ values[:-1] + powers[
            len(values) - 1
        ] * values[-1]

    if method == "online_lambda_return":  # each horizon goes over the episode again
        first, seen = v.copy(), np.zeros(end)
        for h in range(1, end + 1):
            seen[h - 1], v[:] = v[path[h]], first
            returns = [seen[h - 1]]
            for value in seen[: h - 1][::-1].tolist():
                returns.append((1 - lam) * value + lam * returns[-1])
            for state, g in zip(path, reversed(returns), strict=False):
                v[state] += lr * (g - v[state])
        return
    n = {"n_step_td": 4, "truncated_lambda_return": 10}.get(method, end)
    for t, state in enumerate(path[:-1]):
        one = method == "n_step_td"
        g = v[path[min(t + n, end)]] if one else target(v[states[t + 1 : t + n + 1]])
        v[state] += lr * (g - v[state])


def off_policy_walk(method: str, episodes: int, lr: float = 0.003, lam: float = 0.5) -> int:
    """gtd_lambda or emphatic_td on the random walk, scored after each episode, in NumPy."""
    rng, v, u, steps, errors = np.random.default_rng(0), np.zeros(21), np.zeros(21), 0, []
    truth = 2 * (1 - (9 / 11) ** np.arange(1, 20)) / (1 - (9 / 11) ** 20) - 1
    for _ in range(episodes):
        state, z, followon = 10, np.zeros(21), 0.0
        while 0 < state < 20:
            after, rho = (state + 1, 1.1) if rng.random() < 0.5 else (state - 1, 0.9)
            delta, followon = (after == 20) - (after == 0) + v[after] - v[state], followon + 1
            z *= rho * lam
            z[state] += rho * (lam + (1 - lam) * followon if method == "emphatic_td" else 1)
            v += lr * delta * z
            if method == "gtd_lambda":
                v[after] -= lr * (0 < after < 20) * (1 - lam) * (z @ u)
                u[state] -= lr * u[state]
                u += lr * delta * z
            state, followon, steps = after, rho * followon, steps + 1
        errors.append(np.sqrt(np.mean((v[1:-1] - truth) ** 2)))
    return steps


def gridworld(method: str, episodes: int, epsilon: float = 0.1) -> int:
    """watkins_q, expected_sarsa or tree_backup on the 8×10 grid, in NumPy."""
    rng, steps, target = np.random.default_rng(0), 0, epsilon * (method != "watkins_q")
    for episode in range(episodes):
        if episode % 50 == 0:
            q = np.zeros((8, 10, 4))
        cell, z = (4, 1), np.zeros_like(q)
        while cell != (4, 6):
            best = np.flatnonzero(q[cell] == q[cell].max())
            action = rng.integers(4) if rng.random() < epsilon else best[rng.integers(len(best))]
            down, right = [(-1, 0), (0, 1), (1, 0), (0, -1)][action]
            after = min(max(cell[0] + down, 0), 7), min(max(cell[1] + right, 0), 9)
            ahead = (1 - target) * q[after].max() + (target and target * q[after].mean())
            delta = (1 if after == (4, 6) else 0.95 * ahead) - q[cell][action]
            keep = method == "expected_sarsa" or (1 - target) * (action in best) + target / 4
            z *= 0.95 * 0.9 * keep
            z[cell][action] += 1
            q += 0.1 * delta * z
            cell, steps = after, steps + 1
    return steps
