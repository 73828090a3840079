"""A table's cells as numbers, labels, flags and times. NaN stands for an empty cell."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalwm.data.formats.tables import Table
from rltrace.core.errors import UserError, suggest

MAX_LABELS = 100
SAMPLE = 10_000  # rows that tell the decimal mark
ABSENT = ["", "na", "n/a", "#n/a", "nan", "null", "none"]  # in a column of numbers
FLAGS = {"0": ["0", "false", "no", "f", "n"], "1": ["1", "true", "yes", "t", "y"]}
MARKS = {"point": (".", ","), "comma": (",", ".")}  # before decimals, and between thousands
SPACES = "[ \u00a0\u202f'’]"  # between thousands too
PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"


def _pattern(mark: str) -> str:
    decimal, thousands = MARKS[mark]
    whole = rf"(\d*|[1-9]\d{{0,2}}(([{thousands}]|{SPACES})\d{{3}})+)"
    return rf"^[-+−]?{whole}([{decimal}]\d*)?([eE][+-]?\d+)?$"


def _is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return not (
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


class Cells:
    """`names` are the columns in use, which together tell the file's decimal mark."""

    def __init__(self, table: Table, names: Sequence[str], decimal: str | None = None) -> None:
        self.table, self.names, self.decimal = table, names, decimal

    def text(self, name: str, rows: int | None = None) -> pa.ChunkedArray:
        try:
            text = pc.utf8_trim_whitespace(self.table[name][:rows].cast(pa.string()))
        except pa.ArrowException:
            kind = self.table[name].type
            raise UserError(f"column {name} holds {kind}: expected numbers or labels.") from None
        return pc.if_else(pc.equal(text, ""), None, text)

    def numbers(self, name: str) -> np.ndarray:
        values, words = self.parse(name)
        if words.any():
            raise self.table.error(name, words.argmax(), "{} is not a number.")
        if (infinite := np.isinf(values)).any():
            raise self.table.error(name, infinite.argmax(), "{} is not finite.")
        return values

    def parse(self, name: str, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, and which cells hold something else."""
        column = self.table[name][:rows]
        none = np.zeros(len(column), bool)
        if not _is_text(column):
            return column.cast(pa.float64(), safe=False).to_numpy(), none
        mark = self._mark(name)
        if mark != "comma" and pa.types.is_string(column.type):
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.float64()).to_numpy(), none
        text = self._digits(name, rows)
        if mark:
            valid, (decimal, thousands) = (
                pc.match_substring_regex(text, _pattern(mark)),
                MARKS[mark],
            )
            plain = pc.replace_substring(pc.replace_substring(text, thousands, ""), decimal, ".")
            text = pc.if_else(valid, plain, pc.replace_substring(text, ".", "?"))
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()).to_numpy(), none
        joined = pc.replace_substring(pc.replace_substring_regex(text, SPACES, ""), "−", "-")
        text = pc.if_else(pc.match_substring_regex(text, _pattern("point")), joined, text)
        valid = pc.match_substring_regex(text, PLAIN)
        words = pc.and_not(pc.invert(valid), pc.is_in(pc.utf8_lower(text), pa.array(ABSENT)))
        values = pc.if_else(valid, text, None).cast(pa.float64())
        return values.to_numpy(), pc.fill_null(words, False).to_numpy()

    def _digits(self, name: str, rows: int | None) -> pa.ChunkedArray:
        """The text without a currency sign, and with an accountant's (5) as -5."""
        text = self.text(name, rows)
        if pc.any(pc.match_substring_regex(text[:SAMPLE], r"\p{Sc}|^\(")).as_py():
            text = pc.replace_substring_regex(text, r"[\s\pZ]*\p{Sc}[\s\pZ]*", "")
            text = pc.replace_substring_regex(text, r"^\((.*)\)$", r"-\1")
        return text

    def _mark(self, name: str) -> str | None:
        """The decimal mark by this column's cells, or else by the others'."""
        fits = self._fits[name]
        for marks in ([self.decimal], self._marks([name]), self._marks(list(self._fits))):
            if (
                marks
                and marks[0]
                and (len(marks) == 1 or fits["point"].any() != fits["comma"].any())
            ):
                return max(marks, key=lambda mark: fits[mark].sum())
        doubtful = "[.,]" if self.table.separator == ";" else ","
        marked = pc.fill_null(pc.match_substring_regex(self.text(name, SAMPLE), doubtful), False)
        if (unsure := marked.to_numpy() & fits["point"] & fits["comma"]).any():
            fix = "Set decimal=point or decimal=comma, after dataset. when training."
            raise self.table.error(name, unsure.argmax(), "{} may be thousands or decimals. " + fix)
        return None

    def _marks(self, names: Sequence[str]) -> list[str]:
        """The marks that some cell can only be read with."""
        fits = [self._fits[name] for name in names]
        pairs = ("point", "comma"), ("comma", "point")
        return [mark for mark, other in pairs if any((x[mark] & ~x[other]).any() for x in fits)]

    @cached_property
    def _fits(self) -> dict[str, dict[str, np.ndarray]]:
        """Which of each column's first cells are numbers under each mark."""
        texts = {
            name: self._digits(name, SAMPLE) for name in self.names if _is_text(self.table[name])
        }
        return {
            name: {
                mark: pc.fill_null(pc.match_substring_regex(text, _pattern(mark)), False).to_numpy()
                for mark in MARKS
            }
            for name, text in texts.items()
        }

    def has_labels(self, name: str) -> bool:
        """Whether a column holds words and no number. One that holds both is refused."""
        if pa.types.is_dictionary(self.table[name].type):
            return True
        values, words = self.parse(name, SAMPLE)
        if not words.any():
            return False
        if (
            np.isnan(values).all()
            and pc.any(pc.match_substring_regex(self.text(name, SAMPLE), r"\pL")).as_py()
        ):
            return True
        fix = f" If the column holds labels, add dataset.categorical=[{name}]."
        raise self.table.error(name, words.argmax(), "{} is not a number." + fix)

    def labels(self, names: Sequence[str]) -> list[str]:
        """Those of some columns, in order. Each has its commonest spelling."""
        counts = pc.value_counts(
            pa.chunked_array([x for n in names for x in self.text(n).chunks]).drop_null()
        )
        if len(counts) <= 10 * MAX_LABELS:
            spellings = sorted((x["counts"], x["values"]) for x in counts.to_pylist())
            found = {_key(text): text for _, text in spellings}
            if len(found) <= MAX_LABELS:
                order = sorted(found, key=lambda key: (isinstance(key, str), key))
                return [found[key] if isinstance(key, str) else f"{key:.15g}" for key in order]
        raise UserError(
            f"column {names[0]} has {len(counts):,} different labels, such as "
            f"{counts[0]['values'].as_py()[:40]!r}, and the limit is {MAX_LABELS}."
        )

    def codes(self, name: str, labels: Sequence[str]) -> np.ndarray:
        """Each cell's position among the labels."""
        text, known = self.text(name), {_key(label): i for i, label in enumerate(labels)}
        spellings = pc.unique(text.drop_null())
        codes = pa.array([known.get(_key(x), -1) for x in spellings.to_pylist()], pa.float64())
        values = pc.take(codes, pc.index_in(text, spellings)).to_numpy()
        if (unknown := values < 0).any():
            hint = suggest(text[int(row := unknown.argmax())].as_py(), labels)
            raise self.table.error(name, row, "{} is not in the log. " + hint)
        return values

    def flags(self, name: str) -> np.ndarray:
        values, words = self.parse(name)
        if words.any():
            text, values = pc.utf8_lower(self.text(name)), values.copy()
            for value, spellings in FLAGS.items():
                spelled = pc.is_in(text, pa.array(spellings)).to_numpy()
                values[spelled], words = float(value), words & ~spelled
        if (wrong := words | ~(np.isin(values, (0, 1)) | np.isnan(values))).any():
            raise self.table.error(name, wrong.argmax(), "{} is not true or false.")
        return values

    def ranks(self, name: str) -> np.ndarray:
        """A number for each different cell, whatever the order of the rows. 2 comes before 10."""
        text = self.text(name)
        ids = pc.unique(text.drop_null())
        keys = pa.table({"length": pc.utf8_length(ids), "text": ids})
        order = pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")])
        return pc.index_in(text, ids.take(order)).cast(pa.float64()).to_numpy()

    def times(self, name: str) -> np.ndarray:
        """Numbers as they are, and dates in seconds."""
        if not (pa.types.is_temporal(self.table[name].type) or self.parse(name, SAMPLE)[1].any()):
            return self.numbers(name)
        if pa.types.is_duration(self.table[name].type):
            return self.table[name].cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy()
        from causalwm.data.formats.dates import seconds

        return seconds(self.text(name), lambda row, reason: self.table.error(name, row, reason))


def _key(label: str) -> str | float:
    """What the spellings of a label share."""
    with suppress(ValueError):
        if abs(number := float(label.replace(",", "."))) < 1e15:
            return number
    return normalize("NFKC", label).casefold().rstrip(".\0 ") or label
