"""Score a world model's blocks against an environment's hidden state, under random actions."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from causalwm.envs import Factored
from causalwm.evaluation.blocks import matrix
from causalwm.models.rssm import State
from causalwm.models.world import WorldModel
from rltrace.core.job import Metrics
from rltrace.core.population import Population
from rltrace.envs.tensor import TensorBatch
from rltrace.nn import Encoder
from rltrace.online.policies import RandomPolicy

COPIES, STEPS = 100, 100  # half of the copies fit each regression, and half score it


@torch.no_grad()
def identify(world: WorldModel, env: Factored, population: Population) -> Metrics:
    """R², members first. A matrix has a row for each block that a regression reads.

    `complete`: learned → true, and `pure`: true → learned, of the posterior means.
    `with_memory`: as `complete`, from each block's h too.
    `seen`: from the blocks that the critic reads to true blocks 1 and 2 together, 3, and 4; in a
    second row with their h too. `true`: true → true, which shows how far the blocks go together.
    """
    state, truth = _filtered(world, env, population)
    true = [truth[:, list(columns)] for columns in env.blocks]
    groups, rssm = [torch.cat(true[:2], 1), *true[2:]], world.rssm
    members = []
    for h, z in zip(state.h.nan_to_num(), state.z.nan_to_num(), strict=True):
        learned = list(z.T.split(rssm.sizes, 1))
        whole = [torch.cat([x, memory.T], 1) for x, memory in zip(learned, h, strict=True)]
        seen = [torch.cat(x[: rssm.wiring.rewarded], 1) for x in (learned, whole)]
        complete = matrix(learned, true)
        scores = {"complete": complete, "pure": matrix(true, learned), "seen": matrix(seen, groups)}
        members.append(scores | {"with_memory": matrix(whole, true) if rssm.memory else complete})
    stacked = {name: torch.stack([m[name] for m in members]) for name in members[0]}
    return stacked | {"true": matrix(true, true).expand(len(members), -1, -1)}


def summary(found: Metrics) -> Metrics:
    """The columns of results.csv."""
    (relevant, _, distractor), (_, _, remembered) = found["seen"].permute(1, 2, 0)
    scores = {
        "relevant_r2": relevant,
        "distractor_r2": distractor,
        "distractor_r2_memory": remembered,
    }
    if found["complete"].shape[1] != 4:
        return scores
    ways = {"": found["complete"].diagonal(0, 1, 2), "_pure": found["pure"].diagonal(0, 1, 2)}
    both = torch.cat(list(ways.values()), 1)
    each = {f"block{i + 1}_r2{way}": x[:, i] for way, x in ways.items() for i in range(4)}
    return {"block_r2_min": both.amin(1), "block_r2_mean": both.mean(1), **scores, **each}


def rows(found: Metrics, population: Population) -> Iterator[dict[str, Any]]:
    """The rows of block_r2.csv: one for each member, matrix, and block that a regression reads."""
    for i, member in enumerate(population.members()):
        for name in ("complete", "pure", "with_memory", "true"):
            for block, scores in enumerate(found[name][i].tolist(), 1):
                cells = {f"to_{j}": x for j, x in enumerate(scores, 1)}
                yield {**member, "matrix": name, "from": block, **cells}


def _filtered(world: WorldModel, env: Factored, population: Population) -> tuple[State, Tensor]:
    """Posterior means, (P, ·, N), and true states, (N, D), with each copy's steps together."""
    copies = Population(range(COPIES), None, population.device, population.dtype)
    batch = TensorBatch(env, copies, "identify")
    policy, encode = RandomPolicy(batch.spec, copies), Encoder(copies, batch.spec.actions)
    state, first, steps = world.rssm.initial(COPIES), copies.zeros() + 1, []
    for _ in range(STEPS):
        row = batch.obs, encode(batch.action).T, first
        state = world.filter(state, *(x.expand(population.size, *x.shape) for x in row))
        steps.append((*state, batch.state.T.clone()))
        batch.send(policy(batch.steps), torch.ones_like(batch.active))
        first = batch.receive().done.to(first)
    h, z, truth = (torch.stack(x, -1).flatten(-2) for x in zip(*steps, strict=True))
    return State(h, z), truth.T
