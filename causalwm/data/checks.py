"""Checks on a user's arrays, which name the place of what is wrong."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rltrace.core.errors import UserError


def table(name: str, values: ArrayLike, rows: int | None = None, width: int | None = None) -> Any:
    """Finite numbers, (N, columns)."""
    try:
        x = np.asarray(values)
    except ValueError:  # rows of different lengths
        x = np.empty(0)
    x = x[:, None] if x.ndim == 1 else x
    if x.dtype.kind not in "biuf" or x.ndim != 2 or not x.size:
        raise UserError(f"{name}: expected numbers, with a row for each transition.")
    if x.shape != (expected := (rows or len(x), width or x.shape[1])):
        raise UserError(f"{name} has shape {x.shape}: expected {expected}.")
    refuse(name, ~np.isfinite(x), "is not finite")
    return x


def refuse(name: str, wrong: np.ndarray, reason: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise UserError(f"{name}[{row}, {column}] {reason}.")
