"""A latent policy at work: it filters what it sees, in several copies of its environment."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from causalwm.data.replay import SequenceReplay
from causalwm.models.rssm import State
from causalwm.policies.latent import Behaviour
from rltrace.core.population import Population, per_member
from rltrace.envs.base import Spec, Transition
from rltrace.nn import Encoder
from rltrace.online import Agent
from rltrace.online.policies import RandomPolicy


class Pilot(Agent):
    """`copies` has the same number of members for each of the behaviour's. The filter follows its
    posterior means.
    """

    separable = False

    def __init__(self, behaviour: Behaviour, spec: Spec, copies: Population) -> None:
        super().__init__(copies)
        self.source, self.members = (behaviour, *behaviour.source), len(behaviour.slow)
        state = self.source[1].rssm.initial(copies.size // self.members)
        self.h, self.z = (nn.Buffer(_by_copy(x)) for x in state)
        self.encode, self.noise = (
            Encoder(copies, spec.actions),
            copies.noise("pilot", behaviour.actor.size),
        )
        self.action = nn.Buffer(copies.zeros(self.encode.size))
        self.first = nn.Buffer(copies.zeros() + 1)

    def begin(self, obs: Tensor) -> None:
        self.first.fill_(1)

    def filter(self, obs: Tensor) -> State:
        """Take in one observation for each copy."""
        h, z, action, first = (
            x.unflatten(0, (self.members, -1)).movedim(1, -1)
            for x in (self.h, self.z, self.action, self.first)
        )
        state = self.source[1].filter(State(h, z), obs.reshape(*first.shape, -1), action, first)
        self.h.copy_(_by_copy(state.h))
        self.z.copy_(_by_copy(state.z))
        self.first.zero_()
        return state

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        behaviour = self.source[0]
        uniform = None if greedy else self.noise.uniform(step).unflatten(0, (self.members, -1))
        action = behaviour.actor.sample(behaviour.seen(self.filter(obs)), uniform)[0]
        return self.encode.undo(action.flatten(0, 1))

    def watch(self, t: Transition) -> None:
        self.action.copy_(self.encode(t.action))
        self.first.copy_(self.first.maximum(t.done))


class Explorer(Pilot):
    """Keeps its steps in a replay, and acts at random with the probability `explore`."""

    def __init__(
        self,
        behaviour: Behaviour,
        spec: Spec,
        copies: Population,
        replay: SequenceReplay,
        explore: Tensor,
    ) -> None:
        super().__init__(behaviour, spec, copies)
        self.replay, self.explore, self.warming = replay, explore, False
        self.random, self.chance = RandomPolicy(spec, copies), copies.noise("explore", 1)

    @contextmanager
    def at_random(self) -> Iterator[None]:
        """Inside, every action is random and the model is not asked."""
        self.warming = True
        yield
        self.warming = False

    def begin(self, obs: Tensor) -> None:
        super().begin(obs)
        self.replay.begin(obs, self.first > 0)

    def act(self, obs: Tensor, step: Tensor) -> Tensor:
        action = self.random(step)
        if self.warming:
            return action
        explores = self.chance.uniform(step)[:, 0] < self.explore
        return torch.where(per_member(explores, action), action, self.policy(obs, step))

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        self.watch(t)
        self.replay.add(t)
        return t.reward


def _by_copy(x: Tensor) -> Tensor:
    """(P, ..., copies) → (P·copies, ...)."""
    return x.movedim(-1, 1).flatten(0, 1).contiguous()
