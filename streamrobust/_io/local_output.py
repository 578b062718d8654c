"""Put an output in its place on a local disk, in one step."""

import atexit
import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from filelock import FileLock
from fsspec.implementations.local import LocalFileSystem

from streamrobust._io.store_keys import LOCK, ROOT, in_the_way, is_own, own_arrays

FLUSHES = 32  # files that are flushed at once, so that they share one wait for the disk
AT_FDCWD = -100  # Linux's constants for `renameat2`
RENAME_EXCHANGE = 2


@contextmanager
def stage_locally(location: str, check: Callable[[], None]) -> Iterator[Path]:
    """`check` runs just before the output takes its place, while other writers of that path wait."""
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.partial-", dir=target.parent))
    new = scratch / "new"
    old = scratch / "old"
    try:
        yield new
        if target.exists():
            _flush(new)
        with _lock(target):
            check()
            try:
                _replace(target, new, old)
            finally:
                if old.exists() and not target.exists():
                    old.rename(target)
    except (KeyboardInterrupt, SystemExit):  # a write on one of Zarr's threads may yet make the folder again
        atexit.register(_remove, scratch)
        raise
    finally:
        if target.exists() or not old.exists():  # otherwise `old` is the only copy of the earlier output
            _remove(scratch)


@contextmanager
def _lock(target: Path) -> Iterator[None]:
    """Lock a file beside the output. The system frees the lock however the process ends.

    The holder may remove that file: a waiting `FileLock` notices, and locks a new one.
    """
    path = target.with_name(f".{target.name}{LOCK}")
    with FileLock(path, mode=0o666):  # other users may write this output too
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes no open file, and there `FileLock` removes it later
                path.unlink()


def _flush(output: Path) -> None:
    """Have the files on the disk before the earlier output goes, or a power cut could lose both."""
    paths = _entries(output) if output.is_dir() else [output]
    files = filter(Path.is_file, paths)
    with ThreadPoolExecutor(FLUSHES) as pool:
        while batch := list(islice(files, FLUSHES)):
            list(pool.map(_flush_file, batch))


def _flush_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _replace(target: Path, new: Path, old: Path) -> None:
    if target.is_dir():
        _link_users_files(target, new)
        _copy_folder_permissions(target, new)
        if _exchange(new, target):
            return
        target.rename(old)
    elif target.exists():
        _copy_permissions(target, new)
    new.replace(target)


def _link_users_files(store: Path, new: Path) -> None:
    """Give the new store each file, link and empty folder of the earlier one that is no part of Zarr."""
    arrays = own_arrays(LocalFileSystem(), store.as_posix())
    for path in _entries(store):
        key = path.relative_to(store)
        if is_own(key.as_posix(), arrays) or key.as_posix() in arrays:
            continue
        copy = new / key
        if path.is_dir() and not path.is_symlink():
            copy.mkdir(parents=True, exist_ok=True)
            continue
        if os.path.lexists(copy):
            raise in_the_way(key.as_posix())
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(path, copy, follow_symlinks=False)
        except OSError:  # not every file system has hard links
            shutil.copy2(path, copy, follow_symlinks=False)


def _entries(folder: Path) -> Iterator[Path]:
    """All that a folder holds, at any depth. Unlike `rglob`, this fails on a folder that cannot be listed."""
    for path in folder.iterdir():
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from _entries(path)


def _copy_folder_permissions(store: Path, new: Path) -> None:
    """An entry that the earlier store lacked gets the permissions of that store's folder or root file."""
    if (store / ROOT).exists():
        for path in _entries(new):
            earlier = store / path.relative_to(new)
            if path.is_symlink():
                continue
            if not earlier.exists() or earlier.is_dir() != path.is_dir():
                earlier = store if path.is_dir() else store / ROOT
            if not earlier.samefile(path):
                _copy_permissions(earlier, path)
    _copy_permissions(store, new)


def _copy_permissions(earlier: Path, new: Path) -> None:
    """The mode and any access control list; and the group and the owner, as far as this user may set them."""
    written = new.stat()
    shutil.copystat(earlier, new)
    os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
    if sys.platform != "win32":
        status = earlier.stat()
        with suppress(PermissionError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform != "linux":
        return False
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is None:
        return False
    return rename(AT_FDCWD, os.fsencode(first), AT_FDCWD, os.fsencode(second), RENAME_EXCHANGE) == 0


def _remove(scratch: Path) -> None:
    for folder, _, _ in os.walk(scratch):
        with suppress(OSError):
            os.chmod(folder, 0o700)  # a read-only folder cannot be emptied
    shutil.rmtree(scratch, ignore_errors=True)
