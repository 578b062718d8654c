"""The table of formats, and the way to tell which one an object, a path or a URL has."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

import zarr
from fsspec.implementations.local import LocalFileSystem
from zarr.abc.store import Store

from streamrobust._errors import BadValueError, MissingPathError, StorageError, listed
from streamrobust._formats import envi, parquet
from streamrobust._formats.archives import open_zip
from streamrobust._formats.arrays import open_array
from streamrobust._formats.arrow import open_arrow_table, open_feather
from streamrobust._formats.contents import Chooser, Contents
from streamrobust._formats.excel import open_workbook
from streamrobust._formats.files import File
from streamrobust._formats.folders import open_folder
from streamrobust._formats.geotiff import open_geotiff
from streamrobust._formats.hdf5 import open_hdf5, open_hdf5_node
from streamrobust._formats.locations import (
    is_remote_file,
    is_url,
    no_such_path,
    reaching,
    retried,
    shown,
    url_filesystem,
)
from streamrobust._formats.matlab import open_matlab
from streamrobust._formats.netcdf import open_classic
from streamrobust._formats.npy import open_npy, open_npz
from streamrobust._formats.pandas import open_frame
from streamrobust._formats.polars import open_polars
from streamrobust._formats.suffixes import PARQUET_SUFFIXES
from streamrobust._formats.text.reader import open_text
from streamrobust._formats.xarray import open_xarray
from streamrobust._formats.zarr import METADATA, open_node, open_zarr


@dataclass(frozen=True)
class FileFormat:
    open: Callable[[File, Chooser], Contents]
    suffixes: tuple[str, ...] = ()
    magic: tuple[bytes, ...] = ()  # what its files may begin with
    remote: bool = False  # whether it can be read from a URL
    nested: bool = False  # whether a path can go on within the file


def _refused(kind: str, remedy: str) -> Callable[[File, Chooser], NoReturn]:
    def refuse(file: File, choice: Chooser) -> NoReturn:
        raise BadValueError(f"{file.name} is {kind}, which cannot be read. {remedy}.")

    return refuse


TEXT = FileFormat(open_text, (".csv", ".tsv", ".txt", ".tab"), remote=True)
ENVI = FileFormat(lambda file, _: envi.open_envi(file), (".hdr",))
# A file has the first format whose suffix or magic it has, and is text if there is none.
FILE_FORMATS = (
    FileFormat(lambda file, _: open_classic(file), (), (b"CDF\1", b"CDF\2"), nested=True),
    FileFormat(_refused("NetCDF's CDF-5", "Convert it with `nccopy -k nc4`"), (), (b"CDF\5",), nested=True),
    FileFormat(open_hdf5, (".h5", ".hdf5", ".he5", ".nc"), (b"\x89HDF", b"MATLAB 7.3 MAT"), nested=True),
    FileFormat(lambda file, _: open_matlab(file), (".mat",), (b"MATLAB 5.0 MAT",), nested=True),
    FileFormat(lambda file, _: open_npy(file), (".npy",), (b"\x93NUMPY",)),
    FileFormat(lambda file, _: open_npz(file), (".npz",), nested=True),
    FileFormat(open_workbook, (".xlsx", ".xlsm"), remote=True, nested=True),
    FileFormat(
        _refused("another kind of spreadsheet", "Save it as .xlsx or CSV"),
        (".ods", ".xlsb"),
        (b"\xd0\xcf\x11\xe0",),
    ),
    FileFormat(lambda file, _: open_geotiff(file), (".tif", ".tiff"), nested=True),
    ENVI,
    TEXT,
    FileFormat(
        lambda file, choice: parquet.open_parquet([parquet.Part(file)], choice),
        PARQUET_SUFFIXES,
        (parquet.MAGIC,),
        remote=True,
    ),
    FileFormat(open_feather, (".feather", ".arrow", ".arrows", ".ipc"), (b"ARROW1\0\0",)),
    FileFormat(open_zip, (".zip",), (b"PK\3\4",), remote=True, nested=True),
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
    if "polars" in library:
        return open_polars(data, choice)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "chunks"):  # a table, and not one column
        return open_arrow_table(data, choice)
    return open_array(data)


def _open_path(location: str, choice: Chooser) -> Contents:
    path = Path(location).expanduser().absolute()
    local = LocalFileSystem()
    file = next((part for part in (path, *path.parents) if part.is_file()), None)
    if file is None:
        if not path.is_dir() or any((path / name).exists() for name in METADATA):
            return open_zarr(open_node(location))
        folder = File(local, path.resolve().as_posix(), shown(location))
        return _open_folder(folder, local.find(folder.path), choice)
    kind = _format_of(file)
    if file != path and not kind.nested:
        raise no_such_path(location)
    inner = "/".join(path.relative_to(file).parts)
    return kind.open(File(local, str(file), shown(file if inner else location), inner), choice)


def _format_of(file: Path) -> FileFormat:
    try:
        with file.open("rb") as stream:
            head = stream.read(16)
    except OSError as error:
        raise StorageError(f"{shown(file)} cannot be read ({error.strerror}). Check your access.") from error
    for kind in FILE_FORMATS:
        if file.suffix.lower() in kind.suffixes or head.startswith(kind.magic):
            return kind
    return ENVI if envi.header_of(file) else TEXT


def _open_folder(folder: File, paths: list[str], choice: Chooser) -> Contents:
    table = open_folder(folder, paths, choice)
    if table is not None:
        return table
    names = [path.removeprefix(folder.path).lstrip("/") for path in paths]
    raise MissingPathError(
        f"{folder.name} holds no Zarr array or group, and no Parquet file (its files: {listed(names, 5)}). "
        "Name one file, or the folder that holds zarr.json or .zarray."
    )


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
        is_file = kind is not None and is_remote_file(filesystem, path)
        paths = [] if is_file else retried(lambda: filesystem.find(path))
    if kind is not None and is_file:
        return kind.open(File(filesystem, path, shown(url)).seekable(), choice)
    if not paths:
        raise missing
    return _open_folder(File(filesystem, path.rstrip("/"), shown(url)), paths, choice)
