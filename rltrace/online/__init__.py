"""What agents that learn while they act have in common: the interaction loop and its scores."""

from rltrace.online.agent import Agent
from rltrace.online.recipe import OffPolicy, OnlineRecipe
from rltrace.online.training import OnlineTraining
from rltrace.online.values import Control, Traced, TracedControl, ValueAgent, ValueRecipe

__all__ = [
    "Agent",
    "Control",
    "OffPolicy",
    "OnlineRecipe",
    "OnlineTraining",
    "Traced",
    "TracedControl",
    "ValueAgent",
    "ValueRecipe",
]
