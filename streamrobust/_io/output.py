"""Write stores and files so that nothing is lost or left half-written."""

import atexit
import ctypes
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import fsspec
from zarr.codecs import Crc32cCodec, ZstdCodec

from streamrobust._errors import BadValueError, PathTakenError, StorageError, UserError
from streamrobust._formats.locations import is_url, reaching, shown

MARK = "streamrobust"  # the attribute that says what kind of output a store is
FILE = "file"  # the kind of an output that is one file, and carries no mark
PREVIOUS = ".previous"  # in object storage, an earlier output waits under this suffix while it is replaced
ROOT = "zarr.json"
AT_FDCWD = -100  # Linux's constants for `renameat2`
RENAME_EXCHANGE = 2

# By default a flipped bit is read back silently, and an unwritten chunk cannot be told from a lost one.
ARRAY_OPTIONS: dict[str, Any] = {
    "compressors": [ZstdCodec(level=1), Crc32cCodec()],
    "config": {"write_empty_chunks": True},
}


def check_target(path: str | os.PathLike, kind: str, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    """Refuse a place where writing would destroy anything but an earlier output of the same kind."""
    if not isinstance(path, str | os.PathLike):
        raise BadValueError(f"Output goes to a path or a URL, not to {shown(path)}.")
    target = _normal(path)
    for location in inputs:
        if _overlap(target, _normal(location)):
            raise PathTakenError(f"{shown(path)} overlaps the input {shown(location)}. Choose another path.")
    with reaching(path):
        taken, found = _look_at(target, kind)
    if taken and found != kind:
        wanted = "file" if kind == FILE else f"streamrobust {kind}"
        raise PathTakenError(
            f"{shown(path)} exists and is not a {wanted}, so it is never replaced. Choose another path."
        )
    if taken and not overwrite:
        raise PathTakenError(
            f"{shown(path)} already exists. Choose another path, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )
    if not is_url(target):
        folder = next(parent for parent in Path(target).parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise StorageError(
                f"{shown(folder)} is not a folder that can be written to. Choose another path."
            )


def check_array_name(name: str, taken: Any = ()) -> None:
    """A column's name becomes that of a folder within a Zarr group."""
    if re.search(r"^(\.*$|__|zarr\.json$)|[/\\\x00]", name) or len(name.encode()) > 255 or name in taken:
        raise BadValueError(
            f"{name!r} cannot name an array in this Zarr group. Write Parquet or CSV instead."
        )


def _normal(location: Any) -> str:
    text = os.fspath(location).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else Path(text).expanduser().resolve().as_posix()


def _overlap(first: str, second: str) -> bool:
    """Whether one location is the other, or lies within it."""
    return f"{first}/".startswith(f"{second}/") or second.startswith(f"{first}/")


def _look_at(target: str, kind: str) -> tuple[bool, Any]:
    """Whether anything is in the way of an output of this kind, and the kind of output that is there."""
    if is_url(target):
        filesystem, path = fsspec.url_to_fs(target)
    else:
        filesystem = fsspec.filesystem("file")
        path = target
    filesystem.invalidate_cache()
    if filesystem.isfile(path):
        return True, FILE
    # An empty folder can become a store, but not a file.
    if filesystem.isdir(path) and (kind == FILE or filesystem.ls(path)):
        return True, _kind_of(filesystem, path)
    return False, None


def _kind_of(filesystem: Any, folder: str) -> Any:
    try:
        return json.loads(filesystem.cat_file(f"{folder}/{ROOT}"))["attributes"][MARK]
    except (OSError, ValueError, KeyError, TypeError):
        return None


@contextmanager
def staged(path: str | os.PathLike, kind: str, overwrite: bool) -> Iterator[Any]:
    """A place to build an output in. It takes the place of `path` only once the block has succeeded.

    That place is a local path, but for a store that goes to a URL.
    """
    check_target(path, kind, overwrite)
    target = _normal(path)
    if not is_url(target):
        stage: Any = _stage_locally
    elif kind == FILE:
        stage = _stage_remote_file
    else:
        stage = _stage_remote_store
    try:
        with stage(target, kind) as place:
            yield place
            check_target(path, kind, overwrite)
    except OSError as error:
        if isinstance(error, UserError):
            raise
        cause = type(error).__name__ if is_url(target) else error  # a server's message may quote a key
        raise StorageError(
            f"{shown(path)} could not be written ({cause}). Check the free space and the permissions."
        ) from error


@contextmanager
def _stage_locally(location: str, kind: str) -> Iterator[Path]:
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.partial-", dir=target.parent))
    new = scratch / "new"
    old = scratch / "old"
    try:
        yield new
        if target.is_dir() and _exchange(new, target):
            return
        if target.is_dir():
            target.rename(old)
        new.replace(target)
    except (KeyboardInterrupt, SystemExit):  # a write on one of Zarr's threads may yet make the folder again
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        raise
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform != "linux":
        return False
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is None:
        return False
    return rename(AT_FDCWD, os.fsencode(first), AT_FDCWD, os.fsencode(second), RENAME_EXCHANGE) == 0


@contextmanager
def _stage_remote_file(url: str, kind: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="streamrobust-") as folder:
        yield Path(folder) / "new"
        filesystem, target = fsspec.url_to_fs(url)
        filesystem.put_file(str(Path(folder) / "new"), target)


@contextmanager
def _stage_remote_store(url: str, kind: str) -> Iterator[str]:
    """Object stores cannot rename. So the earlier output is copied aside until the new one is whole."""
    filesystem, target = fsspec.url_to_fs(url)
    suffix = f".partial-{uuid4().hex[:8]}"
    try:
        yield url + suffix
        check_target(url + PREVIOUS, kind, overwrite=True)
        if is_whole(filesystem, target):
            _copy(filesystem, target, target + PREVIOUS, kind)
        _copy(filesystem, target + suffix, target, kind)
        _remove(filesystem, target + PREVIOUS, kind)
    finally:
        _remove(filesystem, target + suffix, kind)


def is_whole(filesystem: Any, store: str) -> bool:
    try:
        return "node_type" in json.loads(filesystem.cat_file(f"{store}/{ROOT}"))
    except (FileNotFoundError, ValueError):
        return False


def _keys(filesystem: Any, store: str) -> tuple[list[str], list[str]]:
    """The keys of the store's chunks, and those of its metadata but the root."""
    filesystem.invalidate_cache()
    keys = [path.removeprefix(f"{store}/") for path in filesystem.find(store)]
    chunks = [key for key in keys if not key.endswith(ROOT)]
    metadata = [key for key in keys if key.endswith(ROOT) and key != ROOT]
    return chunks, metadata


def _empty(filesystem: Any, store: str, kind: str) -> None:
    """Leave only a root that Zarr refuses to open, and that still says whose the store is."""
    unfinished = {"zarr_format": "unfinished", "attributes": {MARK: kind}}
    filesystem.pipe_file(f"{store}/{ROOT}", json.dumps(unfinished).encode())
    chunks, metadata = _keys(filesystem, store)
    for part in metadata, chunks:
        if part:
            filesystem.rm([f"{store}/{key}" for key in part])


def _copy(filesystem: Any, source: str, target: str, kind: str) -> None:
    """Metadata goes last, so that no array opens before its chunks are there."""
    _empty(filesystem, target, kind)
    chunks, metadata = _keys(filesystem, source)
    for part in chunks, metadata, [ROOT]:
        if part:
            filesystem.copy([f"{source}/{key}" for key in part], [f"{target}/{key}" for key in part])


def _remove(filesystem: Any, store: str, kind: str) -> None:
    filesystem.invalidate_cache()
    if filesystem.exists(store):
        _empty(filesystem, store, kind)
        filesystem.rm_file(f"{store}/{ROOT}")
