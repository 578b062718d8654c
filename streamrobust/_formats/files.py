"""Files that are local, remote or temporary, as the readers take them."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from fsspec.implementations.local import LocalFileSystem

from streamrobust._errors import BadValueError, StorageError, UserError
from streamrobust._formats.locations import is_http, reaching, retried

COPIED_BYTES = 2**22  # at once
FETCHED_BYTES = 2**16  # at least, in one request


class Scratch:
    """A temporary file without a name, so that nothing is left of it however the process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(prefix="streamrobust-")  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    @classmethod
    def of(cls, stream: IO[bytes]) -> "Scratch":
        scratch = cls()
        while block := stream.read(COPIED_BYTES):
            scratch.append(block)
        return scratch

    def append(self, block: bytes) -> None:
        try:
            self.file.seek(0, os.SEEK_END)
            self.file.write(block)
            self.file.flush()
        except OSError as error:
            raise StorageError(
                f"A temporary file could not be written ({error}). Free some space in "
                f"{tempfile.gettempdir()!r}, or set TMPDIR."
            ) from error

    def open(self, mode: str = "rb") -> IO[bytes]:
        """As a `Path` does. Each stream has a position of its own."""

        def read(start: int, stop: int) -> bytes:
            return np.memmap(self.file, "u1", "r", start, stop - start).tobytes()

        return io.BufferedReader(_Ranges(read, os.fstat(self.file.fileno()).st_size))

    @cached_property
    def _copy(self) -> str:
        with tempfile.NamedTemporaryFile(prefix="streamrobust-", delete=False) as copy:
            weakref.finalize(self, os.remove, copy.name)
            shutil.copyfileobj(self.open(), copy, COPIED_BYTES)
        return copy.name

    def __reduce__(self) -> tuple:
        """Another process on this machine, which computes a lazy result, needs a name to open it by."""
        return Path, (self._copy,)


@dataclass(frozen=True, repr=False)
class File:
    filesystem: Any
    path: str
    name: str  # as messages give it
    inner: str = ""  # the path of an array within it
    copy: Scratch | Path | None = None  # which is read in its place

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    def open(self, buffer_size: int = FETCHED_BYTES) -> IO[bytes]:
        """A remote file is fetched in just the ranges that are read, and each of them is retried."""
        if self.copy is not None or self.is_local:
            return (self.copy or Path(self.path)).open("rb")

        def read(start: int, stop: int) -> bytes:
            return retried(lambda: self.filesystem.cat_file(self.path, start=start, end=stop))

        return io.BufferedReader(_Ranges(read, self._size), buffer_size)

    @cached_property
    def _size(self) -> int:
        return retried(lambda: self.filesystem.size(self.path))

    def seekable(self) -> "File":
        """From a server without ranges, the file is downloaded once."""

        def fetch() -> File:
            try:
                with self.filesystem.open(self.path, cache_type="none") as stream:
                    stream.seek(1)
                    stream.read(1)
            except ValueError:  # which is how fsspec says so
                with self.filesystem.open(self.path, block_size=0) as stream:
                    return replace(self, copy=Scratch.of(stream))
            return self

        with reaching(self.path):
            return retried(fetch) if is_http(self.filesystem) else self


class _Ranges(io.RawIOBase):
    """A stream over a function that reads a range of bytes."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read = read
        self._size = size
        self._position = 0

    def readinto(self, buffer: Any) -> int:
        stop = min(self._position + len(buffer), self._size)
        block = self._read(self._position, stop) if stop > self._position else b""
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


@contextmanager
def opening(file: File, kind: str) -> Iterator[None]:
    """Turn the errors of a format's library, which are of any type, into one that names the file."""
    try:
        yield
    except (UserError, MemoryError, Warning):
        raise
    except Exception as error:
        raise BadValueError(
            f"{file.name} cannot be opened as {kind} ({error}). Restore the file, or save it again."
        ) from error
