"""HDF5 files, and those of NetCDF-4 and MATLAB 7.3, which are HDF5 too."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, MissingPathError, StorageError, listed, require
from streamrobust._formats.contents import (
    Chooser,
    Contents,
    Copies,
    Group,
    Index,
    Inventory,
    Stored,
    Table,
    Variable,
    pick,
)
from streamrobust._formats.copies import as_arrow, in_steps
from streamrobust._formats.files import File, opening
from streamrobust._formats.locations import check_unchanged, shown
from streamrobust._formats.netcdf import decoded_texts, default_fill
from streamrobust._formats.stamps import joined_stamp, local_stamp


@dataclass(frozen=True)
class Dataset(Stored):
    """A dataset whose file is opened anew for each read, so that it travels to workers as a path."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    fields: tuple[str, ...] = ()  # of a vector of records, which then reads as a table
    reversed: bool = False  # whether its axes are stored in reverse, as MATLAB's are

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with require("h5py", "tables", "Reading HDF5").File(self.path, "r") as file:
            yield file.get(self.name)

    def __getitem__(self, index: Index) -> np.ndarray:
        with self._opened() as dataset:
            try:
                rows = dataset[(..., *index[::-1])].T if self.reversed else dataset[index]
            except OSError as error:
                raise StorageError(
                    f"{self.name!r} in {shown(self.path)} could not be read ({error}). Restore the file."
                ) from error
        if self.fields:
            return np.column_stack([rows[field].astype(float) for field in self.fields])
        return rows

    def stamp(self) -> str | None:
        self.verify()
        with self._opened() as dataset:
            if dataset.is_virtual or dataset.external:  # its values lie in other files
                return None
        return joined_stamp([local_stamp(self.path), self.name, self.fields])

    def verify(self) -> None:
        shape = None
        if self.path.exists():
            with self._opened() as dataset:
                if dataset is not None:
                    shape = dataset.shape[::-1] if self.reversed else dataset.shape
        check_unchanged(shown(self.path), self.shape[:1] if self.fields else self.shape, shape)

    def warn_of_gaps(self) -> None:
        self.verify()
        with self._opened() as dataset:
            parts = _unwritten(dataset)
            if parts:
                warnings.warn(
                    f"Parts of {self.name!r} in {shown(self.path)} are not stored ({parts}), and read as the "
                    f"fill value {dataset.fillvalue}. If they were lost or never written, restore them.",
                    stacklevel=2,
                )


def _unwritten(dataset: Any) -> str:
    """Words for the parts of a dataset that are not stored; empty if all are."""
    if dataset.is_virtual:
        folder = Path(dataset.file.filename).parent
        names = {source.file_name for source in dataset.virtual_sources()}
        lost = sorted(name for name in names if not ((folder / name).exists() or Path(name).exists()))
        return f"the files {listed(lost)}" if lost else ""
    if dataset.chunks is None:
        is_unwritten = dataset.size and not dataset.external and not dataset.id.get_storage_size()
        return "all of it" if is_unwritten else ""
    total = math.prod(-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    count = total - dataset.id.get_num_chunks()
    return f"{count:,} of {total:,} chunks" if count > 0 else ""


def open_hdf5(file: File, choice: Chooser) -> Contents:
    h5py = require("h5py", "tables", "Reading HDF5")
    with opening(file, "HDF5"), h5py.File(file.path, "r") as root:
        if f"/{file.inner}" not in root:
            raise MissingPathError(f"{file.name} holds no {file.inner!r}. Leave it off to see what it holds.")
        return open_hdf5_node(root[f"/{file.inner}"], choice)


def open_hdf5_node(node: Any, choice: Chooser) -> Contents:
    """An open `h5py` dataset or group."""
    datasets = _datasets_in(node.parent if _is_dataset(node) else node)
    variables = {name: _variable(dataset) for name, dataset in sorted(datasets.items())}
    if not _is_dataset(node):
        if len(datasets) != 1:
            return Group.in_file(variables, "h5")
        (node,) = datasets.values()
    if node.dtype.names and node.ndim == 1:
        return _open_records(node, choice)
    return replace(_variable(node), siblings=variables)


def _is_dataset(node: Any) -> bool:
    return hasattr(node, "shape")


def _datasets_in(group: Any) -> dict[str, Any]:
    """At any depth, by their paths within the group."""
    datasets = {}

    def collect(name: str, node: Any) -> None:
        if _is_dataset(node):
            datasets[name] = node

    group.visititems(collect)
    return datasets


def _open_records(dataset: Any, choice: Chooser) -> Table:
    """A vector of records is a table of their fields."""
    records = _variable(dataset).array
    if "pandas_type" in dataset.parent.attrs:  # whose dates are integers, and whose columns lie in blocks
        raise BadValueError(f"{shown(records.path)} is a pandas store. Save the frame as Parquet.")
    names = dataset.dtype.names
    usable = [dataset.dtype[name].kind in "biuf" for name in names]
    fields = pick(names, choice.numeric(names, usable))
    table = replace(
        records,
        shape=(len(dataset), len(fields)),
        dtype=np.dtype(float),
        chunks=(records.chunks[0], len(names)),
        fields=fields,
    )
    copies = Copies(names, partial(_copy_batches, records, names))
    return Table(table, fields, copies=copies, inventory=Inventory.of(names, usable))


def _copy_batches(records: Dataset, names: Sequence[str], positions: Sequence[int]) -> Iterator[list[Any]]:
    for rows in in_steps(records.shape[0]):
        block = records[(rows,)]
        yield [as_arrow(block[names[j]]) for j in positions]


def _variable(dataset: Any) -> Variable:
    shape = dataset.shape or ()
    chunks = dataset.chunks or (1,) * len(shape)
    path = Path(dataset.file.filename).resolve()
    attributes = decoded_texts(dataset.attrs)
    array = Dataset(path, dataset.name, shape, dataset.dtype, chunks)
    if "MATLAB_class" in attributes:
        plain = attributes["MATLAB_class"] == "char" or shape == (1, 1)  # a note or a number, and no table
        array = replace(array, shape=() if plain else shape[::-1], chunks=chunks[::-1], reversed=True)
    scales = [axis.values() for axis in dataset.dims] if shape else []
    dimensions = tuple(PurePosixPath(found[0].name).name if found else None for found in scales)
    if dataset.is_scale and len(shape) == 1:  # a coordinate, or in NetCDF-4 a mere dimension
        dimensions = (PurePosixPath(dataset.name).name,)
    fill = default_fill(dataset.dtype)
    if fill is not None and dataset.fillvalue == fill:
        attributes.setdefault("_FillValue", fill)
    return Variable(array, dimensions, attributes)
