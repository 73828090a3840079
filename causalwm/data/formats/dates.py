"""A column of dates or clock times, all in one spelling."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rltrace.core.errors import UserError

# With a space for any punctuation.
DATES = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%m %Y", ""]
DATES += [
    form.format(month)
    for month in ("%b", "%B")
    for form in ("%d {} %Y", "{} %d %Y", "%d {} %y", "{} %Y")
]
CLOCKS = ["", "%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M %p", "%I:%M:%S %p"]


def seconds(text: pa.ChunkedArray, error: Callable[[int, str], UserError]) -> np.ndarray:
    """Where day and month could be swapped, that must leave the rows in the same order."""
    cells = pc.unique(text.drop_null())
    index = pc.index_in(text, cells)
    readings = [_read(cells, "ISO8601")]
    if np.isnan(readings[0]).any():
        plain = pc.replace_substring_regex(cells, r"[-/., ]+", " ")
        forms = (f"{date} {clock}".strip() for date, clock in product(DATES, CLOCKS))
        readings += [
            _read(plain, form) for form in forms if form and not np.isnan(_read(plain[:1], form))
        ]
    whole = [x for x in readings if not np.isnan(x).any()]
    if not whole:
        cell = int(np.isnan(min(readings, key=lambda x: np.isnan(x).sum())).argmax())
        reason = "{} is not a time, or is not spelled as the others. Write 2024-03-31 14:05."
        raise error(pc.index(index, cell).as_py(), reason)
    for other in whole[1:]:
        if (differs := other.argsort(kind="stable") != whole[0].argsort(kind="stable")).any():
            reason = "in dates such as {}, either the day or the month is first. Write 2024-03-31."
            raise error(pc.index(index, int(whole[0].argsort()[differs.argmax()])).as_py(), reason)
    return pc.take(pa.array(whole[0]), index).to_numpy()


def _read(cells: pa.Array, form: str) -> np.ndarray:
    times = pd.to_datetime(cells.to_pandas(), format=form, errors="coerce", utc=True)
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
