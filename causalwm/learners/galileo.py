"""GALILEO (Chen et al. 2023, arXiv:2206.04890): a likelihood that discriminators weight.

D₀(s, a, s′) and D₁(s, a) tell logged rows (1) from those (0) of the cloned policy μ̂ in the model M.
With A = log D₀ − log D₁, and H for the true transitions' entropy, M maximises

    E_generated[A·log M(s′|s, a)] + E_logged[(H − A)·log M(s′|s, a)]

A is here the λ-return of log D₀ − log D₁, less a critic V(s), so a step also answers for where it
leads. At γ = 0 it is the paper's, up to that baseline.

M starts as the supervised model. A round rolls it out beside logged episodes, and updates it within
a trust region around the model that made the rollouts. The result is an average of those updates.
Shapes: P members, E elites, each with its own discriminators; L lanes, T steps, B rows, H heads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from causalwm.learners.base import Context, Learning, gaussian_loss
from causalwm.learners.cloning import Cloning
from causalwm.learners.supervised import Fitting, Supervised
from causalwm.models import MaskedDynamics
from causalwm.policies.sac import Rows
from rltrace.core.job import Metrics
from rltrace.core.settings import Count, Fraction, Rate
from rltrace.core.updates import Updates
from rltrace.nn import Adam, Networks
from rltrace.returns import lambda_returns

AVERAGING = 4  # update n enters the average with weight 4/(n + 4)


class GALILEO(Supervised):
    """After the supervised `steps`, `updates` more, in rounds of `every`.

    `generated` and `weighting` multiply A in the two terms; with both 0, this is the likelihood.
    """

    updates: Count = 1000
    every: Count = 20
    rollouts: Count = 256
    horizon: Count = 10
    generated: Rate = 1.0
    weighting: Rate = 1.0
    entropy: Rate = 1.0
    gamma: Fraction = 0.9
    lam: Fraction = 0.95
    kl: Rate = 0.1
    model_lr: Rate = 1e-3
    discriminator_lr: Rate = 3e-3
    discriminator: tuple[Count, ...] = (32, 32)
    noise: Rate = 0.1
    blur: Rate = 0.5

    def extends(self) -> int:
        return self.updates

    def stages(self, context: Context) -> Sequence[Updates]:
        model, cloning = self.model(context), Cloning(self, context)
        return [Fitting(self, context, model), cloning, Adversarial(self, context, model, cloning)]


class Sample(NamedTuple):
    """Rows of a round, (P, E, rows, ...): the logged ones, and then as many generated ones."""

    s: Tensor
    a: Tensor
    y: Tensor  # the model's targets
    mean: Tensor  # by the round's first model
    log_variance: Tensor
    advantage: Tensor  # (..., 1)
    returns: Tensor  # (..., 1)


class Adversarial(Learning):
    name = "galileo"
    watched = (
        "d0_logged", "d0_generated", "d1_logged", "d1_generated", "discriminator_loss",
        "weight_spread", "weight_clipped", "critic_loss", "kl",
    )  # fmt: skip

    def __init__(
        self, keys: GALILEO, context: Context, model: MaskedDynamics, behaviour: Cloning
    ) -> None:
        job, population, elites = context.job, context.population, model.elites
        updates = keys.updates if getattr(job.algo, "policy", None) else job.steps or keys.updates
        super().__init__(job, population, updates, keys.every, 8e-3)
        self.keys, self.model, self.data, self.act = keys, model, model.data, behaviour.sample
        self.weights = nn.Parameter(self._average().clone())
        self.anchor = nn.Buffer(self._average().clone())
        states, actions, heads = model.states, self.data.typical.a.shape[1], model.heads
        self.d0, self.d1, self.critic = (
            Networks(population, elites, [inputs, *keys.discriminator, 1], name, F.silu)
            for name, inputs in [
                ("d0", states + actions + heads),
                ("d1", states + actions),
                ("v", states),
            ]
        )
        self.adam = Adam(self.weights, self.d0.weights, self.d1.weights, self.critic.weights)
        self.generated, self.weighting, self.entropy, self.beta = context.numbers(
            keys, "generated", "weighting", "entropy", "beta"
        )
        self.jitter, self.blur = context.numbers(keys, "noise", "blur")
        self.gamma, self.lam, self.kl, self.model_lr, self.discriminator_lr = context.numbers(
            keys, "gamma", "lam", "kl", "model_lr", "discriminator_lr"
        )
        self.widths, self.size = [states, actions, *[heads] * 3, 1, 1], keys.rollouts * keys.horizon
        # Rows are last in memory, as the networks want them.
        self.sample = nn.Buffer(population.zeros(elites, sum(self.widths), 2, self.size))
        self.starts = population.noise("galileo.starts", elites * keys.rollouts)
        self.draws = population.noise(
            "galileo.rollouts", elites * keys.rollouts * (actions + heads)
        )
        self.noise = population.noise("galileo.noise", heads * 2 * keys.batch)

    def _average(self) -> Tensor:
        """The weights that the model uses."""
        return self.model.networks.weights.detach()[:, : self.model.elites * self.model.heads]

    def begin_round(self, done: int) -> None:
        if not done:
            self.weights.copy_(self._average())
        self.anchor.copy_(self.weights)
        (s, a, y, mean, log_variance), next_s, goes_on = self.rollouts(done // self.every)
        d0, d1 = self.logits(s, a, y - mean, log_variance, 0)
        value, next_value = (self.critic(x)[..., 0] for x in (s, next_s))
        rewards, discounts, values = (
            x.unflatten(2, (2, self.keys.horizon, -1)).mT  # (P, E, 2, L, T)
            for x in (F.logsigmoid(d0) - F.logsigmoid(d1), goes_on * _each(self.gamma), next_value)
        )
        returns = lambda_returns(rewards, discounts, values, self.lam.view(-1, 1, 1, 1, 1))
        returns = returns.mT.flatten(3)
        advantage = returns - value.view_as(returns)
        advantage = advantage - advantage.mean(3, keepdim=True)
        scalars = (x.flatten(2)[..., None] for x in (advantage, returns))
        columns = s, a, y, mean, log_variance, *scalars
        self.sample.copy_(torch.cat([x.mT for x in columns], 2).view_as(self.sample))

    def rollouts(self, round_: int) -> tuple[list[Tensor], Tensor, Tensor]:
        """The first fields of a `Sample`, the next states, and whether each lane goes on.

        A generated lane starts where its logged twin does, and again whenever that one ends. So
        under the true model and policy, both kinds of row would have the same distribution.
        """
        model, data, elites = self.model, self.data, self.model.elites
        shape = len(self.count), elites, self.keys.rollouts
        index, next_s = self.count.new_full(shape, -1), self.lam.new_zeros(())
        logged, generated = [], []
        for t in range(self.keys.horizon):
            counter = self.count.new_full(shape[:1], round_ * self.keys.horizon + t)
            fresh = index < 0
            index = torch.where(
                fresh, self.starts.bits(counter).view(shape) % data.train_size, index
            )
            rows = data.take(index)
            s = torch.where(fresh[..., None], rows.s, next_s)
            for_a, for_y = self.draws.uniform(counter).view(*shape, -1).split(self.widths[1:3], -1)
            a = self.act(s, for_a)
            mean, log_variance = model.outputs(s, a, elites, self.weights)
            y = mean + (log_variance / 2).exp() * torch.special.ndtri(for_y)
            next_s = model.outcome(s, y)[..., :-1].clamp(*model.limits)
            index = data.following(index)
            logged.append(rows)
            generated.append((s, a, y, mean, log_variance, next_s, index >= 0))
        rows = Rows(*(torch.cat(x, 2) for x in zip(*logged, strict=True)))
        *fake, goes_on = (torch.cat(x, 2) for x in zip(*generated, strict=True))
        predicted = model.outputs(rows.s, rows.a, elites, self.weights)
        real = rows.s, rows.a, model.targets(rows), *predicted, rows.next_s
        *fields, next_s = (torch.cat(pair, 2) for pair in zip(real, fake, strict=True))
        return fields, next_s, goes_on.repeat(1, 1, 2)

    def logits(
        self, s: Tensor, a: Tensor, miss: Tensor, log_variance: Tensor, normal: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """Of D₀ and D₁, (P, E, B).

        D₀ sees s′ as the model's standardised residual, and adds to D₁'s logit. Neither changes
        its optimum, and both leave it only the model's error to learn. That residual gains
        `noise`, so that errors far below the target's spread do not decide everything, and `blur`
        times σ, so that neither does a shape that no Gaussian could take.
        """
        jitter, blur = (_each(x)[..., None].square() for x in (self.jitter, self.blur))
        added = jitter + blur * (variance := log_variance.exp())
        z = (miss + added.sqrt() * normal) * (variance + added).rsqrt()
        x = torch.cat([s.mT, a.mT, z.clamp(-6, 6).mT], 2).mT
        d1 = self.d1(x[..., : self.d1.inputs])[..., 0]
        return d1.detach() + self.d0(x)[..., 0], d1

    def objective(self, batch: Sample) -> tuple[Tensor, Tensor]:
        """Minus twice the objective, (P,), and the logged rows' weights, (P, E, B)."""
        mean, log_variance = self.model.outputs(batch.s, batch.a, self.model.elites, self.weights)
        logged, generated = gaussian_loss(mean - batch.y, log_variance, self.beta)[1].chunk(2, 2)
        real, fake = batch.advantage[..., 0].chunk(2, 2)
        weight = (_each(self.entropy) - _each(self.weighting) * real).clamp(min=0)
        terms = _each(self.generated) * fake * generated.sum(3) + weight * logged.sum(3)
        return terms.mean(2).sum(1), weight

    def update(self) -> list[Tensor]:
        size, heads = self.keys.batch, self.model.heads
        places = self.count[:, None] + self.every * torch.arange(size, device=self.data.device)
        places = (places % self.size)[:, None, None, None].expand(*self.sample.shape[:4], -1)
        batch = Sample(*self.sample.gather(4, places).flatten(3).mT.split(self.widths, -1))
        loss, weight = self.objective(batch)

        normal = self.noise.normal(self.count).view(-1, 1, heads, 2 * size).mT
        logits = self.logits(batch.s, batch.a, batch.y - batch.mean, batch.log_variance, normal)
        pairs = [x.chunk(2, 2) for x in logits]
        confusion = sum(F.softplus(-real) + F.softplus(fake) for real, fake in pairs)
        assert isinstance(confusion, Tensor)
        fake = Sample(*(x[:, :, size:] for x in batch))
        critic = (self.critic(fake.s) - fake.returns).square()[..., 0]

        rates = self.model_lr, *[self.discriminator_lr] * 3
        self.adam.descend(loss + (confusion + critic).mean(2).sum(1), rates)
        kl = self.stay_near(fake)
        rate = AVERAGING / (self.count + AVERAGING)
        self._average().lerp_(self.weights.detach(), _each(rate.to(kl)))
        spread, clipped = (weight - _each(self.entropy)).abs(), (weight == 0).to(kl)
        outputs = (x.sigmoid() for pair in pairs for x in pair)
        return [x.mean((1, 2)) for x in (*outputs, confusion / 4, spread, clipped, critic, kl)]

    @torch.no_grad()
    def stay_near(self, rows: Sample) -> Tensor:
        """Draw each network back towards the round's first, to a KL divergence of `kl` at most.

        KL is quadratic in a small step, so one rescaling replaces a line search. (P, K, 1).
        """
        mean, log_variance = self.model.outputs(rows.s, rows.a, self.model.elites, self.weights)
        gap = rows.log_variance - log_variance
        kl = (gap.expm1() - gap + (mean - rows.mean).square() * (-log_variance).exp()) / 2
        kl = kl.mean(2).flatten(1)[..., None]
        share = (_each(self.kl) / kl.clamp(min=1e-30)).clamp(max=1)
        self.weights.copy_(self.anchor.lerp(self.weights, share.sqrt()))
        return share * kl

    def end_round(self, done: int) -> Metrics:
        return self.errors()


def _each(x: Tensor) -> Tensor:
    """(P,) → (P, 1, 1)."""
    return x[:, None, None]
