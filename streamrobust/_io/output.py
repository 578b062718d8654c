"""Write Zarr stores so that nothing is lost or left half-written."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from streamrobust._errors import BadValueError, PathTakenError, StorageError, UserError
from streamrobust._io.stores import is_url, shown

MARK = "streamrobust"  # the attribute that says what kind of output a store is

# By default a flipped bit is read back silently, and an unwritten chunk cannot be told from a lost one.
ARRAY_OPTIONS: dict[str, Any] = {
    "compressors": [ZstdCodec(level=1), Crc32cCodec()],
    "config": {"write_empty_chunks": True},
}


def check_target(path: str | os.PathLike, kind: str, overwrite: bool, inputs: Iterable[str] = ()) -> Path:
    """Refuse a place where writing would destroy anything but an earlier output of the same kind."""
    if is_url(path) or not isinstance(path, str | os.PathLike):
        raise BadValueError(f"Output goes to a local folder, not to {shown(path)}. Pass a path.")
    target = Path(path).expanduser().resolve()
    for location in inputs:
        source = Path(location.removeprefix("file://")).expanduser().resolve()
        if source.is_relative_to(target) or target.is_relative_to(source):
            raise PathTakenError(f"{shown(path)} overlaps the input {shown(location)}. Choose another path.")
    if target.exists() and (target.is_file() or any(target.iterdir())):
        if _kind_of(target) != kind:
            raise PathTakenError(
                f"{shown(path)} exists and is not a streamrobust {kind}, so it is never replaced. "
                "Choose another path."
            )
        if not overwrite:
            raise PathTakenError(
                f"{shown(path)} already exists. Choose another path, or replace it with overwrite=True "
                "(--overwrite on the command line)."
            )
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise StorageError(f"{shown(folder)} is not a folder that can be written to. Choose another path.")
    return target


def _kind_of(folder: Path) -> Any:
    try:
        return json.loads((folder / "zarr.json").read_bytes())["attributes"][MARK]
    except (OSError, ValueError, KeyError, TypeError):
        return None


@contextmanager
def staged(path: str | os.PathLike, kind: str, overwrite: bool) -> Iterator[Path]:
    """A place to build a store in. It takes the place of `path` only once the block has succeeded."""
    target = check_target(path, kind, overwrite)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.partial-", dir=target.parent))
        new, old = scratch / "new", scratch / "old"
        try:
            yield new
            if check_target(path, kind, overwrite).exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        if isinstance(error, UserError):
            raise
        raise StorageError(
            f"{shown(path)} could not be written ({error}). Check the free space and the permissions."
        ) from error


class RecordWriter:
    """Writes each field of a table of records to an array of its own, one whole chunk at a time."""

    CHUNK_ROWS = 2**18  # 2 MiB of float64

    def __init__(self, folder: Path, attributes: dict[str, Any], n_rows: int, dtype: np.dtype) -> None:
        group = zarr.create_group(folder, attributes=attributes)
        chunks = (max(min(self.CHUNK_ROWS, n_rows), 1),)
        self._arrays = {
            name: group.create_array(
                name,
                shape=(n_rows,),
                chunks=chunks,
                dtype=dtype[name],
                dimension_names=["row"],
                **ARRAY_OPTIONS,
            )
            for name in dtype.names or ()
        }

    def __call__(self, start: int, records: np.ndarray) -> dict[str, int]:
        """Store a chunk, and count the rows that are set in each Boolean field."""
        for name, array in self._arrays.items():
            array[start : start + len(records)] = records[name]
        return {name: int(records[name].sum()) for name in self._arrays if records.dtype[name].kind == "b"}
