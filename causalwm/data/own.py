"""A user's own data: a file, a Minari data set, or a `Dataset` in memory."""

import hashlib
import logging
from pathlib import Path
from typing import Any, Self

import numpy as np

from causalwm.data.cache import digest
from causalwm.data.columns import Columns
from causalwm.data.dataset import ARRAYS, Dataset, is_ours, minari_folder
from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.envs.logged import Source

log = logging.getLogger(__name__)


class Own(Source):
    """A run notes the data's `sha256` and refuses any other. It keeps what it read, so that it
    opens whatever becomes of the original."""

    sha256: str | None = None
    _data: Dataset | None = None
    _kept: Path | None = None

    @classmethod
    def of(cls, data: Dataset) -> Self:
        hashed = hashlib.sha256(repr([data.state_names, data.action_names, data.labels]).encode())
        for name in ARRAYS:
            hashed.update(np.ascontiguousarray(getattr(data, name)).data)
        return cls(sha256=hashed.hexdigest())._holding(data)

    def _holding(self, data: Dataset | None, **changes: Any) -> Self:
        other = self.model_copy(update=changes)
        other._data = data
        return other

    def kept_at(self, path: Path) -> Self:
        other = self.model_copy()
        other._kept = path
        return other

    def keep(self, path: Path) -> None:
        if self._data is not None and not path.exists():
            self._data.save(path)

    def resolve(self, job: Job) -> Self:
        if self._kept and self.sha256:
            return self._holding(self._data or Dataset.load(self._kept))
        return self._from_origin()

    def _from_origin(self) -> Self:
        if self._data is None:
            raise UserError("run: its dataset.npz is gone, and the rows came from Python.")
        return self

    def read(self, job: Job) -> Dataset:
        data = self._data or self.resolve(job)._data
        assert data is not None
        return data


class File(Columns, Own):
    """CSV, TSV or Parquet with `Columns`; or npz or HDF5, whose layout says what is what."""

    path: str

    def _file(self) -> Path:
        path = Path(self.path).expanduser().absolute()
        for inside in (path / "data/main_data.hdf5", path / "main_data.hdf5"):
            if inside.is_file():
                return inside
        if not path.is_file():
            raise UserError(f"dataset.path={self.path}: no such file.")
        return path

    def _from_origin(self) -> Self:
        path = self._file()
        data = self._data or self._read(path)  # before hashing, so that a refusal comes at once
        if self.sha256 not in (None, found := digest(path)):
            raise UserError(f"dataset.path={self.path}: the file has changed since the run began.")
        if data is not self._data:
            log.info(f"Read {self.path or path}: {data.summary()}")
        return self._holding(data, path=str(path), sha256=found)

    def _read(self, path: Path) -> Dataset:
        if is_ours(path):
            if keys := [
                k for k, x in Columns.model_fields.items() if getattr(self, k) != x.default
            ]:
                raise UserError(
                    f"dataset.{keys[0]}: a saved Dataset already says what its columns are."
                )
            return Dataset.load(path)
        from causalwm.data.formats.reading import read

        try:
            return read(path, self)
        except UserError as error:
            raise UserError(f"{self.path or path}: {error}") from None


class Minari(File):
    """A data set on this machine, by its `id` or the `path` of its folder."""

    id: str | None = None
    path: str = ""

    def _file(self) -> Path:
        if not (self.id or self.path):
            raise UserError(
                "dataset.id is required: add dataset.id=NAME-v0, or dataset.path=FOLDER."
            )
        folder = Path(self.path).expanduser() if self.path else minari_folder(self.id or "")
        if not folder.exists():
            fix = f" Fetch it with: minari download {self.id}" * (not self.path)
            raise UserError(f"dataset: no Minari data set at {folder}.{fix}")
        if folder.is_dir() and not any(folder.glob("**/main_data.hdf5")):
            raise UserError(f"dataset: {folder} has no main_data.hdf5. Only Minari's HDF5 is read.")
        return File(path=str(folder))._file()
