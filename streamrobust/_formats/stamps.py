"""What a store tells of its files without a read: sizes, times and ETags.

A *stamp* is a hash of those facts, which changes when a file does. It is None where the store tells nothing.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from fsspec.implementations.local import LocalFileSystem

from streamrobust._formats.files import File
from streamrobust._formats.locations import is_http, reaching, retried

# The facts by which fsspec's file systems tell one version of a file from the next, the surest first
VERSION_FACTS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified"


@runtime_checkable
class Stamped(Protocol):
    def stamp(self) -> str | None:
        """That of the array's files, and of the array's place within them."""


def stamp_of(array: Any) -> str | None:
    return array.stamp() if isinstance(array, Stamped) else None


def joined_stamp(facts: Iterable[Any]) -> str | None:
    """None if any of the facts is."""
    digest = hashlib.sha256()
    for fact in facts:
        if fact is None:
            return None
        digest.update(f"{fact!r}\n".encode())
    return digest.hexdigest()


def local_stamp(path: str | Path) -> str | None:
    """The time of the last change of status shows an edit even if the time of writing was set back."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def file_stamp(file: File) -> str | None:
    if file.copy is not None:
        return None
    if file.is_local:
        return local_stamp(file.path)
    with reaching(file.path):
        file.filesystem.invalidate_cache()
        return _remote_stamp(retried(lambda: file.filesystem.info(file.path)))


def folder_stamp(filesystem: Any, folder: str) -> str | None:
    """That of all the files within a folder, at any depth."""
    if isinstance(filesystem, LocalFileSystem):
        return joined_stamp(_local_facts(folder))
    if is_http(filesystem):  # which cannot be listed
        return None
    filesystem.invalidate_cache()
    try:
        listing = retried(lambda: filesystem.find(folder, detail=True))
    except OSError:  # reading may be allowed where listing is not
        return None
    return joined_stamp(_remote_facts(listing, folder)) if listing else None


def _local_facts(folder: str) -> Iterator[str | None]:
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        folders.sort()
        yield os.path.relpath(parent, folder)
        for name in sorted(names):
            yield name
            yield local_stamp(os.path.join(parent, name))
    if errors:
        yield None


def _remote_facts(listing: dict[str, dict], folder: str) -> Iterator[str | None]:
    for path in sorted(listing):
        yield path.removeprefix(folder)
        yield _remote_stamp(listing[path])


def _remote_stamp(info: dict) -> str | None:
    version = next((info[fact] for fact in VERSION_FACTS if info.get(fact)), None)
    return None if version is None else f"{info['size']} {version}"
