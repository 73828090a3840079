"""A table from CSV, Parquet or a data frame, with its columns found by name."""

import csv
import re
from collections.abc import Sequence
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rltrace.core.errors import UserError, suggest

MAX_BYTES = 4 * 10**9  # of a file, and of its numbers at 8 bytes each
SEPARATORS = ",;\t|"
HEAD = 100  # rows in which the header is sought
SPREADSHEETS = {".xlsx", ".xls", ".xlsm", ".ods", ".numbers"}
OTHER_FILES = SPREADSHEETS | {".json", ".jsonl", ".pkl", ".gz", ".zip"}


def within_limit(size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"it holds {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB. "
            "Use fewer episodes or columns."
        )


def spelling(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize("NFKC", name).casefold()) or name.strip()


class Table:
    """Row i is `rows[i]` to the user: as a spreadsheet counts for text, and otherwise from 0."""

    def __init__(self, data: pa.Table, rows: np.ndarray | None = None, separator: str = "") -> None:
        self.data, self.separator = data, separator
        self.rows = np.arange(len(data)) if rows is None else rows
        self.names = [name.strip() for name in data.column_names]
        self.notes: list[str] = []
        if not len(data):
            raise UserError("it has no rows.")

    def find(self, name: str, key: str = "") -> int:
        """The column that `name` spells most closely. `key` is where the user gave it."""
        for form in (str.strip, lambda x: x.strip().casefold(), spelling):
            found = [i for i, other in enumerate(self.names) if form(other) == form(name)]
            if len(found) > 1:
                places = " and ".join(str(i + 1) for i in found)
                raise UserError(f"columns {places} are both called {name}. Rename one.")
            if found:
                return found[0]
        where = f" ({key})" if key else ""
        raise UserError(f"no column {name}{where}. {suggest(name, filter(None, self.names))}")

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.data.column(self.find(name))

    def error(self, name: str, row: int | np.integer, reason: str) -> UserError:
        """`{}` in the reason stands for the cell."""
        cell = repr(str(self[name][int(row)].as_py())[:60])
        return UserError(f"row {self.rows[row]}, column {name}: {reason.replace('{}', cell)}")


def from_frame(frame: Any) -> Table:
    """A pandas or Polars frame, an Arrow table, or a dictionary of columns."""
    try:
        if hasattr(frame, "iloc"):  # pandas: an index is a column only if it has a name
            return Table(pa.Table.from_pandas(frame, preserve_index=any(frame.index.names)))
        return Table(pa.table(frame))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"it is no table of one type a column: {error}") from None


def read_table(path: Path, wanted: Sequence[str]) -> Table:
    within_limit(path.stat().st_size)
    if (suffix := path.suffix.lower()) in OTHER_FILES:
        raise UserError(f"{suffix} files are not read. Save it as CSV or Parquet.")
    return _parquet(path) if suffix in (".parquet", ".pq") else _text(path, wanted)


def _parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            within_limit(8 * file.metadata.num_rows * file.metadata.num_columns)
            return Table(file.read())
    except (pa.ArrowException, OSError):
        raise UserError("it is damaged or cut short, or is not Parquet.") from None


def _text(path: Path, wanted: Sequence[str]) -> Table:
    try:
        separator, lines, header = _header(path, wanted)
        data, rows = _body(path, separator, lines, len(header))
    except (UnicodeError, csv.Error, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise UserError("it is not UTF-8 text. Save it as CSV UTF-8.") from None
        raise UserError(f"it is damaged, or is not a table: {str(error)[:200]}") from None

    def empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.fill_null(pc.utf8_is_space(column), True)

    blank = empty(data.column(0))
    if pc.any(blank).as_py():
        filled = ~reduce(pc.and_, map(empty, data.columns)).to_numpy()
        data, rows = data.filter(filled), rows[filled]
    table = Table(data.rename_columns(header), rows, separator)
    with path.open("rb") as file:
        file.seek(-1, 2)
        if file.read() not in b"\r\n":
            table.notes.append(
                f"Row {rows[-1]} has no line end. If the file was cut short, so is its last cell."
            )
    return table


def _header(path: Path, wanted: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator and the row that give most of the `wanted` names, or else the most cells.

    Returns that separator, the lines up to the header's end, and a name for each cell of a row.
    """
    names, options = set(map(spelling, wanted)), []
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, HEAD))
    for separator in SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
        for (line, row), (_, below) in zip(rows, rows[1:] + rows[-1:], strict=True):
            words = sum(any(map(str.isalpha, cell)) for cell in row)
            score = len(names & set(map(spelling, row))), min(words, len(below)), -line
            width = len(below) if not "".join(row[len(below) :] + below[len(row) :]) else len(row)
            options.append((score, separator, line, (row + [""] * width)[:width]))
    if not options:
        raise UserError("it is empty.")
    return max(options, key=lambda option: option[0])[1:]


def _body(path: Path, separator: str, lines: int, width: int) -> tuple[pa.Table, np.ndarray]:
    """The cells after `lines` lines, as text, and the number of each row."""
    skipped, ragged = list[int](), list[Any]()

    def odd(row: Any) -> str:
        if row.text.strip(separator + " \t\x1a"):
            ragged.append(row)
            return "error"
        skipped.append(row.number - lines - 1)
        return "skip"

    names = list(map(str, range(width)))
    reading = {"column_names": names, "skip_rows": lines, "use_threads": False}  # to count rows
    parsing = {"newlines_in_values": True, "ignore_empty_lines": False, "invalid_row_handler": odd}
    types = dict.fromkeys(names, pa.string())
    try:
        data = pyarrow.csv.read_csv(
            pa.OSFile(str(path)),
            pyarrow.csv.ReadOptions(**reading),
            pyarrow.csv.ParseOptions(delimiter=separator, **parsing),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid as error:
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            raise UserError("it has a header and no rows.") from None
        if not ragged:
            raise
        row = ragged[0]
        cause = "The file may be cut short" if row.actual_columns < width else "Quote the separator"
        raise UserError(
            f"row {row.number} has {row.actual_columns} cells, and the header has {width}. "
            f"{cause}: {row.text[:60]!r}"
        ) from None
    return data, lines + 1 + np.delete(np.arange(len(data) + len(skipped)), skipped)
