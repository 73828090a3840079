"""What agents that learn while they act have in common: the interaction loop and its scores."""

from rltrace.online.agent import Agent
from rltrace.online.training import OnlineRecipe, OnlineTraining
from rltrace.online.values import Control, Traced, TracedControl, ValueAgent, ValueRecipe

__all__ = [
    "Agent",
    "Control",
    "OnlineRecipe",
    "OnlineTraining",
    "Traced",
    "TracedControl",
    "ValueAgent",
    "ValueRecipe",
]
