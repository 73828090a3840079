"""The offline data set, its file, and the sources that `dataset=` chooses from."""

from causalwm.data.dataset import Dataset
from causalwm.data.sources import Expert, File, Medium, Random, Replay

__all__ = ["Dataset", "Expert", "File", "Medium", "Random", "Replay"]
