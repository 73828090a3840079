"""IFactor's objective, and the update of a world model on it."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from causalwm.data.replay import Reader, Window
from causalwm.learners.information import Information
from causalwm.models.rssm import State
from causalwm.models.vision import Coded
from causalwm.models.world import Belief, ModelKeys, WorldModel
from rltrace.core.job import Metrics
from rltrace.core.population import Population, Swept
from rltrace.core.settings import Count, Fraction, Rate, Whole
from rltrace.envs.base import Spec
from rltrace.nn import Adam

CLIP = 100.0
AHEAD = 4  # rewards after r_t in the return R_t
SAMPLE = 20_000, 10**7  # steps and observed numbers, at most, for scales and the held-out loss
WEIGHTS = {name: f"{name}_weight" for name in ("picture", "obs", "reward", "continue")}
WEIGHTS |= {f"kl{i}": f"beta{i}" for i in (1, 2, 3, 4)}
NUMBERS = ("lr", "lr_decay", "gamma", "balance", "free_nats", "mi_reward", "mi_action")


class FitKeys(ModelKeys):
    picture_weight: Rate = 1.0
    obs_weight: Rate = 100.0
    reward_weight: Rate = 100.0
    continue_weight: Rate = 10.0
    beta1: Rate = 1.0
    beta2: Rate = 1.0
    beta3: Rate = 1.0
    beta4: Rate = 1.0
    balance: Fraction = 0.5
    free_nats: Rate = 0.0
    mi_reward: Rate = 0.1
    mi_action: Rate = 0.1
    mi_start: Whole = 1000
    gamma: Fraction = 0.99
    lr: Rate = 0.003
    lr_decay: Fraction = 0.3
    batch: Count = 32
    length: Count = 8
    context: Count = 4


class Fitting(nn.Module):
    """Minimises, on windows of the replay:

        w_o·½‖o − ô‖² + w_r·½(r − r̂)² − w_c·log p(continue) + Σ β_i·KL(q_i ‖ p_i)
            − λ1·(I1 − I2) − λ2·(I3 − I4)

    A share `balance` of each KL's gradient goes to the prior, and the rest to the posterior.
    """

    def __init__(self, keys: FitKeys, spec: Spec, population: Population, reader: Reader) -> None:
        super().__init__()
        self.world = WorldModel(keys, spec, population)
        self.reader, self.mi_start = reader, keys.mi_start
        rssm, self.shape = self.world.rssm, (keys.length, keys.batch)
        self.adam = Adam(*self.world.parameters(), clip=CLIP)
        self.numbers = Swept(population, keys, [*WEIGHTS.values(), *NUMBERS])
        self.code = keys.code if isinstance(self.world.coder, Coded) else 0
        names = list(WEIGHTS)[not self.code : 4 + self.world.blocks]
        informed = self.world.blocks == 4 and np.any(np.append(keys.mi_reward, keys.mi_action))
        self.information = (
            Information(population, rssm.sizes, self.world.actions) if informed else None
        )
        steps = min(SAMPLE[0], SAMPLE[1] // reader.obs.shape[3], keys.length * keys.batch**2)
        self.windows = max(1, steps // keys.length)  # in that sample
        self.draws = rssm.ends[-1] + self.code  # for each step
        self.noise = population.noise("latent", self.draws * keys.length * keys.batch)
        self.pace = nn.Buffer(population.zeros() + 1)  # the share of `lr` that a stage now wants
        estimates = [f"information/I{i + 1}" for i in range(4 * bool(informed))]
        self.watched = ("loss/total", *(f"loss/{name}" for name in names), *estimates)
        # What the last step left: those values, and its window's states and ends.
        self.values = nn.Buffer(population.zeros(len(self.watched)))
        h, z = (x.unflatten(-1, self.shape) for x in rssm.initial(keys.length * keys.batch))
        self.h, self.z, self.terminated = map(nn.Buffer, (h, z, population.zeros(*self.shape)))

    def terms(self, window: Window, before: State, normal: Tensor) -> tuple[Metrics, Belief]:
        """Each (P,), before its weight; and the window as filtered with draws (P, ·, T, B)."""
        world, length = self.world, window.obs.shape[1]
        belief = world.observe(window, before, normal[:, self.code :])
        paid, ended, first = (x[:, :length] for x in window[2:])
        reward, going = world.outcome(belief.state)
        surprise = F.softplus(going) - going * (1 - ended)
        terms = {
            "obs": (world.decode(belief.state) - belief.target).square().flatten(2).sum(2) / 2,
            "reward": (1 - first) * (reward - world.scaled(paid)).square() / 2,
            "continue": (1 - first) * surprise,
        }
        p, q = belief.prior, belief.posterior
        share, free = self.numbers["balance"][:, None, None, None], self.numbers["free_nats"]
        kl = share * q.detach().divergence(p) + (1 - share) * q.divergence(p.detach())
        for i, block in enumerate(kl.split(world.rssm.sizes, 1)):
            terms[f"kl{i + 1}"] = block.sum(1).maximum(free[:, None, None] / world.blocks)
        means = {name: x.flatten(1).mean(1) for name, x in terms.items()}
        if isinstance(world.coder, Coded):
            means = {"picture": world.coder.loss(window.obs, normal[:, : self.code])} | means
        return means, belief

    def loss(self, terms: Metrics) -> Tensor:
        return torch.stack([self.numbers[WEIGHTS[name]] * x for name, x in terms.items()]).sum(0)

    def read(self) -> None:
        self.reader.read(self.adam.count)

    @torch.enable_grad()
    def step(self) -> None:
        count, number = self.adam.count.clone(), self.numbers
        rate = number["lr"] * self.pace
        window = self.reader.window
        before = State(*(x[..., -1, :].clone() for x in (self.h, self.z)))
        normal = self.noise.normal(count).unflatten(1, (-1, *self.shape))
        terms, belief = self.terms(window, before, normal)
        loss, bounds = self.loss(terms), []
        if self.information:
            estimates, seen = self._information(window, before.z, belief.state.z, 2 * rate)
            one, two, three, four = seen.unbind(1)
            gain = number["mi_reward"] * (one - two) + number["mi_action"] * (three - four)
            loss, bounds = loss - (count >= self.mi_start) * gain, list(estimates.unbind(1))
        self.adam.descend(loss, [rate] * len(self.adam.weights))
        self.values.copy_(torch.stack([loss, *terms.values(), *bounds], 1).detach())
        paid = torch.cat([self.world.reward_range, window.reward.flatten(1)], 1)
        self.world.reward_range.copy_(torch.stack([paid.amin(1), paid.amax(1)], 1))
        self.h.copy_(belief.state.h.detach())
        self.z.copy_(belief.state.z.detach())
        self.terminated.copy_(window.terminated[:, : self.shape[0]])

    def _information(
        self, window: Window, before: Tensor, z: Tensor, rate: Tensor
    ) -> tuple[Tensor, Tensor]:
        assert self.information
        length, gamma = self.shape[0], self.numbers["gamma"][:, None, None]
        reward, goes_on = self.world.scaled(window.reward), 1 - window.first
        value = reward[:, AHEAD:]
        for k in reversed(range(AHEAD)):
            value = reward[:, k : k + length] + gamma * goes_on[:, k + 1 : k + 1 + length] * value
        action = F.pad((window.action * goes_on[:, None])[:, :, : length + 1], (0, 0, 1, 0))
        z = torch.cat([before[:, :, None], z], 2)
        x, y = self.information.pairs(z, action, value / (AHEAD + 1))
        return self.information.learn(x, y, goes_on[:, :length], rate)

    @torch.no_grad()
    def fit_scales(self) -> None:
        self.world.fit_scales(self.reader.spread(self.windows, held_out=False))

    @torch.no_grad()
    def held_out_loss(self, population: Population) -> Tensor:
        """The objective without its information terms, which depend on how good the critics are."""
        window, rssm = self.reader.spread(self.windows, held_out=True), self.world.rssm
        uniform = population.uniform("held out", self.draws, self.shape[0], self.windows)
        terms, _ = self.terms(window, rssm.initial(self.windows), torch.special.ndtri(uniform))
        return self.loss(terms)
