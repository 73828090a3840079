"""What a researcher would write without this project: one run at a time, in a plain loop.

Each function does a fixed piece of work and returns the number of environment steps it took.
"""

import math
from itertools import pairwise

import gymnasium
import numpy as np
import torch
from torch import nn


def bare_environment(env: gymnasium.Env, steps: int) -> int:
    """No agent at all: the limit for anything that steps this environment."""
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


def network(*sizes: int, image: bool = False) -> nn.Module:
    """Linear, LayerNorm and LeakyReLU layers; for MinAtar, a convolution is the first."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        first = [nn.Conv2d(inputs, 16, 3), nn.Flatten(0)] if image and not layers else None
        layers += first or [nn.Linear(inputs, outputs)]
        layers += [nn.LayerNorm(outputs, elementwise_affine=False), nn.LeakyReLU()]
    return nn.Sequential(*layers[:-2])


class Moments:
    """Welford's running mean and deviation."""

    count, mean, squares = 0, 0.0, 0.0

    def add(self, x: np.ndarray) -> np.ndarray:
        self.count, gap = self.count + 1, x - self.mean
        self.mean = self.mean + gap / self.count
        self.squares = self.squares + gap * (x - self.mean)
        return np.sqrt((self.squares / (self.count - 1) if self.count > 1 else 1) + 1e-8)


def streaming(method: str, env: gymnasium.Env, steps: int, width: int = 128) -> int:
    """stream_q, stream_sarsa, stream_td or qrc in eager PyTorch, with the bounded step or SGD."""
    torch.manual_seed(0)
    method = method.removeprefix("stream_")
    rng, actions, shape = np.random.default_rng(0), env.action_space.n, env.observation_space.shape
    sizes = (shape[-1], 1024 if len(shape) == 3 else width, width, 1 if method == "td" else actions)
    q, h = (network(*sizes, image=len(shape) == 3) for _ in range(2))
    weights = [*q.parameters(), *(h.parameters() if method == "qrc" else ())]
    traces, peaks = ([torch.zeros_like(w) for w in weights] for _ in range(2))
    seen, returns, u, z_h = Moments(), Moments(), 0.0, 0.0

    def standardise(obs: np.ndarray) -> torch.Tensor:
        std = seen.add(obs.astype(float))
        return torch.from_numpy((obs - seen.mean) / std).float().movedim(-1, 0)

    def choose(values: torch.Tensor, t: int) -> int:
        explore = method == "td" or rng.random() < max(0.01, 1 - 5 * t / steps)
        return int(rng.integers(actions) if explore else values.argmax())

    s, planned = standardise(env.reset(seed=0)[0]), None
    for t in range(steps):
        values = q(s)
        action = choose(values, t) if planned is None else planned
        obs, reward, terminated, truncated, _ = env.step(action)
        next_s, u = standardise(obs), 0.99 * u + reward
        with torch.set_grad_enabled(method == "qrc"):
            ahead = q(next_s)
        planned = choose(ahead, t) if method == "sarsa" else None
        future = 0.99 * (not terminated) * (ahead.max() if planned is None else ahead[planned])
        value = values[0 if method == "td" else action]
        delta = float(reward / returns.add(u)) + future.item() - value.item()
        decay = 0.99 * 0.8 * (method in ("td", "sarsa") or action == values.argmax().item())
        if method == "qrc":
            estimate = h(s)[action]
            gradients = torch.autograd.grad(value + estimate, weights)
            onward = torch.autograd.grad(future, list(q.parameters()))
            z_h = decay * z_h + (estimate := estimate.item())
        else:
            gradients = torch.autograd.grad(value, weights)
        with torch.no_grad():
            for i, (w, g, z, peak) in enumerate(
                zip(weights, gradients, traces, peaks, strict=True)
            ):
                step = delta * z.mul_(decay).add_(g)
                if method != "qrc":
                    torch.maximum(peak.mul_(0.99995), step.abs(), out=peak)
                    w.addcdiv_(step, peak + 1e-8, value=3e-4)
                elif i < len(onward):
                    w.add_(step + (z_h - estimate) * g - z_h * onward[i], alpha=1e-4)
                else:
                    w.add_(step - estimate * g - w, alpha=1e-5)
        s = next_s
        if terminated or truncated:
            s, planned, u, z_h = standardise(env.reset()[0]), None, 0.0, 0.0
            traces = [z.zero_() for z in traces]
    return steps


def ensemble(width: int, steps: int, networks: int = 35, inputs: int = 7) -> int:
    """Masked Gaussian networks as batched products, on batches of 128 rows. Returns the updates."""
    sizes = pairwise([inputs, width, width, 2])
    layers = [(torch.randn(networks, a, b) / a**0.5, torch.zeros(networks, 1, b)) for a, b in sizes]
    optimizer = torch.optim.Adam([p.requires_grad_() for layer in layers for p in layer], 1e-3)
    data, mask = torch.randn(10_000, inputs + 1), torch.rand(networks, 1, inputs) < 0.5
    for _ in range(steps):
        rows = data[torch.randint(len(data), (networks, 128))]
        x = rows[..., 1:] * mask
        for i, (weight, bias) in enumerate(layers):
            x = torch.baddbmm(bias, nn.functional.silu(x) if i else x, weight)
        log_variance = nn.functional.softplus(10.5 - nn.functional.softplus(0.5 - x[..., 1])) - 10
        loss = (x[..., 0] - rows[..., 0]).square() * (-log_variance).exp() + log_variance
        optimizer.zero_grad()
        loss.mean(1).sum().backward()
        optimizer.step()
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
