"""Layers with a population axis: inputs are (P, ..., D), and each member has its own weights."""

from rltrace.nn.adam import Adam
from rltrace.nn.layers import MLP, Conv, Encoder, Features, Linear, one_hot, sparsify
from rltrace.nn.networks import Networks, normed_silu
from rltrace.nn.normalise import RunningMoments
from rltrace.nn.tiles import BinaryLinear, Table, Tiles

__all__ = [
    "MLP",
    "Adam",
    "BinaryLinear",
    "Conv",
    "Encoder",
    "Features",
    "Linear",
    "Networks",
    "RunningMoments",
    "Table",
    "Tiles",
    "normed_silu",
    "one_hot",
    "sparsify",
]
