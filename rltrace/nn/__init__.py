"""Layers with a population axis: inputs are (P, ..., D), and each member has its own weights."""

from rltrace.nn.layers import MLP, Conv, Encoder, Features, Linear, one_hot, sparsify
from rltrace.nn.normalise import RunningMoments
from rltrace.nn.tiles import BinaryLinear, Table, Tiles

__all__ = [
    "MLP",
    "BinaryLinear",
    "Conv",
    "Encoder",
    "Features",
    "Linear",
    "RunningMoments",
    "Table",
    "Tiles",
    "one_hot",
    "sparsify",
]
