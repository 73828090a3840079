"""How well a set of inputs predicts one target: a small Gaussian process, scored on other rows.

The model is linear terms plus M sinusoids, whose weights w are integrated out (Lázaro-Gredilla
et al. 2010, sparse spectrum regression). Input i has frequencies ω_i = s_i·(ω⁰_i + δ_i), and

    Φ = [1, x, cos xω, sin xω]      A = ΦᵀΦ + λI      w = A⁻¹Φᵀy

The scales s, the shifts δ and the ridge λ minimise the negative log evidence

    n/2·log(‖y − Φw‖² + λ‖w‖²) + ½·log det(A/λ) + ‖δ‖²/2

Without a scale for each input, the fit is loose enough for any proxy to improve it.
"""

import math
from collections.abc import Collection
from copy import copy
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
import torch
from torch import Tensor

WAVES = 40
FLOOR = 1e-4  # errors below this share of the target's spread count as none
FIRST_SCALE, FIRST_RIDGE = 0.3, 1.0
SCALES, RIDGES = (1e-3, 30.0), (1e-9, 1e7)
OUTLIER = 10  # median errors
JITTER = 1e-12  # for each row, so that dependent columns can be solved for


class Fit(NamedTuple):
    """`error` is log(held-out mean absolute error²). The rest lets a nearby fit start here."""

    inputs: tuple[int, ...]
    error: float
    log_scales: np.ndarray  # (D,)
    shifts: np.ndarray  # (D, M)
    log_ridge: float


class Regression:
    """Fits of y (n,) on columns of x (n, D). The first `train` rows are learned from."""

    def __init__(self, x: Tensor, y: Tensor, train: int, chance: np.random.Generator) -> None:
        self.x, self.y, self.train = x, y, train
        self.base = chance.standard_normal((x.shape[1], WAVES))

    def without_outliers(self, fit: Fit) -> "Regression | None":
        """On the rows that `fit` does not miss by far; None if the others hardly matter."""
        inputs = list(fit.inputs)
        theta = _packed(fit.log_ridge, fit.log_scales[inputs], fit.shifts[inputs])
        features, _, weights = self._solve(theta, self.x[:, inputs], self.base[inputs])
        miss = (self.y - features @ weights).abs()
        usual = miss < OUTLIER * miss.median().clamp(min=FLOOR)
        left = int(usual[: self.train].sum()), int(usual[self.train :].sum())
        if miss[usual].sum() > 0.9 * miss.sum() or min(left) < 2 * WAVES:
            return None
        rest = copy(self)
        rest.x, rest.y, rest.train = self.x[usual], self.y[usual], left[0]
        return rest

    def fit(self, inputs: Collection[int], start: Fit | None, steps: int) -> Fit:
        """Tune for up to `steps` evaluations, from the values in `start`."""
        inputs, count = sorted(inputs), len(inputs)
        scales = np.full(len(self.base), math.log(FIRST_SCALE))
        shifts, ridge = np.zeros_like(self.base), math.log(FIRST_RIDGE)
        if start is not None:
            kept = list(start.inputs)
            scales[kept], shifts[kept] = start.log_scales[kept], start.shifts[kept]
            ridge = start.log_ridge
        x = self.x[:, inputs]
        theta = _packed(ridge, scales[inputs], shifts[inputs])
        if steps and inputs:
            limits = [np.log(RIDGES), *[np.log(SCALES)] * count, *[(-6, 6)] * (count * WAVES)]
            options = {"maxfun": steps, "ftol": 1e-5}
            arguments = x[: self.train], self.base[inputs]
            found = scipy.optimize.minimize(
                self._evidence, theta, arguments, "L-BFGS-B", True, bounds=limits, options=options
            )
            theta = found.x
        features, _, weights = self._solve(theta, x, self.base[inputs])
        miss = (self.y - features @ weights)[self.train :].abs().mean().item()
        scales[inputs], shifts[inputs] = theta[1 : 1 + count], theta[1 + count :].reshape(-1, WAVES)
        return Fit(tuple(inputs), math.log(miss**2 + FLOOR**2), scales, shifts, theta[0])

    def _solve(self, theta: np.ndarray, x: Tensor, base: np.ndarray) -> tuple[Tensor, ...]:
        """Φ, the Cholesky factor of A, and w."""
        angles = x @ x.new_tensor(_frequencies(theta, base))
        features = torch.cat([angles.cos(), angles.sin(), x, x.new_ones(len(x), 1)], 1)
        seen = features[: self.train]
        gram = seen.T @ seen
        gram.diagonal()[: 2 * WAVES] += math.exp(theta[0])
        gram.diagonal().add_(JITTER * self.train)
        factor = torch.linalg.cholesky(gram)
        return (
            features,
            factor,
            torch.cholesky_solve(seen.T @ self.y[: self.train, None], factor)[:, 0],
        )

    def _evidence(self, theta: np.ndarray, x: Tensor, base: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective for each row, and its gradient. w is at its optimum, so it adds no term."""
        features, factor, w = self._solve(theta, x, base)
        n, count, ridge, waves = len(x), len(base), math.exp(theta[0]), slice(2 * WAVES)
        residual, inverse = self.y[:n] - features @ w, torch.cholesky_inverse(factor)
        size = ridge * w[waves].square().sum().item()
        misfit = residual.square().sum().item() + size + n * FLOOR**2
        shifts = theta[1 + count :]
        occam = factor.diagonal().log().sum().item() - WAVES * theta[0] + shifts @ shifts / 2

        by_feature = torch.addr(features @ inverse[:, waves], residual, w[waves], alpha=-n / misfit)
        cos, sin = features[:, waves].chunk(2, 1)
        by_angle = by_feature[:, WAVES:] * cos - by_feature[:, :WAVES] * sin
        by_omega = (x.T @ by_angle).cpu().numpy()
        by_ridge = (n * size / misfit + ridge * inverse.diagonal()[waves].sum().item()) / 2 - WAVES
        by_scale = (by_omega * _frequencies(theta, base)).sum(1)
        by_shift = (by_omega * np.exp(theta[1 : 1 + count, None])).ravel() + shifts
        return math.log(misfit) / 2 + occam / n, _packed(by_ridge, by_scale, by_shift) / n


def _packed(ridge: float, scales: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    return np.concatenate([[ridge], scales, shifts.ravel()])


def _frequencies(theta: np.ndarray, base: np.ndarray) -> np.ndarray:
    log_scales, shifts = theta[1 : 1 + len(base)], theta[1 + len(base) :]
    return np.exp(log_scales)[:, None] * (base + shifts.reshape(base.shape))
