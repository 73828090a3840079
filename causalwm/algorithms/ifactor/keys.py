"""IFactor's keys, and their usual values for each kind of task."""

from typing import Any

from pydantic import model_validator

from causalwm.envs import DistractorCartPole, FactoredSynthetic
from causalwm.learners.latent import FitKeys
from causalwm.policies.latent import BehaviourKeys
from rltrace.core.settings import Count, Fraction
from rltrace.envs.base import Spec


class Keys(FitKeys, BehaviourKeys):
    """A key that is left out, or is `None`, takes the value that `usual` has for the task."""

    warmup: Count = 4000  # steps of random actions
    pretrain: Count = 1000  # updates of the model alone
    restarts: Count = 1
    envs: Count = 8  # copies of the environment for each member
    updates: Count = 1  # for each step that they take together
    buffer: Count = 1_000_000
    explore: Fraction = 0.05
    eval_episodes: Count = 10

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {k: x for k, x in values.items() if x is not None or k not in cls.model_fields}


Values = dict[str, Any]

STATES: Values = {"steps": 30_000, "anneal": 1.0}

PICTURES: Values = {"steps": 50_000, "warmup": 2500, "envs": 4, "buffer": 200_000}
PICTURES |= {"latent": (12, 12, 4, 8), "batch": 16, "obs_weight": 1.0, "reward_weight": 30.0}
PICTURES |= {"beta1": 0.3, "beta2": 0.3, "beta3": 0.15, "beta4": 0.15}

SYNTHETIC: Values = {"steps": 150_000, "warmup": 100_000, "envs": 100, "pretrain": 8000}
SYNTHETIC |= {"latent": (2, 2, 2, 2), "memory": 0, "hidden": 32, "restarts": 5}
SYNTHETIC |= {"batch": 64, "length": 4, "context": 1, "lr": 0.02, "lr_decay": 0.03}
SYNTHETIC |= {"obs_weight": 20.0, "reward_weight": 20.0, "mi_action": 0.4, "same_units": True}

CARTPOLE: Values = {"steps": 48_000, "warmup": 16_000, "envs": 16, "pretrain": 2000}
CARTPOLE |= {"latent": (2, 2, 1, 4), "memory": 0, "restarts": 3, "critic_lr": 0.002}
CARTPOLE |= {"beta1": 0.5, "beta2": 0.5, "beta3": 0.15, "beta4": 0.15}

PIXEL_CARTPOLE = CARTPOLE | {"steps": 176_000, "buffer": 200_000, "lr": 0.005}
PIXEL_CARTPOLE |= {"latent": (6, 6, 1, 4), "code": 8, "reward_weight": 200.0}
PIXEL_CARTPOLE |= {"beta1": 0.32, "beta2": 0.32, "beta3": 0.2, "beta4": 0.2}
PIXEL_CARTPOLE |= {"temperature": 0.5, "entropy": 0.002, "actor_lr": 0.002, "anneal": 0.2}


def usual(env: object, spec: Spec) -> Values:
    """The budget in `steps`, and the keys that differ from the classes' defaults."""
    values = PICTURES if spec.image else STATES
    if isinstance(env, FactoredSynthetic):
        values = SYNTHETIC
    if isinstance(env, DistractorCartPole):
        values = PIXEL_CARTPOLE if env.pixels else CARTPOLE
    return {"gamma": spec.gamma, **values}
