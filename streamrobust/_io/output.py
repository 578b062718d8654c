"""Write stores and files so that nothing is lost or left half-written."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from streamrobust._errors import BadValueError, PathTakenError, StorageError, UserError
from streamrobust._formats.locations import is_url, reaching, shown, url_filesystem
from streamrobust._formats.suffixes import foreign_suffix
from streamrobust._io.local_output import stage_locally
from streamrobust._io.remote_output import PREVIOUS, stage_remote_file, stage_remote_store
from streamrobust._io.store_keys import MARK, read_attributes

FILE = "file"  # the kind of an output that is one file, and carries no mark

# By default a flipped bit is read back silently, and an unwritten chunk cannot be told from a lost one.
ARRAY_OPTIONS: dict[str, Any] = {
    "compressors": [{"name": "zstd", "configuration": {"level": 1, "checksum": False}}, {"name": "crc32c"}],
    "config": {"write_empty_chunks": True},
}


def check_target(path: str | os.PathLike, kind: str, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    """Refuse a place where writing would destroy anything but an earlier output of the same kind."""
    if not isinstance(path, str | os.PathLike):
        raise BadValueError(f"Output goes to a path or a URL, not to {shown(path)}.")
    target = normal_location(path)
    for location in inputs:
        if _overlap(target, normal_location(location)):
            raise PathTakenError(f"{shown(path)} overlaps the input {shown(location)}. Choose another path.")
    with reaching(path):
        taken, found = _look_at(target, kind)
    if taken and found != kind:
        wanted = "file" if kind == FILE else f"streamrobust {kind}"
        raise PathTakenError(
            f"{shown(path)} exists and is not a {wanted}, so it is never replaced. Choose another path."
        )
    suffix = foreign_suffix(os.fspath(path))
    if suffix and kind != FILE and not taken:
        raise BadValueError(
            f"{shown(path)} ends in {suffix}, but a {kind} is written only as a Zarr store, which is a "
            "folder. Give it the suffix .zarr, or none."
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


def normal_location(location: Any) -> str:
    """One spelling for all the ways to name a place."""
    text = os.fspath(location).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else Path(text).expanduser().resolve().as_posix()


def locate(location: Any) -> tuple[Any, str]:
    """The file system of a path or a URL, and the path within it."""
    normal = normal_location(location)
    return url_filesystem(normal, None) if is_url(normal) else (LocalFileSystem(), normal)


def _overlap(first: str, second: str) -> bool:
    """Whether one location is the other, or lies within it."""
    return f"{first}/".startswith(f"{second}/") or second.startswith(f"{first}/")


def _look_at(target: str, kind: str) -> tuple[bool, Any]:
    """Whether anything is in the way of an output of this kind, and the kind of output that is there."""
    filesystem, path = locate(target)
    if filesystem.isfile(path):
        return True, FILE
    if not filesystem.isdir(path):
        return filesystem.exists(path), None  # such as a device or a pipe
    # An empty folder can become a store, but not a file.
    if kind == FILE or filesystem.ls(path):
        return True, read_attributes(filesystem, path).get(MARK)
    return False, None


@contextmanager
def staged(
    path: str | os.PathLike, kind: str, overwrite: bool, condition: Callable[[], None] = lambda: None
) -> Iterator[Any]:
    """A place to build an output in. It takes the place of `path` only once the block has succeeded.

    That place is a local path, but for a store that goes to a URL. An earlier output hands on its
    permissions, and any files that a user has put into its folder. `condition` may raise an error to keep
    the earlier store; no other writer comes between that call and the replacement.
    """
    check_target(path, kind, overwrite)
    target = normal_location(path)

    def check() -> None:
        check_target(path, kind, overwrite)
        if is_url(target) and kind != FILE:
            check_target(target + PREVIOUS, kind, overwrite=True)
        condition()

    stage: AbstractContextManager[Any]
    if not is_url(target):
        stage = stage_locally(target, check)
    elif kind == FILE:
        stage = stage_remote_file(target, overwrite, check)
    else:
        stage = stage_remote_store(target, kind, check)
    try:
        with stage as place:
            yield place
    except OSError as error:
        if isinstance(error, UserError):
            raise
        cause = type(error).__name__ if is_url(target) else error  # a server's message may quote a key
        raise StorageError(
            f"{shown(path)} could not be written ({cause}). Check the free space and the permissions."
        ) from error
