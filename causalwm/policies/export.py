"""A policy as a program that needs only PyTorch, in the units of its data."""

import json
from pathlib import Path

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from causalwm.models import Scaled
from causalwm.policies.actor import Actor
from rltrace.core.folder import replacing


class Exported(nn.Module):
    """States (rows, variables) → the most likely actions (rows, variables), all float32.

    A label is its position among the labels.
    """

    def __init__(self, actor: Actor, data: Scaled, member: int) -> None:
        super().__init__()
        weights = actor.weights[member, 0].detach().cpu().split([a * b for a, b in actor.shapes])
        self.layers = nn.ParameterList(
            nn.Parameter(x.float().view(shape).clone(), False)
            for x, shape in zip(weights, actor.shapes, strict=True)
        )
        (states, self.actions), space = data.variables, data.action_space
        low, high = (space.low, space.high) if isinstance(space, Box) else ([0] * actor.size,) * 2
        self.owner, self.position, self.labelled = (
            nn.Buffer(torch.tensor(x)) for x in (states.owner, states.position, states.labelled)
        )
        self.mean, self.spread, self.low, self.high = (
            nn.Buffer(torch.as_tensor(x).float().cpu())
            for x in (data.mean, data.spread.where(data.spread > 0, torch.inf), low, high)
        )

    def forward(self, states: Tensor) -> Tensor:
        x = states[:, self.owner]
        x = (torch.where(self.labelled, (x == self.position).float(), x) - self.mean) / self.spread
        *hidden, weight, bias = self.layers
        for inner, shift in zip(hidden[::2], hidden[1::2], strict=True):
            x = (x @ inner.T + shift.T).relu()
        x = (x @ weight.T + bias.T)[:, : len(self.low)]
        numbers = torch.lerp(self.low, self.high, (x.tanh() + 1) / 2)
        columns = [
            x[:, span].argmax(1).float() if i in self.actions.groups else numbers[:, span.start]
            for i, span in enumerate(self.actions.spans)
        ]
        return torch.stack(columns, 1)


def export(actor: Actor, data: Scaled, member: int, path: Path) -> None:
    """`variables.json` inside the file has the names in order, and the labels."""
    states, actions = data.variables
    example = torch.zeros(2, len(states.names), device="cpu")
    rows = {0: torch.export.Dim("rows")}
    program = torch.export.export(Exported(actor, data, member), (example,), dynamic_shapes=(rows,))
    names = {
        "state": states.names,
        "action": actions.names,
        "labels": states.labels | actions.labels,
    }
    with replacing(path) as draft, draft.open("wb") as file:
        torch.export.save(program, file, extra_files={"variables.json": json.dumps(names)})
