"""Tell a file's format, and open it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from fsspec.implementations.local import LocalFileSystem

from streamrobust._errors import BadValueError, MissingPathError, StorageError
from streamrobust._io import parquet, text
from streamrobust._io.columns import Choice
from streamrobust._io.hdf5 import open_hdf5
from streamrobust._io.sources import NpyFile, NpySource, Source
from streamrobust._io.stores import is_url, open_node, reaching, shown, url_filesystem
from streamrobust._io.zarrs import open_zarr

ZARR_METADATA = "zarr.json", ".zarray", ".zgroup"
HDF5_SUFFIXES = ".h5", ".hdf5", ".he5", ".nc"


def open_location(location: str | os.PathLike, options: Mapping[str, Any] | None, choice: Choice) -> Source:
    if is_url(location):
        return _open_url(str(location), options, choice)
    path, local = Path(location).expanduser().resolve(), LocalFileSystem()
    file = next((part for part in (path, *path.parents) if part.is_file()), None)
    if file is None:
        zarr_like = not path.is_dir() or any((path / name).exists() for name in ZARR_METADATA)
        if not zarr_like and (files := parquet.parquet_files(local, path.as_posix())):
            return parquet.open_parquet(local, files, choice)
        return open_zarr(open_node(location), choice)
    try:
        with file.open("rb") as stream:
            magic = stream.read(6)
    except OSError as error:
        raise StorageError(f"{shown(file)} cannot be read ({error.strerror}). Check your access.") from error
    suffix = file.suffix.lower()
    if magic.startswith(b"\x89HDF") or suffix in HDF5_SUFFIXES:
        return open_hdf5(file, "/" + "/".join(path.relative_to(file).parts), choice)
    if file != path:
        raise MissingPathError(f"{shown(location)} does not exist. Check the path.")
    if magic == b"\x93NUMPY" or suffix == ".npy":
        return choice.of(_open_npy(file))
    if suffix in parquet.SUFFIXES or (magic.startswith(b"PAR1") and suffix not in text.SUFFIXES):
        return parquet.open_parquet(local, [str(file)], choice)
    return text.open_text(local, str(file), shown(location), choice)


def _open_url(url: str, options: Mapping[str, Any] | None, choice: Choice) -> Source:
    if url.startswith("file://"):
        return open_location(url.removeprefix("file://"), None, choice)
    name = re.sub(r"\.(gz|bz2|xz)$", "", urlsplit(url).path.lower().rstrip("/"))
    if name.endswith((*HDF5_SUFFIXES, ".npy")):
        raise BadValueError(f"{shown(url)} can be read only from a local disk. Download it first.")
    missing = MissingPathError(f"{shown(url)} does not exist. Check the address.")
    if not name.endswith(text.SUFFIXES + parquet.SUFFIXES):
        try:
            return open_zarr(open_node(url, options), choice)
        except MissingPathError as error:
            missing = error
    with reaching(url):
        filesystem, path = url_filesystem(url, options)
        is_file = name.endswith(text.SUFFIXES + parquet.SUFFIXES) and filesystem.isfile(path)
        files = [path] if is_file else parquet.parquet_files(filesystem, path)
    if not files:
        raise missing
    if is_file and name.endswith(text.SUFFIXES):
        return text.open_text(filesystem, path, shown(url), choice)
    return parquet.open_parquet(filesystem, files, choice)


def _open_npy(path: Path) -> Source:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError) as error:
        raise BadValueError(
            f"{shown(path)} is not a whole .npy file of numbers ({error}). Save it again with numpy.save."
        ) from error
    return NpySource(NpyFile(path, array.shape, array.dtype))
