"""The kernel conditional independence test, for every input and target at once.

Zhang, Peters, Janzing and Schölkopf 2011 (arXiv:1202.3775), with causal-learn's default widths.
To test x ⟂ y | Z with centred Gaussian kernels K_x on (x, Z/2), K_y on y and K_Z on Z:

    R = ε(K_Z + εI)⁻¹      W = (R K_x R) ∘ (R K_y R)      T = ΣW

Under independence T is close to a gamma variable with mean tr W and variance 2ΣW².
R and R K_x R depend on the input alone, and K_y = FFᵀ has low rank. So an input costs one cubic
step, and a pair a quadratic one.
"""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from causalwm.data.checks import table
from causalwm.discovery.columns import plain, standardised, varying
from rltrace.core.errors import UserError

EPSILON = 1e-3
MAX_ROWS = 10_000  # several matrices of rows × rows
TAIL = 7.5  # deviations, past which a Gaussian is below 1e-12


def kci_matrix(inputs: ArrayLike, targets: ArrayLike) -> Tensor:
    """p-values, (inputs, targets), of each pair's independence given all the other inputs.

    It runs in float64, on the device of `inputs`. A constant column is left out, and has p = 1.
    """
    checked = [
        first := table("inputs", plain(inputs)),
        table("targets", plain(targets), len(first)),
    ]
    if len(first) > MAX_ROWS:
        raise UserError(f"KCI takes at most {MAX_ROWS:,} rows, not {len(first):,}. Use a sample.")
    device = inputs.device if isinstance(inputs, Tensor) else "cpu"
    x, y = (torch.tensor(part.astype(float), device=device) for part in checked)
    p = x.new_ones(x.shape[1], y.shape[1])
    rows, columns = varying(x).nonzero()[:, 0], varying(y).nonzero()[:, 0]
    if len(rows) and len(columns):
        test = _conditional if len(rows) > 1 else _unconditional
        p[rows[:, None], columns] = test(standardised(x[:, rows]), standardised(y[:, columns]))
    return p


def _conditional(x: Tensor, y: Tensor) -> Tensor:
    n, others = len(x), x.shape[1] - 1
    length = _width(n, 1.2, 0.7, 0.4) * math.sqrt(others)
    x, factors = x / length, [_factor(column / length) for column in y.T]
    ranks, joined = [f.shape[1] for f in factors], torch.cat(factors, 1)
    everything, w, moments = _exponent(x), x.new_empty(n, n), []
    for column in x.T:
        own = _exponent(column[:, None])
        given = everything - own
        k_x = _centred(own.add_(given, alpha=1 / 4).exp_())
        k_z = _centred(given.exp_())
        k_z.diagonal().add_(EPSILON)
        r = torch.cholesky_inverse(torch.linalg.cholesky(k_z)).mul_(EPSILON)
        a = torch.mm(r @ k_x, r, out=k_x)
        for g in (r @ joined).split(ranks, 1):
            torch.mm(g, g.T, out=w).mul_(a)
            moments.append(torch.stack([w.sum(), w.trace(), 2 * w.view(-1).dot(w.view(-1))]))
    return _upper_tail(*torch.stack(moments).T).view(x.shape[1], -1)


def _unconditional(x: Tensor, y: Tensor) -> Tensor:
    """With one input there is nothing to condition on: T = tr K_x K_y."""
    n, length = len(x), _width(len(x), 0.8, 0.5, 0.3)
    f, moments = _factor(x[:, 0] / length), []
    for g in (_factor(column / length) for column in y.T):
        xy, xx, yy = ((a.T @ b).square().sum() for a, b in ((f, g), (f, f), (g, g)))
        mean = f.square().sum() * g.square().sum() / n
        moments.append(torch.stack([xy, mean, 2 * xx * yy / n**2]))
    return _upper_tail(*torch.stack(moments).T)[None]


def _width(n: int, small: float, medium: float, large: float) -> float:
    return small if n < 200 else medium if n < 1200 else large


def _exponent(x: Tensor) -> Tensor:
    """−‖x_i − x_j‖²/2. (n, D) → (n, n)."""
    half = x.square().sum(1) / 2
    return torch.addmm(-half, x, x.T).sub_(half[:, None])


def _centred(k: Tensor) -> Tensor:
    mean = k.mean(1)
    return k.sub_(mean).sub_((mean - mean.mean())[:, None])


def _factor(y: Tensor) -> Tensor:
    """F with FFᵀ the centred kernel of y, to 1e-12: the kernel's Fourier series. (n, rank)."""
    spacing = 2 * math.pi / (float(y.max() - y.min()) + TAIL)
    omega = spacing * torch.arange(1, math.ceil(TAIL / spacing) + 1, device=y.device).to(y)
    weight = (spacing * math.sqrt(2 / math.pi) * (-omega.square() / 2).exp()).sqrt()
    f = torch.cat([weight * wave(y[:, None] * omega) for wave in (torch.cos, torch.sin)], 1)
    return f - f.mean(0)


def _upper_tail(statistic: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return torch.special.gammaincc(mean**2 / variance, statistic.clamp(min=0) * mean / variance)
