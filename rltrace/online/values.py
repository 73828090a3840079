"""What the textbook methods share: a value function, and the policy that goes with it."""

from typing import Literal, Self

import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn

from rltrace.core.accelerate import stored
from rltrace.core.errors import UserError
from rltrace.core.population import Population, assign, per_member
from rltrace.core.settings import Count, Fraction, Rate, Whole
from rltrace.envs import Transition
from rltrace.envs.base import Spec
from rltrace.nn import MLP, Encoder, Table, Tiles, one_hot
from rltrace.nn.layers import bounded
from rltrace.online.agent import Agent
from rltrace.online.training import OnlineRecipe

Function = Literal["table", "tiles", "linear", "mlp"]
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
        if isinstance(spec.actions, Box) and not spec.actions.is_bounded():
            raise UserError("algo: random actions need a bounded range. Use algo=stream_ac.")
        value = self.value or usable[0]
        return super().suited_to(spec).filled(value=value, lr=USUAL_LR[value])

    def _unfit(self, space: Box | Discrete) -> dict[str, str]:
        if isinstance(space, Discrete):
            return {"tiles": "this env's observations are discrete"}
        unfit = {"table": "this env's observations are continuous"}
        if not bounded(space).all():
            unfit["tiles"] = "this env's observations are unbounded"
        elif self.tilings * (self.tiles + 1) ** flatdim(space) > MAX_FEATURES:
            unfit["tiles"] = f"this env would need over {MAX_FEATURES:,} tiles"
        return unfit

    def network(self, space: Box | Discrete, outputs: int, population: Population) -> nn.Module:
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
        if not isinstance(spec.actions, Discrete):
            raise UserError(
                "algo: Sarsa needs discrete actions, and this env's are continuous. "
                "Use algo=stream_ac, or another env."
            )
        if max(self.script, default=0) >= spec.actions.n:
            raise UserError(f"algo.script: expected actions from 0 to {spec.actions.n - 1}.")
        return super().suited_to(spec).filled(epsilon=spec.epsilon)


class ValueAgent(Agent):
    """Learns v(S) or q(S, A). Methods are written once for both: v is a q with one column."""

    def __init__(self, recipe: ValueRecipe, spec: Spec, population: Population) -> None:
        super().__init__(population)
        self.predicts, self.actions = not isinstance(recipe, Control), spec.actions
        self.columns = 1 if self.predicts else flatdim(spec.actions)
        self.network = recipe.network(spec.observations, self.columns, population)
        active_features = recipe.tilings if recipe.value == "tiles" else 1
        self.lr = nn.Buffer(population.number("algo.lr", recipe.lr) / active_features)
        self.gamma = nn.Buffer(population.number("algo.gamma", recipe.gamma))
        if isinstance(recipe, Control):
            self.noise = population.noise("action", 2)
            self.epsilon = nn.Buffer(population.number("algo.epsilon", recipe.epsilon))
            self.planned = nn.Buffer(population.zeros(dtype=torch.int32))  # A′, or −1 for none
            self.script = self.planned.new_tensor([*recipe.script, -1])
        elif isinstance(spec.actions, Box):
            self.noise = population.noise("action", flatdim(spec.actions))
            self.low, self.high = map(self.lr.new_tensor, (spec.actions.low, spec.actions.high))
        else:
            self.noise = population.noise("action", 1)

    def begin(self, obs: Tensor) -> None:
        self.busy.zero_()
        if not self.predicts:
            self.planned.fill_(-1)

    def q(self, obs: Tensor, action: Tensor) -> Tensor:
        """q(S, A), or v(S) whatever the action. (P,) or (P, T)."""
        values = self.network(obs)
        if self.predicts:
            return values[..., 0]
        return torch.where(one_hot(action, self.columns), values, 0).sum(-1)

    def value(self, obs: Tensor) -> Tensor:
        return self.network(obs).amax(-1)

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        draws = stored(self.noise.uniform(step))
        if isinstance(self.actions, Box):
            return self.low + draws * (self.high - self.low)
        if self.predicts:
            return (draws[:, 0] * int(self.actions.n)).int()
        q = self.network(obs)
        choices = q == q.amax(-1, keepdim=True)
        if not greedy:
            choices = choices | (draws[:, 1] < self.epsilon)[:, None]
        return _pick(choices, draws[:, 0])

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


def _pick(choices: Tensor, uniform: Tensor) -> Tensor:
    """One of each row's true columns, all equally likely. (P, A), (P,) → (P,)."""
    columns = torch.arange(choices.shape[1], device=choices.device)
    rank = (choices[:, None] & (columns <= columns[:, None])).sum(-1)  # a cumsum that fuses
    return stored((rank < uniform[:, None] * rank[:, -1:]).sum(-1).int())


def episode_limit(spec: Spec) -> int:
    """The longest episode, for methods that store a whole one."""
    if spec.max_steps is None:
        raise UserError(
            "env.max_steps: this algorithm stores whole episodes, and this env has no time "
            "limit. Set one, such as env.max_steps=1000."
        )
    return spec.max_steps
