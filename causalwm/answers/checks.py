"""Tables that say how far a log's model can be trusted. Each is a list of rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from causalwm.answers.advisor import Advisor
from causalwm.answers.support import SAMPLE, evenly

Rows = list[dict[str, Any]]
AVERAGED = 500  # logged rows, for an average effect
Z = 1.96


def accuracy(advisor: Advisor) -> Rows:
    """Each outcome's root mean square error on the held-out rows, by fits that never saw them.

    "Nothing changes" predicts the mean reward. `coverage` is that of 95% intervals for one outcome.
    """
    data, responses, fit = advisor.data, advisor.responses, advisor.responses.fit

    def taken(index: Tensor) -> tuple[Tensor, ...]:
        s, a, r, next_s, _ = (x[0] for x in data.take(index[None]))
        seen = (~data.unseen[index, None]).expand(-1, len(fit.noise) - 1)
        x = F.pad(torch.cat([s, a], 1).double(), (1, 0), value=1)
        return s, a, x, responses.changes(s, next_s, r), F.pad(seen, (0, 1), value=True)

    *_, x, y, counts = taken(evenly(data.train_size, 5 * SAMPLE, data.device))
    gram = torch.stack([x.T @ (x * counts[:, [j]]) for j in (0, -1)])
    gram.diagonal(0, 1, 2).add_(1e-8)
    linear = torch.linalg.solve(gram, x.T @ (y * counts))
    usual = F.pad(y[:, -1:].mean(0), (y.shape[1] - 1, 0))

    s, a, x, y, counts = taken(torch.arange(data.train_size, data.size, device=data.device))
    model = responses.predict(s, a, fit.trained)[..., 0].T
    error = responses.error(responses.predict(s, a, fit.weights)[..., 1:]).T.hypot(fit.noise)
    guesses = {
        "model": model,
        "linear": x @ torch.cat([linear[0, :, :-1], linear[1, :, -1:]], 1),
        "no_change": usual,
    }

    def mean(values: Tensor) -> Tensor:
        return (values * counts).sum(0) / counts.sum(0)

    units = advisor.units[advisor.columns]
    columns = {f"{k}_error": mean((y - x).square()).sqrt() * units for k, x in guesses.items()}
    columns["coverage"] = mean(((y - model).abs() <= Z * error).double())
    return [
        {"outcome": title} | {k: x[head].item() for k, x in columns.items()}
        for head, title in advisor.outcomes().items()
    ]


def variation(advisor: Advisor) -> Rows:
    """Each action's deviation, the part of it that the state does not explain on held-out rows,
    and how often it changed from one row to the next. A label counts as 0 or 1."""
    data, log, actions = advisor.data, advisor.log, advisor.actions
    held, values = data.held_out(), log.values()[1]
    left = (held.a[0] - advisor.responses.usual(held.s[0])).square().mean(0).cpu().numpy()
    whole = advisor.responses.sample.a[0].var(0, correction=0).cpu().numpy()
    rows = []
    for i, (name, span) in enumerate(zip(actions.names, actions.spans, strict=True)):
        x, total = values[:, i], whole[span].sum()
        share = min(1.0, float(left[span].sum() / total) ** 0.5) if total else 0.0
        deviation = np.nan if name in actions.labels else float(x.std(dtype=float))
        moves = int((x[1:] != x[:-1]).sum())
        row = {"action": name, "deviation": deviation, "given_state": deviation * share}
        rows.append(row | {"share": share, "changes": moves})
    return rows


def effects(advisor: Advisor, varied: Rows) -> Rows:
    """Of one more unit of each input, or of each label in place of the first, on each outcome a
    step later, averaged over logged rows. `clear` allows for how many outcomes are looked at."""
    responses, outcomes, rows = advisor.responses, advisor.outcomes(), list[dict[str, Any]]()
    inputs = {"action": advisor.actions, "state": advisor.states}
    tests = {role: max(1, len(outcomes) * len(kind.owner)) for role, kind in inputs.items()}
    for role, title, pair, apart in _contrasts(advisor, varied):
        first, second = (responses.average(*advisor.scaled(*x)) for x in pair)
        change, units = second - first, advisor.units[advisor.columns] / (apart or 1)
        error = responses.error(change[:, 1:]) * units if apart else units + torch.inf
        for head, outcome in outcomes.items():
            effect = (change[head, 0] * units[head]).item() if apart else np.nan
            half, clear = (
                error[head].item() * responses.width(x) for x in (0.05, 0.05 / tests[role])
            )
            low, high = (effect - half, effect + half) if apart else (-np.inf, np.inf)
            found = {"effect": effect, "low": low, "high": high, "clear": int(abs(effect) > clear)}
            rows.append({"role": role, "input": title, "outcome": outcome} | found)
    return rows


def _contrasts(advisor: Advisor, varied: Rows) -> Iterator[tuple[str, str, list, float]]:
    """Two versions of some logged (states, actions), and how many units apart they are."""
    count, variables = len(advisor.states.names), advisor.states + advisor.actions
    rows = evenly(len(advisor.log), AVERAGED, torch.device("cpu")).numpy()
    x = np.hstack(advisor.log.values(rows)[:2]).astype(float)
    for i in np.roll(range(x.shape[1]), -count):
        name, role = variables.names[i], "action" if i >= count else "state"
        spread = varied[i - count]["given_state"] if i >= count else x[:, i].std() / 4
        step = max(spread, (advisor.high[i] - advisor.low[i]) / 1000)
        labels = variables.labels.get(name)
        options = (
            [(f"{name}={label}", 0, k, 1.0) for k, label in enumerate(labels) if k]
            if labels
            else [(name, x[:, i] - step, x[:, i] + step, 2 * step)]
        )
        for title, *values, apart in options:
            pair = []
            for value in values:
                moved = x.copy()
                moved[:, i] = value
                pair.append([moved[:, :count], moved[:, count:]])
            yield role, title, pair, apart
