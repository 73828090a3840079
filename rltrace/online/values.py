"""What the textbook methods share: a value function, and the policy that goes with it."""

from typing import Literal, Self

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn

from rltrace.core.accelerate import stored
from rltrace.core.errors import UserError
from rltrace.core.population import Population, assign, per_member
from rltrace.core.settings import Count, Fraction, Rate, Whole
from rltrace.envs import Transition
from rltrace.envs.base import Spec
from rltrace.nn import MLP, Encoder, Features, Table, Tiles
from rltrace.nn.layers import bounded
from rltrace.online.agent import Agent
from rltrace.online.policies import RandomPolicy, epsilon_greedy, needs_discrete_actions, taken
from rltrace.online.recipe import OnlineRecipe
from rltrace.optim import Trace

Function = Literal["table", "tiles", "linear", "mlp"]
BINARY: tuple[Function, ...] = ("table", "tiles")
LINEAR: tuple[Function, ...] = (*BINARY, "linear")
USUAL_LR = {"table": 0.1, "tiles": 0.3, "linear": 0.01, "mlp": 0.0005}
MAX_FEATURES = 1_000_000


class ValueRecipe(OnlineRecipe):
    """Prediction: learn v of the uniform random policy.

    `lr` is α, except with tiles, where it is α × tilings, as on the textbook's axes.
    """

    lr: Rate | None = None
    value: Function | None = None
    tilings: Count = 8
    tiles: Count = 8
    hidden: tuple[Count, ...] = (64, 64)

    def predicts(self) -> bool:
        return not isinstance(self, Control)

    def functions(self) -> tuple[Function, ...]:
        """The value functions that this algorithm allows, in order of preference."""
        return ("table", "tiles", "mlp", "linear")

    def suited_to(self, spec: Spec) -> Self:
        allowed, unfit = self.functions(), self._unfit(spec.observations)
        usable = [name for name in allowed if name not in unfit]
        if not usable:
            raise UserError(
                f"algo.trace: this trace needs algo.value={' or '.join(allowed)}, which cannot "
                "hold this env's observations. Use algo.trace=accumulating."
            )
        if self.value is not None and self.value not in usable:
            reason = unfit.get(self.value, "this algorithm or trace is not defined for it")
            raise UserError(f"algo.value={self.value}: {reason}. Use {' or '.join(usable)}.")
        own_features = spec.features is not None and "linear" in usable
        value = self.value or ("linear" if own_features else usable[0])
        return super().suited_to(spec).filled(value=value, lr=self.usual_lr(value, spec))

    def usual_lr(self, value: Function, spec: Spec) -> float:
        return USUAL_LR[value]

    def _unfit(self, space: Box | Discrete) -> dict[str, str]:
        if isinstance(space, Discrete):
            return {"tiles": "this env's observations are discrete"}
        unfit = {"table": "this env's observations are continuous"}
        if not bounded(space).all():
            unfit["tiles"] = "this env's observations are unbounded"
        elif self.tilings * (self.tiles + 1) ** flatdim(space) > MAX_FEATURES:
            unfit["tiles"] = f"this env would need over {MAX_FEATURES:,} tiles"
        return unfit

    def step_size(self, key: str, population: Population) -> Tensor:
        """Each member's α for a key such as `lr`."""
        active_features = self.tilings if self.value == "tiles" else 1
        return population.number(f"algo.{key}", getattr(self, key)) / active_features

    def network(self, spec: Spec, outputs: int, population: Population) -> nn.Module:
        space = spec.observations
        if self.value == "linear" and spec.features is not None:
            return Features(population, *spec.features, outputs)
        if self.value == "table":
            return Table(population, flatdim(space), outputs)
        if self.value == "tiles":
            assert isinstance(space, Box)
            return Tiles(population, space, outputs, self.tilings, self.tiles)
        sizes = [flatdim(space), *(self.hidden if self.value == "mlp" else ()), outputs]
        return nn.Sequential(Encoder(population, space), MLP(population, sizes, "value"))


class Control(ValueRecipe):
    """Control: learn q of the ε-greedy policy. `script` fixes the run's first actions."""

    epsilon: Fraction | None = None
    script: tuple[Whole, ...] = ()

    def suited_to(self, spec: Spec) -> Self:
        needs_discrete_actions(spec)
        if max(self.script, default=0) >= (actions := flatdim(spec.actions)):
            raise UserError(f"algo.script: expected actions from 0 to {actions - 1}.")
        return super().suited_to(spec).filled(epsilon=spec.epsilon)


