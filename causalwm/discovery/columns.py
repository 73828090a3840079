"""Columns as the tests need them: standardised, and told apart from constants and copies."""

from numpy.typing import ArrayLike
from torch import Tensor

COPY = 1e-4  # standardised columns closer than this differ by rounding


def plain(values: ArrayLike) -> ArrayLike:
    """A tensor as NumPy can read it; anything else as it is."""
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def varying(x: Tensor) -> Tensor:
    """Which columns are not constant, up to rounding. (n, D) → (D,)."""
    return x.amax(0) - x.amin(0) > 1e-13 * x.abs().amax(0)


def standardised(x: Tensor) -> Tensor:
    """Mean 0 and deviation 1; a constant column becomes 0."""
    return ((x - x.mean(0)) / x.std(0)).where(varying(x), 0)


def originals(x: Tensor) -> list[int]:
    """For each column, the first one that it repeats up to scale and shift; perhaps itself."""
    z = standardised(x)
    apart = (1 - (z.T @ z / (len(z) - 1)).abs()) * 2  # mean squared difference
    return (apart < COPY**2).int().argmax(1).tolist()
