"""The offline data set, its file, and the sources that `dataset=` chooses from."""

from causalwm.data.dataset import Dataset
from causalwm.data.own import File, Minari, Own
from causalwm.data.shifted import Shifted
from causalwm.data.sources import Drawn, Expert, Logged, Medium, Random, Replay
from causalwm.data.thornton import Thornton

__all__ = [
    "Dataset",
    "Drawn",
    "Expert",
    "File",
    "Logged",
    "Medium",
    "Minari",
    "Own",
    "Random",
    "Replay",
    "Shifted",
    "Thornton",
]