class Traced(ValueRecipe):
    """A backward view, with a choice of trace."""

    lam: Fraction = 0.8
    trace: Trace | None = "accumulating"

    def suited_to(self, spec: Spec) -> Self:
        suited = super().suited_to(spec)
        return suited.filled(trace="replacing" if suited.value in BINARY else "accumulating")

    def usual_lr(self, value: Function, spec: Spec) -> float:
        if self.trace != "emphatic":
            return super().usual_lr(value, spec)
        # The emphasis grows along an episode, to (1 − λ) times its discounted length.
        gamma = np.max(spec.gamma if self.gamma is None else self.gamma)
        horizon = 1 / max(1 - gamma, 1 / (spec.max_steps or 1000))
        emphasis = 30 if value == "table" else max(30, float(horizon) / 5)
        return super().usual_lr(value, spec) / emphasis

    def functions(self) -> tuple[Function, ...]:
        if self.trace in (None, "accumulating", "emphatic"):
            return super().functions()
        return LINEAR if self.trace == "dutch" else BINARY


class TracedControl(Control, Traced):
    """By default its traces replace where they can, which tolerates larger steps."""

    lam: Fraction = 0.9
    trace: Literal["accumulating", "replacing", "clearing", "dutch"] | None = None


class ValueAgent(Agent):
    """Learns v(S) or q(S, A). Methods are written once for both: v is a q with one column."""

    def __init__(self, recipe: ValueRecipe, spec: Spec, population: Population) -> None:
        super().__init__(population)
        self.predicts = recipe.predicts()
        self.columns = 1 if self.predicts else flatdim(spec.actions)
        self.network = recipe.network(spec, self.columns, population)
        self.lr = nn.Buffer(recipe.step_size("lr", population))
        self.gamma = nn.Buffer(population.number("algo.gamma", recipe.gamma))
        if isinstance(recipe, Control):
            self.noise = population.noise("action", 2)
            self.epsilon = nn.Buffer(population.number("algo.epsilon", recipe.epsilon))
            self.planned = nn.Buffer(population.zeros(dtype=torch.int32))  # A′, or −1 for none
            self.script = self.planned.new_tensor([*recipe.script, -1])
        else:
            self.random = RandomPolicy(spec, population, recipe.target_policy())

    def begin(self, obs: Tensor) -> None:
        super().begin(obs)
        self.busy.zero_()
        if not self.predicts:
            self.planned.fill_(-1)

    def q(self, obs: Tensor, action: Tensor) -> Tensor:
        """q(S, A), or v(S) whatever the action. (P,) or (P, T)."""
        values = self.network(obs)
        return values[..., 0] if self.predicts else taken(values, action)

    def value(self, obs: Tensor) -> Tensor:
        return self.network(obs).amax(-1)

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        if self.predicts:
            return self.random(step)
        epsilon = 0.0 if greedy else self.epsilon
        return epsilon_greedy(self.network(obs), epsilon, self.noise.uniform(step))

    def act(self, obs: Tensor, step: Tensor) -> Tensor:
        if self.predicts:
            return self.policy(obs, step)
        return torch.where(self.planned < 0, self._choose(obs, step), self.planned)

    @torch.no_grad()
    def look_ahead(self, t: Transition, step: Tensor) -> Tensor:
        """A′, chosen before the update. At a time limit it is bootstrapped from, never taken."""
        if self.predicts:
            return t.action
        action = self._choose(t.next_obs, step)
        assign(self.planned, t.active, torch.where(t.done, -1, action))
        return action

    def _choose(self, obs: Tensor, step: Tensor) -> Tensor:
        action = self.policy(obs, step)
        if len(self.script) == 1:
            return action
        scripted = self.script[step.clamp(max=len(self.script) - 1)]
        return torch.where(scripted < 0, action, scripted)

    def move_towards(self, target: Tensor, obs: Tensor, action: Tensor, mask: Tensor) -> Tensor:
        """A forward view's update, w ← w + α(G − v)∇v, for the members in `mask`. Returns G − v."""
        value, weights = self.q(obs, action), list(self.network.parameters())
        gradients = torch.autograd.grad(value.sum(), weights)
        with torch.no_grad():
            error = torch.where(mask, target - value, 0)
            for w, g in zip(weights, gradients, strict=True):
                w.add_(per_member(stored(self.lr * error), w) * g)
        return error


def episode_limit(spec: Spec) -> int:
    """The longest episode, for methods that store a whole one."""
    if spec.max_steps is None:
        raise UserError(
            "env.max_steps: this algorithm stores whole episodes, and this env has no time "
            "limit. Set one, such as env.max_steps=1000."
        )
    return spec.max_steps
