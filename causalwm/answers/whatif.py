"""From a table of questions to a table of answers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from causalwm.answers.advisor import Advisor, Answer
from causalwm.data.formats.cells import PLAIN, Cells
from causalwm.data.formats.tables import Table, spelling
from rltrace.core.errors import UserError
from rltrace.core.folder import replacing
from rltrace.core.tables import FORMULA, inert

MAX_ROWS = 10_000_000  # of answers


def answers(
    advisor: Advisor,
    table: Table,
    steps: int = 1,
    plan: str | None = None,
    decimal: str | None = None,
) -> pa.Table:
    """Each row's action is held for `steps` steps. Or else the rows that share a value in the
    column `plan` are successive actions, from the state in the first of them."""
    if plan and steps > 1:
        raise UserError("steps: a plan has a step for each of its rows. Leave out steps or plan.")
    if not 0 < len(table.rows) * steps <= MAX_ROWS:
        raise UserError(
            f"{len(table.rows):,} rows of {steps:,} steps: expected 1 to {MAX_ROWS:,} answers."
        )
    variables, count = advisor.states + advisor.actions, len(advisor.states.names)
    places = [table.find(name) for name in variables.names]
    cells = Cells(table, variables.names, decimal)
    x = np.stack(
        [
            cells.codes(name, variables.labels[name])
            if name in variables.labels
            else cells.numbers(name)
            for name in variables.names
        ],
        1,
    )
    row = np.repeat(np.arange(len(x)), steps)  # for each answer; and its rollout, and step there
    lane, step = _plans(table, cells, plan) if plan else (row, np.tile(np.arange(steps), len(x)))
    empty = np.isnan(x[row])
    empty[step > 0, :count] = False
    if empty.any():
        at, column = np.argwhere(empty)[0]
        raise table.error(variables.names[column], row[at], "the cell is empty.")

    states = np.empty((lane.max() + 1, count))
    states[lane[step == 0]] = x[row[step == 0], :count]
    actions = np.broadcast_to(
        x[0, count:], (step.max() + 1, len(states), x.shape[1] - count)
    ).copy()
    actions[step, lane] = x[row, count:]
    found = advisor.answer(states, actions)
    answer = Answer(*(np.stack(parts)[step, lane] for parts in zip(*found, strict=True)))

    added = ({"step": step + 1} if plan or steps > 1 else {}) | _columns(advisor, answer)
    names, given = list(table.names), table.data.columns
    for place, name, values in zip(places, variables.names, x.T, strict=True):
        names[place], given[place] = name, _shown(values, variables.labels.get(name))
    taken = set(map(spelling, added))
    names = [f"input_{name}" if spelling(name) in taken else name for name in names]
    asked = [
        (name, x.take(row))
        for name, x in zip(names, given, strict=True)
        if name or x.null_count < len(x)
    ]
    titles, columns = zip(*asked, *added.items(), strict=True)
    return pa.table(list(columns), names=titles)


def _plans(table: Table, cells: Cells, plan: str) -> tuple[np.ndarray, np.ndarray]:
    table.find(plan, "plan")
    if np.isnan(ranks := cells.ranks(plan)).any():
        raise table.error(plan, np.isnan(ranks).argmax(), "the cell is empty.")
    lane, step = ranks.astype(int), np.empty(len(ranks), int)
    order = lane.argsort(kind="stable")
    step[order] = np.arange(len(lane)) - np.searchsorted(lane[order], lane[order])
    if (size := (lane.max() + 1) * (step.max() + 1)) > MAX_ROWS:
        raise UserError(
            f"plan: the plans × the longest are {size:,}, and the limit is {MAX_ROWS:,}."
        )
    return lane, step


def _shown(values: np.ndarray, labels: Sequence[str] | None) -> pa.Array:
    column = pa.array(values, mask=np.isnan(values))
    return column if labels is None else pa.array(labels).take(column.cast(pa.int64()))


def _columns(advisor: Advisor, answer: Answer) -> dict[str, np.ndarray | pa.Array]:
    states, rows, columns = advisor.states, np.arange(len(answer.mean)), []
    likeliest = states.values(answer.mean[:, :-1])
    for i, (name, span) in enumerate(zip(states.names, states.spans, strict=True)):
        if name in states.labels:
            columns.append((f"next_{name}", _shown(likeliest[:, i], states.labels[name])))
            at, ends = span.start + likeliest[:, i].astype(int), ("_probability", "_low", "_high")
        else:
            at, ends = span.start, ("", "_low", "_high")
        columns += [
            (f"next_{name}{end}", x[rows, at]) for end, x in zip(ends, answer, strict=False)
        ]
    if name := advisor.log.reward_name or "":
        ends = ("", "_low", "_high")
        columns += [
            (f"expected_{name}{end}", x[:, -1]) for end, x in zip(ends, answer, strict=False)
        ]
    named = dict(columns) | {"supported": answer.supported.astype(np.int8)}
    if len(named) <= len(columns):
        titles = [title for title, _ in columns]
        raise UserError(
            f"two answers would be called {max(titles, key=titles.count)}. Rename a state."
        )
    return named


def save(table: pa.Table, path: Path) -> None:
    """As Parquet, or as text in which nothing is a spreadsheet's formula."""
    with replacing(path) as draft:
        if (suffix := path.suffix.lower()) == ".parquet":
            from pyarrow.parquet import write_table

            return write_table(table, draft)
        safe = pa.table(
            list(map(_inert, table.columns)), names=list(map(inert, table.column_names))
        )
        options = pyarrow.csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
        pyarrow.csv.write_csv(safe, str(draft), options)


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise UserError(
            f"a column holds {column.type}, which only a .parquet output can."
        ) from None
    formula = pc.is_in(pc.utf8_slice_codeunits(text, 0, 1), pa.array(FORMULA))
    formula = pc.and_not(
        formula, pc.match_substring_regex(pc.replace_substring(text, ",", "."), PLAIN)
    )
    return pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
