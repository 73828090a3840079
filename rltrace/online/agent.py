"""The interface of an agent that learns step by step."""

import torch
from torch import Tensor, nn

from rltrace.core.population import Population
from rltrace.envs import Transition
from rltrace.optim import TDLambda


class Agent(nn.Module):
    """P independent learners.

    All state is parameters and buffers with P first, changed in place, with no branch on their
    values: that is what lets a step be compiled, checkpointed and run in blocks.
    """

    predicts = False  # evaluates a fixed policy, and can be scored against its values
    ticks_per_step = 1.0  # a rough count, to judge whether compiling pays
    separable = True  # whether any block of its members can take a step without the others

    def __init__(self, population: Population) -> None:
        super().__init__()
        # While busy, a member goes over stored steps and its environment waits.
        self.busy = nn.Buffer(population.zeros(dtype=torch.bool))
        self.optimizers: list[TDLambda] = []

    def begin(self, obs: Tensor) -> None:
        """Start episodes from `obs`, forgetting any that were open."""
        for optimizer in self.optimizers:
            optimizer.reset()

    def act(self, obs: Tensor, step: Tensor) -> Tensor:
        """The action while learning. `step` (P,) counts a member's steps, and keys its draws."""
        return self.policy(obs, step)

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        """An action of the policy as it stands."""
        raise NotImplementedError

    def watch(self, t: Transition) -> None:
        """With learning off, see what an action led to."""

    def value(self, obs: Tensor) -> Tensor:
        """The estimated return from `obs`."""
        raise NotImplementedError

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        """Update, and return a number the size of the values, (P,), to watch for divergence."""
        raise NotImplementedError

    def own(self, optimizer: TDLambda) -> TDLambda:
        """Count an optimizer's tensors as part of this agent's state."""
        for name, parameter in self.named_parameters():
            for key, tensor in optimizer.state.get(parameter, {}).items():
                self.register_buffer(f"{name}.{key}".replace(".", "_"), tensor)
        self.optimizers.append(optimizer)
        return optimizer

    def differentiate(self, value: Tensor) -> None:
        """Give each member's weights the gradient of its own `value`, (P,)."""
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        value.sum().backward()


class Frozen(Agent):
    """Acts as another agent would, and learns nothing."""

    def __init__(self, population: Population, agent: Agent, greedy: bool) -> None:
        super().__init__(population)
        self.agent, self.greedy, self.separable = agent, greedy, agent.separable

    def act(self, obs: Tensor, step: Tensor) -> Tensor:
        return self.agent.policy(obs, step + 2**31, self.greedy)  # draws training never used

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        self.agent.watch(t)
        return t.reward
