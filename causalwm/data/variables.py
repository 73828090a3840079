"""Named variables, and the columns of numbers that stand for them."""

from collections.abc import Mapping, Sequence

import numpy as np


class Variables:
    """A number is one column. A variable with `labels` is a column of 0 or 1 for each of them.

    *Values* are (..., V), with a label as its position among the labels; *columns* are (..., C).
    """

    def __init__(self, names: Sequence[str], labels: Mapping[str, Sequence[str]]) -> None:
        self.names = list(names)
        self.labels = {name: list(labels[name]) for name in names if name in labels}
        widths = [len(self.labels.get(name, "0")) for name in names]
        starts = np.cumsum([0, *widths]).tolist()
        self.spans = list(map(slice, starts, starts[1:]))  # each variable's columns
        self.groups = {i: self.spans[i] for i, name in enumerate(names) if name in labels}
        self.owner = np.repeat(np.arange(len(names)), widths)  # each column's variable
        self.position = np.arange(starts[-1]) - np.take(starts, self.owner)
        self.labelled = np.isin(self.owner, list(self.groups))

    def __add__(self, other: "Variables") -> "Variables":
        return Variables(self.names + other.names, self.labels | other.labels)

    def columns(self, values: np.ndarray) -> np.ndarray:
        if not self.groups:
            return values
        spread = values[..., self.owner]
        return np.where(self.labelled, spread == self.position, spread)

    def values(self, columns: np.ndarray) -> np.ndarray:
        """Of a group of columns, the largest is the label."""
        if not self.groups:
            return columns
        values = columns[..., [span.start for span in self.spans]]
        for i, span in self.groups.items():
            values[..., i] = columns[..., span].argmax(-1)
        return values

    def titles(self) -> list[str]:
        """Each column's, such as "price" or "region=north"."""
        return [
            name if label is None else f"{name}={label}"
            for name in self.names
            for label in self.labels.get(name, [None])
        ]
