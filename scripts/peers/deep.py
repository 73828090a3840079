"""Networks as a researcher would train them: one run at a time, in eager PyTorch.

Each function does a fixed piece of work, and returns its number of steps.
"""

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


def actor_critic(env: gymnasium.Env, steps: int, width: int = 128) -> int:
    """stream_ac with the bounded step, for discrete or continuous actions."""
    torch.manual_seed(0)
    size, discrete = env.observation_space.shape[0], not env.action_space.shape
    outputs = env.action_space.n if discrete else 2 * env.action_space.shape[0]
    actor, critic = network(size, width, width, outputs), network(size, width, width, 1)
    weights = [*actor.parameters(), *critic.parameters()]
    traces, peaks = ([torch.zeros_like(w) for w in weights] for _ in range(2))
    seen, returns, u = Moments(), Moments(), 0.0

    def standardise(obs: np.ndarray) -> torch.Tensor:
        std = seen.add(obs.astype(float))
        return torch.from_numpy((obs - seen.mean) / std).float()

    s = standardise(env.reset(seed=0)[0])
    for _ in range(steps):
        output = actor(s)
        if discrete:
            policy = torch.distributions.Categorical(logits=output, validate_args=False)
        else:
            mean, spread = output.chunk(2)
            policy = torch.distributions.Normal(mean, nn.functional.softplus(spread), False)
        action = policy.sample()
        obs, reward, terminated, truncated, _ = env.step(action.numpy())
        value, s, u = critic(s)[0], standardise(obs), 0.99 * u + reward
        with torch.no_grad():
            future = 0.99 * (not terminated) * critic(s).item()
        delta = float(reward / returns.add(u)) + future - value.item()
        score = policy.log_prob(action).sum() + 0.01 * np.sign(delta) * policy.entropy().sum()
        gradients = torch.autograd.grad(value + score, weights)
        with torch.no_grad():
            for w, g, z, peak in zip(weights, gradients, traces, peaks, strict=True):
                step = delta * z.mul_(0.99 * 0.8).add_(g)
                torch.maximum(peak.mul_(0.99995), step.abs(), out=peak)
                w.addcdiv_(step, peak + 1e-8, value=1e-4)
        if terminated or truncated:
            s, u, traces = standardise(env.reset()[0]), 0.0, [z.zero_() for z in traces]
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
