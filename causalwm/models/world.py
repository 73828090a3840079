"""A world model: an RSSM between an encoder and the heads that predict what is seen and paid."""

from typing import Annotated, NamedTuple

import numpy as np
from gymnasium.spaces import Box, flatdim
from pydantic import Field
from torch import Tensor, nn

from causalwm.data.replay import Window
from causalwm.models.coders import Coder, Scale, Vectors
from causalwm.models.rssm import RSSM, WIRINGS, Gaussian, State, WiringName
from causalwm.models.vision import Coded, Layout, Pictures
from rltrace.core.population import Population
from rltrace.core.settings import Count, Settings, Whole
from rltrace.envs.base import Spec
from rltrace.nn import Networks, normed_silu


class ModelKeys(Settings):
    """`latent` and `memory` are for each of four blocks; the `single` wiring has their sums."""

    wiring: WiringName = "factored"
    latent: Annotated[tuple[Count, ...], Field(min_length=4, max_length=4)] = (8, 8, 4, 4)
    memory: Whole = 16
    hidden: Count = 64
    decode_memory: bool = False
    same_units: bool = False  # whether a vector's entries are all scaled alike
    min_std: Annotated[float, Field(gt=0)] = 0.01
    patch: Count = 8
    channels: Annotated[tuple[Count, ...], Field(min_length=1)] = (16,)
    blobs: Whole = 32  # that the decoder draws; with 0 it is the encoder backwards
    code: Whole = 0  # if not 0, pictures are first autoencoded into this many numbers


class Belief(NamedTuple):
    """A window, filtered."""

    state: State
    prior: Gaussian
    posterior: Gaussian
    target: Tensor  # the observations as the decoder should give them, (P, T·B, ...)


class WorldModel(nn.Module):
    """The decoder reads every block; the reward and the continuation only the rewarded ones."""

    def __init__(self, keys: ModelKeys, spec: Spec, population: Population) -> None:
        super().__init__()
        self.image = spec.image
        wiring, hidden, self.reads_memory = WIRINGS[keys.wiring], keys.hidden, keys.decode_memory
        self.blocks = len(wiring.parents)
        sizes = keys.latent if self.blocks > 1 else [sum(keys.latent)]
        self.actions, memory = flatdim(spec.actions), keys.memory * 4 // self.blocks
        self.rssm = RSSM(population, wiring, sizes, self.actions, memory, hidden, keys.min_std)
        width, space = self.rssm.width(self.blocks, self.reads_memory), spec.observations
        self.coder: Coder
        if spec.image:
            assert isinstance(space, Box)
            layout = Layout(spec.image, keys.patch, keys.channels)
            self.peak = 255 if space.dtype == np.uint8 else 1
            sizes = keys.code or width, hidden, keys.blobs, keys.code or hidden
            self.coder = pictures = Pictures(population, layout, self.peak, *sizes)
            if keys.code:
                self.coder = Coded(population, pictures, keys.code, width, hidden)
        else:
            self.coder = Vectors(population, space, width, hidden, keys.same_units)
        sizes = [self.rssm.width(wiring.rewarded, self.reads_memory), hidden, 1]
        self.heads = Networks(population, 2, sizes, "heads", normed_silu)
        self.rewards = Scale(population, 1)
        self.reward_range = nn.Buffer(population.zeros(2))  # of those learned from, and 0

    def fit_scales(self, window: Window) -> None:
        self.coder.fit(window.obs.flatten(1, 2))
        self.rewards.fit(window.reward.flatten(1)[..., None])

    def observe(self, window: Window, state: State, normal: Tensor | None = None) -> Belief:
        """Filter on from `state`; without draws (P, S, T, B), by the posterior means."""
        length, batch = window.obs.shape[1:3]
        target = self.coder.target(window.obs.flatten(1, 2))
        e = self.coder.encode(target)[:, 0].unflatten(2, (length, batch))
        if normal is None:
            normal = e.new_zeros(len(e), self.rssm.ends[-1], length, batch)
        action, first = window.action[:, :, :length], window.first[:, None, :length]
        return Belief(*self.rssm.observe(state, action, first, e, normal), target)

    def filter(self, state: State, obs: Tensor, action: Tensor, first: Tensor) -> State:
        """One step by the posterior means, from (P, B, D), (P, A, B) and (P, B)."""
        first = first[:, None]
        window = Window(obs[:, None], action[:, :, None], first, first, first)  # no reward is read
        return State(*(x[..., 0, :] for x in self.observe(window, state).state))

    def decode(self, state: State) -> Tensor:
        """The mean of p(o | all blocks), in the form of `Belief.target`."""
        features = self.rssm.features(state, self.blocks, self.reads_memory)
        return self.coder.decode(features.flatten(3))

    def outcome(self, state: State) -> tuple[Tensor, Tensor]:
        """The scaled reward on arriving in `state`, and the log-odds that the episode goes on."""
        features = self.rssm.features(state, self.rssm.wiring.rewarded, self.reads_memory)
        reward, going = self.heads.columns(features)[:, :, 0].unbind(1)
        return reward, going + 3  # at first, most do

    def scaled(self, reward: Tensor) -> Tensor:
        return self.rewards(reward.flatten(1)[..., None]).view(reward.shape)

    def unscaled(self, reward: Tensor) -> Tensor:
        return self.rewards.undo(reward.flatten(1)[..., None]).view(reward.shape)
