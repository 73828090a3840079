"""An actor-critic inside a world model (Hafner et al., arXiv:2010.02193, 2301.04104)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from causalwm.models.rssm import State
from causalwm.models.world import WorldModel
from causalwm.policies.actor import Actor
from rltrace.core.population import Population, Swept
from rltrace.core.scan import scan
from rltrace.core.settings import Count, Fraction, Rate, Settings
from rltrace.envs.base import Spec
from rltrace.nn import Adam, Networks, normed_silu
from rltrace.returns import lambda_returns

CLIP = 100.0
SLOW = 0.05  # how far the target critic and the returns' spread follow in an update
NUMBERS = ("gamma", "lam", "entropy", "actor_lr", "critic_lr", "temperature", "anneal")


class BehaviourKeys(Settings):
    policy_hidden: tuple[Count, ...] = (64, 64)
    horizon: Count = 15
    starts: Count = 128
    temperature: Fraction = 1.0  # the share of the prior's noise that is imagined
    lam: Fraction = 0.95
    entropy: Rate = 0.003
    actor_lr: Rate = 0.001
    critic_lr: Rate = 0.001
    anneal: Rate = 0.0


class Behaviour(nn.Module):
    """From `starts` posterior states, the prior rolls the rewarded blocks `horizon` steps on.

    With G the λ-return under a slow copy of the critic, the critic fits symlog G, and the actor
    raises (G − v)/max(1, the spread of G) + `entropy`·H. Continuous actions take the gradient
    through the model, and discrete ones REINFORCE's.
    """

    watched = ("behaviour/value", "behaviour/critic_loss", "behaviour/entropy", "behaviour/reward")

    def __init__(
        self, keys: BehaviourKeys, spec: Spec, population: Population, world: WorldModel
    ) -> None:
        super().__init__()
        self.source, rssm, hidden = (world,), world.rssm, keys.policy_hidden
        self.blocks, self.acting = rssm.wiring.rewarded, rssm.wiring.acting
        self.actor = Actor(population, rssm.width(self.acting), spec.actions, hidden, normed_silu)
        sizes = [rssm.width(self.blocks), *hidden, 1]
        self.critic = Networks(population, 1, sizes, "critic", normed_silu)
        for net, share in ((self.actor, 0.1), (self.critic, 0.0)):  # start uniform, and at zero
            for part in net.last_layer():
                part.mul_(share)
        self.slow = nn.Buffer(self.critic.weights.detach().clone())
        self.spread = nn.Buffer(population.zeros())
        self.actor_adam = Adam(self.actor.weights, clip=CLIP)
        self.critic_adam = Adam(self.critic.weights, clip=CLIP)
        self.numbers = Swept(population, keys, NUMBERS)
        self.horizon, self.starts = keys.horizon, keys.starts
        draws = keys.horizon * keys.starts * (self.actor.size + rssm.ends[self.blocks])
        self.noise = population.noise("imagination", draws)

    def pace(self, count: Tensor) -> Tensor:
        """The share of every rate, the model's too, that is left after `count` updates."""
        return 1 / (1 + self.numbers["anneal"] * count / 1000)

    def seen(self, state: State) -> Tensor:
        """The actor's inputs, (P, N, F)."""
        return self.source[0].rssm.features(state, self.acting)[:, 0].flatten(2).mT

    def value(self, state: State, weights: Tensor | None = None) -> Tensor:
        """symlog v, (P, ...)."""
        return self.critic.columns(self.source[0].rssm.features(state, self.blocks), weights)[
            :, 0, 0
        ]

    def imagine(self, start: State, count: Tensor) -> tuple[State, Tensor, Tensor]:
        """States 0 to H, (P, ·, H + 1, N), with the actions, (P, A, H, N), and their log π."""
        rssm = self.source[0].rssm

        def cell(carry: Sequence[Tensor], row: Sequence[Tensor], weights: Sequence[Tensor]) -> list:
            state, (uniform, normal) = State(*carry), row
            action, log_p = self.actor.sample(self.seen(state).detach(), uniform.mT, weights[0])
            h, _, prior = rssm.predict(
                state, action.mT, torch.zeros_like(normal[:, :1]), weights[1:]
            )
            return [h, prior.mean + prior.std * normal, action.mT, log_p]

        draws = (
            self.noise.uniform(count).unflatten(1, (self.horizon, -1, self.starts)).movedim(1, 0)
        )
        uniform, rest = draws[:, :, : self.actor.size], draws[:, :, self.actor.size :]
        rows = (
            uniform,
            self.numbers["temperature"][:, None, None] * math.sqrt(2) * torch.erfinv(2 * rest - 1),
        )
        actor = self.actor.weights.detach() if self.actor.discrete else self.actor.weights
        weights = [actor, *(x.detach()[:, : self.blocks] for x in rssm.transition_weights())]
        *path, action, log_p = (x.movedim(0, -2) for x in scan(cell, start, rows, weights))
        path = [torch.cat([x[..., None, :], y], -2) for x, y in zip(start, path, strict=True)]
        return State(*path), action, log_p

    def update(self, states: State, terminated: Tensor, count: Tensor) -> list[Tensor]:
        """From the states of a window, (P, ·, T, B)."""
        world, number = self.source[0], {k: self.numbers[k][:, None, None] for k in NUMBERS}
        total = terminated[0].numel()
        picks = total - 1 - torch.arange(self.starts, device=count.device) % total  # the latest
        start = State(*(x.flatten(-2)[..., picks] for x in world.rssm.part(states, self.blocks)))
        path, action, log_p = self.imagine(start, count)
        later, earlier = (
            State(*(x[..., 1:, :] for x in path)),
            State(*(x[..., :-1, :].detach() for x in path)),
        )

        reward, going = world.outcome(later)
        reward, discount = world.unscaled(reward), number["gamma"] * going.sigmoid()
        low, high = world.reward_range[:, :, None, None].unbind(1)
        reward, longest = reward.clamp(low, high), 1 / (1 - number["gamma"]).clamp(min=1e-6)
        values = _symexp(self.value(path, self.slow)).clamp(low * longest, high * longest)
        returns = lambda_returns(reward.mT, discount.mT, values[:, 1:].mT, number["lam"]).mT
        alive = 1 - terminated.flatten(1)[:, None, picks]
        weight = torch.cat([alive, discount[:, :-1].detach()], 1).cumprod(1)  # (P, H, N)
        self.spread.lerp_(3.3 * returns.detach().std((1, 2), correction=0), SLOW)  # 5% to 95%
        advantage = (returns - values[:, :-1].detach()) / self.spread.clamp(min=1)[:, None, None]

        if self.actor.discrete:
            log_all = self.actor.log_probabilities(self.seen(earlier)).mT.view(action.shape)
            entropy = -(log_all.exp() * log_all).sum(1)
            gain = (action * log_all).sum(1) * advantage
        else:
            gain, entropy = advantage, -log_p
        actor_loss = -(weight * (gain + number["entropy"] * entropy)).mean((1, 2))
        error = self.value(earlier) - _symlog(returns.detach())
        critic_loss = (weight * error.square() / 2).mean((1, 2))
        self.actor_adam.descend(actor_loss, [self.pace(count) * self.numbers["actor_lr"]])
        self.critic_adam.descend(critic_loss, [self.pace(count) * self.numbers["critic_lr"]])
        self.slow.lerp_(self.critic.weights.detach(), SLOW)
        return [returns[:, 0].mean(1), critic_loss, entropy.mean((1, 2)), reward.mean((1, 2))]


def _symlog(x: Tensor) -> Tensor:
    return x.sign() * x.abs().log1p()


def _symexp(x: Tensor) -> Tensor:
    return x.sign() * x.abs().clamp(max=20).expm1()
