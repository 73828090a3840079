"""Figures of what a world model has learned, for one member."""

from collections.abc import Mapping

import torch
from matplotlib.figure import Figure
from torch import Tensor

from causalwm.data.replay import Window
from causalwm.models.rssm import State
from causalwm.models.world import WorldModel
from rltrace.core import figures
from rltrace.core.job import Metrics

LENGTH, CONTEXT = 25, 7  # steps shown, and how many of them a prediction sees
FRAMES, COLUMNS = slice(0, None, 3), 8  # the steps shown of pictures, and variables of vectors
BLOCKS = ("controlled, rewarded", "rewarded", "controlled", "neither")


@torch.no_grad()
def sequences(world: WorldModel, window: Window, member: int) -> dict[str, Figure]:
    """From the one of `window`'s sequences that stays longest in its first episode."""
    belief = world.observe(window, world.rssm.initial(window.obs.shape[2]))
    unbroken = (1 - window.first[member, 1:LENGTH]).cumprod(0).sum(0)
    steps, column = 1 + int(unbroken.max()), int(unbroken.argmax())
    h, z = (x[..., :steps, column, None] for x in belief.state)
    known = min(CONTEXT, (steps + 1) // 2)

    def shown(target: Tensor) -> Tensor:
        return world.coder.restore(target)[member].cpu()

    if world.image:
        observed = window.obs[member, :steps, column].cpu()
    else:
        observed = shown(belief.target.unflatten(1, window.obs.shape[1:3])[:, :steps, column])
    actions = window.action[:, :, known:steps, column, None]
    predicted = _open_loop(world, State(h[..., :known, :], z[..., :known, :]), actions)
    alone = {
        f"only block {i + 1} moves\n({BLOCKS[i]})": shown(world.decode(_frozen(world, h, z, i)))
        for i in range(world.blocks * (world.blocks > 1))
    }
    rows = {
        "reconstruction": {"reconstructed": shown(world.decode(State(h, z)))},
        "open_loop": {f"predicted from\nsteps 0 to {known - 1}": shown(world.decode(predicted))},
        "blocks": alone,
    }
    return {name: _draw(world, {"observed": observed} | x) for name, x in rows.items() if x}


def _open_loop(world: WorldModel, past: State, actions: Tensor) -> State:
    """`past`, followed by the prior's means."""
    states = [State(h, z) for h, z in zip(past.h.unbind(-2), past.z.unbind(-2), strict=True)]
    for action in actions.unbind(2):
        never, weights = torch.zeros_like(action[:, :1]), world.rssm.transition_weights()
        h, _, prior = world.rssm.predict(states[-1], action, never, weights)
        states.append(State(h, prior.mean))
    return State(*(torch.stack(x, -2) for x in zip(*states, strict=True)))


def _frozen(world: WorldModel, h: Tensor, z: Tensor, moving: int) -> State:
    """All blocks but one held at their first step."""
    still = State(*(x[..., :1, :].expand_as(x).clone() for x in (h, z)))
    own = slice(*world.rssm.ends[moving : moving + 2])
    still.h[:, moving], still.z[:, own] = h[:, moving], z[:, own]
    return still


def _draw(world: WorldModel, rows: Mapping[str, Tensor]) -> Figure:
    """Each of `rows` is (T, D)."""
    if world.image:
        return _strips({k: x.unflatten(1, world.image) / world.peak for k, x in rows.items()})
    count = min(COLUMNS, rows["observed"].shape[1])
    figure, panels = figures.panels(count, max(2.4, 6 / count), 3, shared=False)
    for j, axes in enumerate(panels):
        for name, x in rows.items():
            style = {"color": "0.75", "lw": 4} if name == "observed" else {}
            axes.plot(x[:, j], label=None if j else name.replace("\n", " "), **style)  # type: ignore[arg-type]
        axes.set(xlabel="step", title=f"variable {j}")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _strips(rows: Mapping[str, Tensor]) -> Figure:
    steps = range(len(rows["observed"]))[FRAMES]
    figure = Figure((2.6 + 1.1 * len(steps), 0.4 + 1.1 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(steps), squeeze=False)
    for panels, (name, x) in zip(grid, rows.items(), strict=True):
        x = x.nan_to_num().clamp(0, 1)
        for axes, t in zip(panels, steps, strict=True):
            picture = x[t] if x.shape[3] == 3 else x[t].amax(2)
            axes.imshow(picture.numpy(), "gray", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[], title=f"step {t}" * (name == "observed"))
        panels[0].set_ylabel(name, rotation=0, ha="right", va="center")
    return figure


def matrices(found: Metrics, member: int) -> Figure:
    """The R² of each block from each block."""
    sides = {
        "complete": ("from learned block", "of true block"),
        "pure": ("from true block", "of learned block"),
        "with_memory": ("from learned block and its memory", "of true block"),
        "true": ("from true block", "of true block"),
    }
    figure, panels = figures.panels(len(sides), 3.2, 3.3, shared=False)
    for axes, (name, (reads, predicts)) in zip(panels, sides.items(), strict=True):
        r2 = found[name][member].cpu()
        axes.imshow(r2.numpy(), "Blues", vmin=0, vmax=1.3)
        for i, row in enumerate(r2.tolist()):
            for j, x in enumerate(row):
                axes.text(j, i, f"{x:.2f}", ha="center", va="center")
        axes.set_yticks(range(len(r2)), map(str, range(1, len(r2) + 1)))
        axes.set_xticks(range(r2.shape[1]), map(str, range(1, r2.shape[1] + 1)))
        axes.set(ylabel=reads, xlabel=f"R² {predicts}")
    return figure
