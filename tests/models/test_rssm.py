"""Who can reach whom, by Jacobians. Each zero has a control beside it that is not zero."""

import pytest
import torch
from gymnasium.spaces import Box
from helpers import EXACT, randn
from torch.autograd.functional import jacobian
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from causalwm.algorithms.ifactor.keys import Keys
from causalwm.data.replay import Window
from causalwm.models.rssm import Gaussian, State
from causalwm.models.world import WorldModel
from causalwm.policies.latent import Behaviour
from rltrace.core.population import Population
from rltrace.envs.base import Spec

SIZES, MEMORY = (2, 3, 1, 2), 3
SPEC = Spec(Box(-1, 1, (5,)), Box(-1, 1, (2,)), 10)
ACTION = randn(1, 1, 2, 1, 1)


def agent(wiring="factored", memory=MEMORY):
    """With every weight drawn at random, so that none hides a path by starting at zero."""
    sizes = {"latent": SIZES, "memory": memory, "hidden": 6, "policy_hidden": (6,)}
    keys = Keys(wiring=wiring, decode_memory=True, horizon=4, starts=1, **sizes)
    population = Population([0], dtype=torch.float64)
    world = WorldModel(keys, SPEC, population)
    behaviour = Behaviour(keys, SPEC, population, world)
    for i, weight in enumerate([*world.parameters(), *behaviour.parameters()]):
        weight.data.copy_(0.5 * randn(i, *weight.shape))
    state = State(*(randn(7, *x.shape) for x in world.rssm.initial(1)))
    return world, behaviour, state


def filtered(world, state, action, first=0.0):
    steps = action.shape[2]
    first = torch.full((1, steps, 1), first, dtype=torch.float64)
    window = Window(randn(2, 1, steps, 1, 5), action, first, first, first)
    return world.observe(window, state, randn(3, 1, sum(SIZES), steps, 1))


def reaching(function, state):
    """The blocks, from 1, on whose memory or latent variables the function depends."""
    h, z = (
        x.flatten(0, -1 - y.dim()).abs().sum(0)[0]
        for x, y in zip(
            jacobian(lambda *parts: function(State(*parts)).flatten(), tuple(state)),
            state,
            strict=True,
        )
    )
    return {i + 1 for i, x in enumerate(z.split(SIZES)) if x.sum() + h[i].sum() > 0}


@pytest.mark.parametrize("memory", [0, MEMORY])
@pytest.mark.parametrize("wiring", ["factored", "separate", "denoised"])
def test_blocks_2_and_4_ignore_the_last_action_in_prior_and_posterior(wiring, memory):
    world, _, state = agent(wiring, memory)

    def outputs(action):
        belief = filtered(world, state, action)
        return (
            *belief.prior,
            *belief.posterior,
            belief.state.z,
            F.pad(belief.state.h, (0, 0, 0, 0, 0, 1)),
        )

    *latent, h = jacobian(outputs, ACTION)
    for slopes in latent:
        assert [bool(x.any()) for x in slopes[0].split(SIZES)] == [True, False, True, False]
    assert [bool(x.any()) for x in h[0]] == [memory > 0, False] * 2


@pytest.mark.parametrize(("wiring", "reaches"), [("factored", True), ("denoised", False)])
def test_an_action_reaches_block_2_a_step_later_through_block_1(wiring, reaches):
    world, _, state = agent(wiring)

    def second_step(action):
        return filtered(world, state, torch.cat([action, ACTION], 2)).prior.mean[0, 2:5, 1]

    assert bool(jacobian(second_step, ACTION).any()) == reaches


@pytest.mark.parametrize("steps", [0, 3])
@pytest.mark.parametrize("wiring", ["factored", "separate", "denoised"])
def test_blocks_3_and_4_never_reach_the_reward_the_actor_or_the_critic(wiring, steps):
    world, behaviour, state = agent(wiring)

    def after(head):
        actions = randn(4, 1, 2, steps, 1)
        return reaching(lambda s: head(filtered(world, s, actions).state if steps else s), state)

    assert after(lambda s: torch.stack(world.outcome(s))) == {1, 2}
    assert after(behaviour.value) == {1, 2}
    acting = after(lambda s: behaviour.actor.sample(behaviour.seen(s), None)[0])
    assert acting == ({1} if wiring == "denoised" else {1, 2})
    assert after(world.decode) == {1, 2, 3, 4}


def test_imagining_two_blocks_gives_what_all_four_would():
    world, behaviour, state = agent()
    path, actions, _ = behaviour.imagine(world.rssm.part(state, 2), torch.tensor([0]))
    weights, never = world.rssm.transition_weights(), torch.zeros(1, 1, 1)
    for t, action in enumerate(actions.unbind(2)):
        h, _, prior = world.rssm.predict(state, action, never, weights)
        torch.testing.assert_close(h[:, :2], path.h[..., t + 1, :], **EXACT)
        state = State(h, torch.cat([path.z[:, :, t + 1], prior.mean[:, 5:]], 1))


def test_the_batched_blocks_agree_with_a_network_for_each():
    world, _, (h, z) = agent()
    rssm, action = world.rssm, ACTION[0, :, 0, 0]
    found = rssm.predict(
        State(h, z), ACTION[:, :, 0], torch.zeros(1, 1, 1), rssm.transition_weights()
    )
    parents = [(5, 1), (5, 0), (8, 1), (8, 0)]  # latent variables, and whether the action
    for i, (count, acted) in enumerate(parents):
        x = torch.cat([F.pad(z[0, :count, 0], (0, 8 - count)), acted * action, torch.zeros(1)])
        old = h[0, i, :, 0]
        weight, bias = (part[0, i] for part in rssm.gates.last_layer())
        reset, new, update = (weight @ torch.cat([x, old]) + bias).chunk(3)
        memory = torch.lerp(old, (reset.sigmoid() * new).tanh(), (update - 1).sigmoid())
        outputs = rssm.prior(torch.cat([x, memory]).view(1, 1, 1, -1))[0, i, 0]
        torch.testing.assert_close(found[0][0, i, :, 0], memory, **EXACT)
        torch.testing.assert_close(found[2].mean[0, :, 0].split(SIZES)[i], outputs[: SIZES[i]])


def test_a_first_step_forgets_the_state_and_the_action():
    world, _, state = agent()
    assert reaching(lambda s: filtered(world, s, ACTION, 1.0).state.z, state) == set()
    assert not jacobian(lambda a: filtered(world, state, a, 1.0).state.z, ACTION).any()
    assert reaching(lambda s: filtered(world, s, ACTION).state.z, state) == {1, 2, 3, 4}


def test_the_divergence_is_torchs():
    q, p = (Gaussian(randn(i, 9), randn(i + 2, 9).exp()) for i in (0, 1))
    torch.testing.assert_close(q.divergence(p), kl_divergence(Normal(*q), Normal(*p)))
