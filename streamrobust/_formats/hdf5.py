"""HDF5 and NetCDF-4 files."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, MissingPathError, StorageError, UserError, require
from streamrobust._formats.contents import Chooser, Contents, Group, Index, Stored, Table, Variable, pick
from streamrobust._formats.locations import check_unchanged, shown


@dataclass(frozen=True)
class Dataset(Stored):
    """A dataset whose file is opened anew for each read, so that it travels to workers as a path."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    fields: tuple[str, ...] = ()  # of a vector of records, which then reads as a table

    def __getitem__(self, index: Index) -> np.ndarray:
        with require("h5py", "tables", "Reading HDF5").File(self.path, "r") as file:
            try:
                rows = file[self.name][index]
            except OSError as error:
                raise StorageError(
                    f"{self.name!r} in {shown(self.path)} could not be read ({error}). Restore the file."
                ) from error
        return np.column_stack([rows[field].astype(float) for field in self.fields]) if self.fields else rows

    def verify(self) -> None:
        shape = None
        if self.path.exists():
            with require("h5py", "tables", "Reading HDF5").File(self.path, "r") as file:
                shape = file[self.name].shape if self.name in file else None
        check_unchanged(shown(self.path), self.shape[:1] if self.fields else self.shape, shape)


def open_hdf5(path: Path, inner: str, choice: Chooser) -> Contents:
    """The dataset or group `inner` of a file."""
    try:
        with require("h5py", "tables", "Reading HDF5").File(path, "r") as file:
            if inner not in file:
                raise MissingPathError(
                    f"{shown(path)} holds no {inner!r}. Leave it off to see what it holds."
                )
            return open_hdf5_node(file[inner], choice)
    except OSError as error:
        if isinstance(error, UserError):
            raise
        raise BadValueError(f"{shown(path)} cannot be opened as HDF5 ({error}). Restore the file.") from error


def open_hdf5_node(node: Any, choice: Chooser) -> Contents:
    """An open `h5py` dataset or group."""
    is_group = not hasattr(node, "shape")
    datasets: dict[str, Any] = {}
    (node if is_group else node.parent).visititems(
        lambda name, item: datasets.update({name: item}) if hasattr(item, "shape") else None
    )
    if is_group and len(datasets) == 1:
        node, is_group = next(iter(datasets.values())), False
    variables = {name: _variable(dataset) for name, dataset in sorted(datasets.items())}
    if is_group:
        return Group(variables, "Add an array's name to the path, as in 'data.h5/name'")
    variable = _variable(node)
    if not node.dtype.names or node.ndim != 1:
        return replace(variable, siblings=variables)
    names = node.dtype.names
    fields = pick(names, choice.numeric(names, [node.dtype[name].kind in "biuf" for name in names]))
    shape, chunks = (len(node), len(fields)), (variable.array.chunks[0], len(names))
    table = replace(variable.array, shape=shape, dtype=np.dtype(float), chunks=chunks, fields=fields)
    return Table(table, fields)


def _variable(dataset: Any) -> Variable:
    shape, path = dataset.shape or (), Path(dataset.file.filename).resolve()
    array = Dataset(path, dataset.name, shape, dataset.dtype, dataset.chunks or (1,) * len(shape))
    scales = [axis.values() for axis in dataset.dims] if shape else []
    dimensions = tuple(PurePosixPath(found[0].name).name if found else None for found in scales)
    attributes = {
        name: v.decode(errors="replace") if isinstance(v, bytes) else v for name, v in dataset.attrs.items()
    }
    return Variable(array, dimensions, attributes)
