"""The table of formats, and the way to tell which one an object, a path or a URL has."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import zarr
from fsspec.implementations.local import LocalFileSystem
from zarr.abc.store import Store

from streamrobust._errors import BadValueError, MissingPathError, StorageError
from streamrobust._formats.arrays import open_array
from streamrobust._formats.contents import Chooser, Contents
from streamrobust._formats.hdf5 import open_hdf5, open_hdf5_node
from streamrobust._formats.locations import is_url, reaching, shown, url_filesystem
from streamrobust._formats.npy import open_npy
from streamrobust._formats.pandas import open_frame
from streamrobust._formats.parquet import SUFFIXES as PARQUET_SUFFIXES
from streamrobust._formats.parquet import open_parquet, parquet_files
from streamrobust._formats.text.reader import open_text
from streamrobust._formats.xarray import open_xarray
from streamrobust._formats.zarr import METADATA, open_node, open_zarr


@dataclass(frozen=True)
class File:
    filesystem: Any
    path: str
    name: str  # as messages give it
    inner: str = "/"  # the path of an array within it


@dataclass(frozen=True)
class FileFormat:
    open: Callable[[File, Chooser], Contents]
    suffixes: tuple[str, ...]
    magic: tuple[bytes, ...] = ()  # what its files may begin with
    remote: bool = False  # whether it can be read from a URL
    nested: bool = False  # whether a path can go on within the file


TEXT = FileFormat(
    lambda file, choice: open_text(file.filesystem, file.path, file.name, choice),
    (".csv", ".tsv", ".txt", ".tab"),
    remote=True,
)
# A file has the first format whose suffix or magic it has, and is text if there is none.
FILE_FORMATS = (
    FileFormat(
        lambda file, choice: open_hdf5(Path(file.path), file.inner, choice),
        (".h5", ".hdf5", ".he5", ".nc"),
        (b"\x89HDF",),
        nested=True,
    ),
    FileFormat(lambda file, _: open_npy(Path(file.path)), (".npy",), (b"\x93NUMPY",)),
    TEXT,
    FileFormat(
        lambda file, choice: open_parquet(file.filesystem, [file.path], choice),
        PARQUET_SUFFIXES,
        (b"PAR1",),
        remote=True,
    ),
)


def open_contents(data: Any, storage_options: Mapping[str, Any] | None, choice: Chooser) -> Contents:
    """An object's library is told by its class, so none is imported unless its object came."""
    library = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if is_url(data) and not data.startswith("file://"):
        return _open_url(data, storage_options, choice)
    if isinstance(data, str | os.PathLike):
        return _open_path(os.fspath(data).removeprefix("file://"), choice)
    if isinstance(data, Store | zarr.Group | zarr.Array):
        return open_zarr(open_node(data) if isinstance(data, Store) else data)
    if "h5py" in library and hasattr(data, "attrs"):
        return open_hdf5_node(data, choice)
    if "xarray" in library and hasattr(data, "coords"):
        return open_xarray(data)
    if library & {"pandas", "dask"} and (hasattr(data, "iloc") or hasattr(data, "to_dask_array")):
        return open_frame(data, choice)
    return open_array(data)


def _open_path(location: str, choice: Chooser) -> Contents:
    path, local = Path(location).expanduser().resolve(), LocalFileSystem()
    file = next((part for part in (path, *path.parents) if part.is_file()), None)
    if file is None:
        zarr_like = not path.is_dir() or any((path / name).exists() for name in METADATA)
        if not zarr_like and (files := parquet_files(local, path.as_posix())):
            return open_parquet(local, files, choice)
        return open_zarr(open_node(location))
    try:
        with file.open("rb") as stream:
            head = stream.read(6)
    except OSError as error:
        raise StorageError(f"{shown(file)} cannot be read ({error.strerror}). Check your access.") from error
    kind = next(
        (f for f in FILE_FORMATS if file.suffix.lower() in f.suffixes or head.startswith(f.magic)), TEXT
    )
    if file != path and not kind.nested:
        raise MissingPathError(f"{shown(location)} does not exist. Check the path.")
    inner = "/" + "/".join(path.relative_to(file).parts)
    return kind.open(File(local, str(file), shown(location), inner), choice)


def _open_url(url: str, options: Mapping[str, Any] | None, choice: Chooser) -> Contents:
    name = re.sub(r"\.(gz|bz2|xz)$", "", urlsplit(url).path.lower().rstrip("/"))
    kind = next((f for f in FILE_FORMATS if name.endswith(f.suffixes)), None)
    if kind is not None and not kind.remote:
        raise BadValueError(f"{shown(url)} can be read only from a local disk. Download it first.")
    missing = MissingPathError(f"{shown(url)} does not exist. Check the address.")
    if kind is None:
        try:
            return open_zarr(open_node(url, options))
        except MissingPathError as error:
            missing = error
    with reaching(url):
        filesystem, path = url_filesystem(url, options)
        is_file = kind is not None and filesystem.isfile(path)
        files = [] if is_file else parquet_files(filesystem, path)
    if kind is not None and is_file:
        return kind.open(File(filesystem, path, shown(url)), choice)
    if not files:
        raise missing
    return open_parquet(filesystem, files, choice)
