"""Learning neural causal models (Ke et al., arXiv:1910.01075), from observed transitions alone.

Edge ij has a logit g_ij. Two steps alternate. A Gaussian network for each target learns under
masks c ~ Bernoulli(σ(g)). Then, for K fresh masks with log-likelihoods L_kj on held-out rows,

    ∂/∂g_ij = Σ_k softmax_k(L_kj)·(σ(g_ij) − c^k_ij) + sparsity·σ′(g_ij)

Time orders the variables, so there is no term against cycles.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from causalwm.discovery.columns import standardised
from rltrace.core.population import Population
from rltrace.core.tape import Tape
from rltrace.nn import Adam, Networks

WIDTH, BATCH, NETWORK_LR = 32, 128, 5e-3
MASKS, SCORED_ROWS, LIMIT = 16, 32, 5.0
PERIOD = 4  # network steps for each step of the logits


@torch.enable_grad()
def edge_probabilities(
    x: Tensor, y: Tensor, steps: int, lr: float, sparsity: float, seed: int
) -> Tensor:
    """σ(g), (D, T), from inputs (n, D) and targets (n, T)."""
    x, y, train = standardised(x).float(), standardised(y).float(), len(x) * 4 // 5
    one, inputs, targets = Population([seed], device=x.device), x.shape[1], y.shape[1]
    networks = Networks(one, targets, [inputs, WIDTH, WIDTH, 2], "lncm", F.silu)
    logits = nn.Parameter(one.zeros(targets, 1, inputs))
    fit, choose = Adam(networks.weights), Adam(logits)
    chance = torch.Generator(x.device).manual_seed(seed)

    def masks(count: int) -> Tensor:
        return torch.bernoulli(
            logits.detach().sigmoid().expand(-1, -1, count, -1), generator=chance
        )

    def draw(first: int, end: int, count: int) -> Tensor:
        return torch.randint(first, end, (count,), generator=chance, device=x.device)

    def likelihood(rows: Tensor, c: Tensor) -> Tensor:
        mean, log_std = networks(x[rows] * c).unbind(-1)  # (1, T, B)
        log_std = log_std.clamp(-5, 2)
        return -((y[rows].T - mean) / log_std.exp()).square() / 2 - log_std

    def fit_networks() -> None:
        loss = -likelihood(draw(0, train, BATCH), masks(BATCH)).mean(2).sum(1)
        fit.descend(loss, [one.zeros() + NETWORK_LR])

    def choose_edges() -> None:
        with torch.no_grad():
            c, rows = masks(MASKS), draw(train, len(x), SCORED_ROWS)
            scores = likelihood(rows.repeat(MASKS), c.repeat_interleave(SCORED_ROWS, 2))
            weights = scores.unflatten(2, (MASKS, -1)).sum(3, keepdim=True).softmax(2)
            wanted = (weights * c).sum(2, keepdim=True)
        loss = F.softplus(logits) - wanted * logits + sparsity * logits.sigmoid()  # as above
        choose.descend(loss.sum((1, 2, 3)), [one.zeros() + lr])
        logits.detach().clamp_(-LIMIT, LIMIT)

    fitting, choosing = Tape(fit_networks), Tape(choose_edges)
    for step in range(steps):
        fitting()
        if step >= steps // 4 and step % PERIOD == 0:
            choosing()
    return logits.detach().sigmoid()[0, :, 0].T
