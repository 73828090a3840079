"""The verdict on a user's log and its model: scores, files, figures and a few lines of text."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

from causalwm.answers import checks
from causalwm.answers.advisor import Advisor
from causalwm.answers.checks import Rows
from causalwm.answers.curves import response_curves
from causalwm.answers.responses import Fit
from causalwm.answers.support import Support
from causalwm.data import Dataset
from causalwm.discovery.doubts import MOVES, OWN_SHARE
from causalwm.models import MaskedDynamics
from rltrace.core.folder import replacing
from rltrace.core.job import Metrics
from rltrace.core.tables import aligned, write_csv

log = logging.getLogger(__name__)

SHOWN = 12  # rows of each table in the text


class Verdict(nn.Module):
    """A judge of the last model stage. It keeps each member's `Fit` for later what-ifs.

    `best` gives the member that the files and figures are about.
    """

    def __init__(self, data: Dataset, support: Support, best: Callable[[], int]) -> None:
        super().__init__()
        self.log, self.outside, self.best = data, (support,), best
        self.fits: list[Fit] = []

    def advisor(self, model: MaskedDynamics, member: int) -> Advisor:
        return Advisor(self.log, model, self.outside[0], member, self.fits[member])

    def scores(self, model: MaskedDynamics) -> Metrics:
        self.fits, scores = [], []
        for member in range(len(model.mask)):
            advisor = Advisor(self.log, model, self.outside[0], member, None)
            self.fits.append(advisor.responses.fit)
            scores.append(_summary(checks.accuracy(advisor)))
        return {k: torch.tensor([x[k] for x in scores], device="cpu") for k in scores[0]}

    def report(self, model: MaskedDynamics, folder: Path) -> dict[str, Figure]:
        advisor = self.advisor(model, self.best())
        if not advisor.responses.fit.weights.isfinite().all():  # it diverged
            return {}
        accuracy, varied = checks.accuracy(advisor), checks.variation(advisor)
        effects = checks.effects(advisor, varied)
        for name, rows in {"accuracy": accuracy, "variation": varied, "effects": effects}.items():
            write_csv(folder / f"{name}.csv", rows)
        held = advisor.data.size - advisor.data.train_size
        text = "\n\n".join(
            [_on_accuracy(accuracy, held), _on_variation(varied), _on_effects(effects)]
        )
        with replacing(folder / "verdict.txt") as draft:
            draft.write_text(f"The log: {self.log.summary()}\n\n{text}\n", encoding="utf-8")
        log.info(f"\n{text}\n\nThis verdict: {folder / 'verdict.txt'}")
        return response_curves(advisor, effects)

    def get_extra_state(self) -> list[list[Any]]:
        return list(map(list, self.fits))

    def set_extra_state(self, state: list[list[Any]]) -> None:
        device = self.outside[0].data.device
        self.fits = [Fit(w.to(device), t.to(device), n.to(device), b) for w, t, n, b in state]


def _summary(accuracy: Rows) -> dict[str, float]:
    """Geometric means of the errors' ratios over the outcomes, and the mean coverage."""
    keys = "model_error", "no_change_error", "linear_error", "coverage"
    rows = [[x[k] for k in keys] for x in accuracy if x["no_change_error"] > 0]
    *errors, coverage = np.array(rows or [[math.nan] * len(keys)]).T
    model, no_change, linear = np.exp(np.log(np.add(errors, 1e-12)).mean(1)).tolist()
    ratios = {"error_vs_no_change": model / no_change, "error_vs_linear": model / linear}
    return ratios | {"coverage": float(coverage.mean())}


def _table(title: str, header: list[str], rows: list[list[Any]], file: str) -> str:
    cells = [
        [f"{x:.3g}".replace("nan", "-") if isinstance(x, float) else str(x) for x in row]
        for row in rows
    ]
    more = [f"… and {len(rows) - SHOWN:,} more, in {file}.csv"] * (len(rows) > SHOWN)
    return "\n  ".join([title, *aligned([header, *cells[:SHOWN]]), *more])


def _on_accuracy(rows: Rows, held: int) -> str:
    def note(x: dict[str, Any]) -> str:
        if not x["model_error"] < x["no_change_error"]:
            return "no better than assuming no change: do not rely on it"
        if x["model_error"] > 1.1 * x["linear_error"]:
            return "a linear model does better"
        return "its intervals are too narrow" if x["coverage"] < 0.85 else ""

    keys = "outcome", "model_error", "linear_error", "no_change_error"
    cells = [[*(x[k] for k in keys), f"{x['coverage']:.0%}", note(x)] for x in rows]
    header = ["outcome", "model", "linear", "no change", "in 95% interval", ""]
    return _table(
        f"Typical error of one step, on {held:,} held-out rows:", header, cells, "accuracy"
    )


def _on_variation(rows: Rows) -> str:
    def note(x: dict[str, Any]) -> str:
        if not x["changes"]:
            return "it never varied: the log cannot tell what it does"
        if x["changes"] < MOVES:
            return "so few changes that the log cannot tell much"
        steered = x["share"] ** 2 < OWN_SHARE
        return "the state all but sets it: the log cannot tell what others would do" * steered

    keys = "action", "deviation", "given_state"
    cells = [[*map(x.get, keys), f"{x['share']:.0%}", f"{x['changes']:,}", note(x)] for x in rows]
    header = ["action", "deviation", "given the state", "share", "changes", ""]
    return _table("How much each action varied:", header, cells, "variation")


def _on_effects(rows: Rows) -> str:
    def word(x: dict[str, Any]) -> str:
        if not x["clear"]:
            return "cannot tell the sign"
        return "raises it" if x["effect"] > 0 else "lowers it"

    own = sorted((x for x in rows if x["role"] == "action"), key=lambda x: -x["clear"])
    cells = [
        [x["input"], x["outcome"], x["effect"], f"{x['low']:.3g} to {x['high']:.3g}", word(x)]
        for x in own
    ]
    title = "Average effect of one more unit, or of a label in place of the first, a step later:"
    table = _table(title, ["action", "outcome", "effect", "95% interval", ""], cells, "effects")
    proviso = "These hold only if the states include all that drove both actions and outcomes."
    return f"{table}\n  {proviso}"
