"""The random walk, the gridworld and Baird's task, whose true values can be solved for."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from gymnasium.spaces import Discrete, flatdim
from pydantic import Field, ValidationInfo, field_validator
from torch import Tensor

from rltrace.core.settings import Count
from rltrace.envs.base import Spec
from rltrace.envs.tensor import Painter, TensorEnvironment


class Tabular(TensorEnvironment):
    """Numbered states and actions. A state that ends an episode when entered is terminal."""

    def true_values(
        self, gamma: float, policy: Sequence[float] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The non-terminal states and their values, from (I − γP)v = r.

        `policy` is a probability for each action, by default uniform.
        """
        states, actions = map(flatdim, self.spec()[:2])
        state, action = torch.cartesian_prod(torch.arange(states), torch.arange(actions)).T
        target, reward, terminated = self.move(state, action)
        chance = torch.tensor(policy or [1 / actions] * actions, dtype=torch.float64)
        moves = chance.new_zeros(states, states)
        moves.index_put_((state, target), chance[action], accumulate=True)
        live = torch.arange(states)[~torch.isin(torch.arange(states), target[terminated])]
        gamma = min(gamma, 1 - 1e-13)  # a policy may circle for ever, unpaid, which is worth 0
        system = torch.eye(len(live)) - gamma * moves[live][:, live]
        return live, torch.linalg.solve(system, (reward.double().view(states, -1) @ chance)[live])

    def layout(self) -> tuple[int, int]:
        """The rows and columns in which the states are drawn."""
        return 1, flatdim(self.spec().observations)

    def painter(self) -> Painter:
        rows, columns = self.layout()
        cells = np.arange(rows * columns).reshape(rows, columns, 1)
        board = np.where((cells // columns + cells % columns) % 2, 0.85, 0.95)
        return lambda state: np.where(cells == state, [0.1, 0.4, 0.8], board), 10


class RandomWalk(Tabular):
    """Sutton and Barto's example 7.1: states 1…`states` in a row, starting from the centre.

    Action 0 goes left and 1 right. Leaving on the left pays −1, on the right +1.
    """

    states: Annotated[int, Field(ge=1, le=2000)] = 19
    max_steps: Count = 1000

    def spec(self) -> Spec:
        length = min(self.max_steps, (self.states + 1) ** 2 // 4)
        return Spec(
            Discrete(self.states + 2),
            Discrete(2),
            self.max_steps,
            gamma=1.0,
            episodes=10,
            episode_steps=length,
        )

    def start(self, uniform: Tensor) -> Tensor:
        return torch.full_like(uniform[:, 0], (self.states + 1) // 2, dtype=torch.int32)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state = (state + 2 * action - 1).clamp(0, self.states + 1)
        left, right = state == 0, state == self.states + 1
        return state, right.float() - left.float(), left | right


class Gridworld(Tabular):
    """Sutton and Barto's example 12.1: an open grid that pays 1 for reaching the goal.

    Cells are (row, column) from the top left, numbered row by row. Actions 0…3 go up, right,
    down and left; a move into the edge stays put.
    """

    rows: Annotated[int, Field(ge=1, le=50)] = 8
    columns: Annotated[int, Field(ge=1, le=50)] = 10
    origin: tuple[int, int] = Field((4, 1), validate_default=True)
    goal: tuple[int, int] = Field((4, 6), validate_default=True)
    max_steps: Count = 1000

    @field_validator("origin", "goal")
    @classmethod
    def _inside(cls, cell: tuple[int, int], info: ValidationInfo) -> tuple[int, int]:
        rows, columns = info.data.get("rows", 50), info.data.get("columns", 50)
        if not (0 <= cell[0] < rows and 0 <= cell[1] < columns):
            raise ValueError(f"expected [row, column] inside the {rows}×{columns} grid")
        if cell == info.data.get("origin"):
            raise ValueError("expected a cell other than the origin")
        return cell

    def spec(self) -> Spec:
        cells = self.rows * self.columns
        return Spec(
            Discrete(cells),
            Discrete(4),
            self.max_steps,
            gamma=0.95,
            headline="steps_per_episode",
            episodes=50,
            episode_steps=2 * cells,
        )

    def start(self, uniform: Tensor) -> Tensor:
        cell = self.origin[0] * self.columns + self.origin[1]
        return torch.full_like(uniform[:, 0], cell, dtype=torch.int32)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        row = state // self.columns + (action == 2).int() - (action == 0).int()
        column = state % self.columns + (action == 1).int() - (action == 3).int()
        row, column = row.clamp(0, self.rows - 1), column.clamp(0, self.columns - 1)
        arrived = (row == self.goal[0]) & (column == self.goal[1])
        return row * self.columns + column, arrived.float(), arrived

    def layout(self) -> tuple[int, int]:
        return self.rows, self.columns


class Baird(Tabular):
    """Baird's counterexample (Sutton and Barto 2018, figure 11.1): seven states and no reward.

    Action a leads to state a. The target policy always takes 6, the book's solid action. Its
    dashed action and that action's six outcomes are actions 0…5 here, so the uniform policy is
    the book's behaviour, with the same ratios: 7 or 0.
    """

    max_steps: Count = 100

    def spec(self) -> Spec:
        features = torch.cat([2 * torch.eye(7), torch.ones(7, 1)], 1)  # v(s) = 2w_s + w_7,
        features[6, 6:] = torch.tensor([1, 2])  # but v(6) = w_6 + 2w_7
        return Spec(
            Discrete(7),
            Discrete(7),
            self.max_steps,
            episodes=100,
            episode_steps=self.max_steps,
            target=(0.0,) * 6 + (1.0,),
            features=(features, torch.tensor([1.0, 1, 1, 1, 1, 1, 10, 1])),
        )

    def start(self, uniform: Tensor) -> Tensor:
        return (7 * uniform[:, 0]).int()

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        never = torch.zeros_like(action, dtype=torch.bool)
        return action.clone(), never.float(), never
