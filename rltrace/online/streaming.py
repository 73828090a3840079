"""What the deep streaming agents share (Elsayed, Vasan and Mahmood 2024, arXiv:2410.14606):
standardised observations, scaled rewards, sparse networks with LayerNorm, and a stable step rule.
"""

from typing import Annotated, Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.population import Population, assign, per_member
from rltrace.core.settings import Count, Fraction, Rate, Steps, Whole
from rltrace.envs.base import Spec, Transition
from rltrace.nn import MLP, Conv, Encoder, RunningMoments, sparsify
from rltrace.online.agent import Agent
from rltrace.online.recipe import OnlineRecipe
from rltrace.optim import AdaptiveObGD, BoundedTDLambda, IntentionalTDLambda, ObGD, TDLambda

Role = Literal["v", "q", "actor"]  # what a network learns

LAST_LR = 0.05  # the share of a step size that a decay leaves

# Each optimizer, with its authors' step sizes for v, q and an actor.
OPTIMIZERS = {
    "bounded": (BoundedTDLambda, {"v": 2e-4, "q": 3e-4, "actor": 1e-4}),
    "obgd": (ObGD, {"v": 1.0, "q": 1.0, "actor": 1.0}),
    "adaptive_obgd": (AdaptiveObGD, {"v": 1.0, "q": 1.0, "actor": 1.0}),
    "intentional": (IntentionalTDLambda, {"v": 0.5, "q": 0.25, "actor": 0.05}),
}


class DeepRecipe(OnlineRecipe):
    """The networks. `filters` is the width of a first, convolutional layer for images.

    The share `sparsity` of the weights start at zero: of the whole agent's, or of each unit's.
    """

    gamma: Fraction | None = 0.99
    lam: Fraction = 0.8
    hidden: tuple[Count, ...] = (128, 128)
    filters: Whole = 16
    sparsity: Annotated[float, Field(ge=0, lt=1)] | None = None
    sparse_over: Literal["agent", "unit"] | None = None

    def suited_to(self, spec: Spec) -> Self:
        return super().suited_to(spec).filled(sparsity=0.9, sparse_over="unit")


class StreamRecipe(DeepRecipe):
    """The choice of step rule, which brings its authors' step sizes and initialisation.

    With `decay_steps`, each step size falls linearly to a twentieth over that many steps.
    """

    optimizer: Literal["bounded", "obgd", "adaptive_obgd", "intentional"] = "bounded"
    lr: Rate | None = None
    kappa: Rate | None = None
    decay_steps: Steps | None = None

    def roles(self) -> dict[str, Role]:
        """The prefix of each network's `lr` and `kappa` keys, and what that network learns."""
        raise NotImplementedError

    def suited_to(self, spec: Spec) -> Self:
        usual: dict[str, object] = {}
        if self.optimizer == "bounded":
            usual |= {"sparsity": 0.95, "sparse_over": "agent"}
        for prefix, role in self.roles().items():
            usual[f"{prefix}lr"] = OPTIMIZERS[self.optimizer][1][role]
            if self.optimizer.endswith("obgd"):
                usual[f"{prefix}kappa"] = 3.0 if role == "actor" else 2.0
            elif getattr(self, f"{prefix}kappa") is not None:
                raise UserError(f"algo.{prefix}kappa: needs algo.optimizer=obgd or adaptive_obgd.")
        return super(StreamRecipe, self.filled(**usual)).suited_to(spec)


class StreamAgent(Agent):
    """Makes the networks and their optimizers, and prepares what they learn from."""

    ticks_per_step = 2.5

    def __init__(self, recipe: DeepRecipe, spec: Spec, population: Population) -> None:
        super().__init__(population)
        self.recipe, self.population = recipe, population
        self.image = spec.image if recipe.filters else None
        self.gamma, self.lam = self.number("gamma"), self.number("lam")
        self.encoder = Encoder(population, spec.observations)
        self.obs_moments = RunningMoments(population, self.encoder.size)
        self.return_moments = RunningMoments(population)
        self.discounted = nn.Buffer(population.zeros())  # u ← γu + R
        self.decaying: list[str] = []  # the prefixes of the step sizes that fall

    def number(self, key: str) -> Tensor:
        """A sweepable key as a buffer, (P,)."""
        return nn.Buffer(self.population.number(f"algo.{key}", getattr(self.recipe, key)))

    def add_networks(self, **outputs: int) -> list[MLP]:
        """All the agent's networks, by name. A convolution is the first of the `hidden` layers."""
        recipe, population, networks = self.recipe, self.population, nn.ModuleDict()
        for name, size in outputs.items():
            if self.image:
                conv = Conv(population, self.image, recipe.filters, f"{name}.conv")
                networks[name] = MLP(population, [conv.size, *recipe.hidden[1:], size], name, conv)
            else:
                networks[name] = MLP(population, [self.encoder.size, *recipe.hidden, size], name)
        sparsify(population, networks, recipe.sparsity or 0, recipe.sparse_over == "unit")
        return list(networks.values())  # type: ignore[arg-type]

    def add_optimizer(self, network: MLP, prefix: str = "") -> TDLambda:
        """The recipe's optimizer for a network, with the keys that start with `prefix`."""
        recipe = self.recipe
        assert isinstance(recipe, StreamRecipe)
        keys = ["lr", "kappa"] if recipe.optimizer.endswith("obgd") else ["lr"]
        for key in keys:
            self.register_buffer(prefix + key, self.number(prefix + key))
        options: dict = {key: self.get_buffer(prefix + key) for key in keys}
        if recipe.decay_steps:
            self.decay_steps, options["lr"] = self.number("decay_steps"), options["lr"].clone()
            self.register_buffer(f"{prefix}lr_now", options["lr"], persistent=False)
            self.decaying.append(prefix)
        if recipe.optimizer == "intentional":
            options["normalise"] = recipe.roles()[prefix] == "actor"
        options |= {"gamma": self.gamma, "lam": self.lam, "members": self.population.size}
        return self.own(OPTIMIZERS[recipe.optimizer][0](network.parameters(), **options))

    def begin(self, obs: Tensor) -> None:
        super().begin(obs)
        self.discounted.zero_()
        self.obs_moments.update(self.encoder(obs), torch.ones_like(self.busy))

    def standardise(self, obs: Tensor) -> Tensor:
        return self.obs_moments(self.encoder(obs))

    def unscaled(self, value: Tensor) -> Tensor:
        """A network's estimate in the units of the rewards."""
        return value * per_member(self.return_moments.std(), value)

    def observe(self, t: Transition, step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Advance the schedule and the running moments. Returns s, the scaled reward, and s′."""
        for prefix in self.decaying:
            share = 1 - (1 - LAST_LR) * (step / self.decay_steps).clamp(max=1)
            self.get_buffer(f"{prefix}lr_now").copy_(share * self.get_buffer(f"{prefix}lr"))
        s = self.standardise(t.obs)  # as it was acted on: the moments have not moved since
        self.obs_moments.update(self.encoder(t.next_obs), t.active)
        next_s = self.standardise(t.next_obs)
        self.obs_moments.update(self.encoder(t.start_obs), t.done)

        u = self.gamma * self.discounted + t.reward
        self.return_moments.update(u, t.active)
        assign(self.discounted, t.active, torch.where(t.done, 0, u))
        return s, (t.reward / self.return_moments.std()).to(u.dtype), next_s


def watched(value: Tensor, *others: Tensor) -> Tensor:
    """`value`, or NaN where another number is not finite: a scaled δ may rightly be huge."""
    return torch.where(sum(others, value).isfinite(), value, torch.nan)
