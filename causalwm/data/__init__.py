"""The offline data set, its file, and the sources that `dataset=` chooses from."""

from causalwm.data.dataset import Dataset
from causalwm.data.sources import File, Random

__all__ = ["Dataset", "File", "Random"]
