"""Which reader a file gets."""

from pathlib import Path

from causalwm.data.columns import Columns
from causalwm.data.dataset import Dataset
from causalwm.data.formats import arrays, minari
from causalwm.data.formats.pairing import transitions
from causalwm.data.formats.tables import read_table

MINARI = "main_data.hdf5"


def read(path: Path, keys: Columns) -> Dataset:
    if path.name == MINARI:
        return from_arrays(minari.read(path), keys)
    if (suffix := path.suffix.lower()) in (".npz", ".h5", ".hdf5", ".hdf"):
        return from_arrays((arrays.read_npz if suffix == ".npz" else arrays.read_hdf5)(path), keys)
    return transitions(read_table(path, [name for _, name in keys.chosen()]), keys)


def from_arrays(found: arrays.Read, keys: Columns) -> Dataset:
    """The format says what each column is, unless the user's `keys` do."""
    table, usual = found
    given = {
        k: x
        for k, field in Columns.model_fields.items()
        if (x := getattr(keys, k)) != field.default
    }
    merged = usual.model_copy(update=given)
    columns = {table.find(name, "dataset.state or action") for name in merged.state + merged.action}
    labelled = [name for name in usual.categorical if table.find(name) in columns]
    changes = {"categorical": (*labelled, *keys.categorical)}
    if usual.next_state and not keys.next_state:  # those of the chosen states
        later = dict(zip(map(table.find, usual.state), usual.next_state, strict=False))
        changes["next_state"] = tuple(later.get(table.find(name), name) for name in merged.state)
    return transitions(table, merged.model_copy(update=changes))
