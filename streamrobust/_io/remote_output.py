"""Put an output in its place in object storage, which cannot rename.

Keys are copied and removed one by one, since fsspec's `copy` and `rm` take `*`, `?` and `[…]` as patterns.
"""

import json
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from streamrobust._formats.locations import shown, url_filesystem
from streamrobust._io.lease import leased
from streamrobust._io.store_keys import (
    ARRAYS,
    LOCK,
    MARK,
    ROOT,
    in_the_way,
    is_own,
    own_arrays,
    read_metadata,
)

PREVIOUS = ".previous"  # an earlier output waits under this suffix while it is replaced
REQUESTS = 32  # at once: enough to hide their latency


@contextmanager
def stage_remote_file(url: str, overwrite: bool, check: Callable[[], None]) -> Iterator[Path]:
    """Unless `overwrite`, the write is conditional: another writer's file may come after `check`."""
    with tempfile.TemporaryDirectory(prefix="streamrobust-") as folder:
        new = Path(folder) / "new"
        yield new
        check()
        filesystem, target = url_filesystem(url, None)
        try:
            filesystem.put_file(str(new), target, mode="overwrite" if overwrite else "create")
        except FileExistsError:
            check()  # which names the remedy
            raise


@contextmanager
def stage_remote_store(url: str, kind: str, check: Callable[[], None]) -> Iterator[str]:
    """The earlier output is copied aside until the new one is whole. Other writers wait from `check` on.

    Once the new one is whole, no failure is an error: a caller who repeated an update would count it twice.
    """
    filesystem, target = url_filesystem(url, None)
    suffix = f".partial-{uuid4().hex[:8]}"
    is_in_place = False
    try:
        with _removed_afterwards(filesystem, target + suffix):
            yield url + suffix
            with leased(filesystem, target + LOCK) as lease:
                check()
                stores = _Stores(filesystem, kind, lease.renew)
                if is_whole(filesystem, target):
                    stores.copy(target, target + PREVIOUS)
                stores.copy(target + suffix, target)
                is_in_place = True
                stores.remove(target + PREVIOUS)
    except OSError as error:
        if not is_in_place:
            raise
        warnings.warn(
            f"{shown(url)} is written, but its copies could not be removed ({type(error).__name__}). "
            f"Delete any that lie beside it and end in {PREVIOUS} or {suffix}.",
            stacklevel=2,
        )


@contextmanager
def _removed_afterwards(filesystem: Any, folder: str) -> Iterator[None]:
    try:
        yield
    finally:
        _each(filesystem.rm_file, filesystem.find(folder), lambda: None)


def is_whole(filesystem: Any, store: str) -> bool:
    return "node_type" in read_metadata(filesystem, store)


@dataclass(frozen=True)
class _Stores:
    """Copies and removes outputs of one kind, and leaves alone any files that a user has put among them."""

    filesystem: Any
    kind: str
    renew_lease: Callable[[], None]

    def copy(self, source: str, target: str) -> None:
        """Metadata goes last, so that no array opens before its chunks are there."""

        def copy_key(key: str) -> None:
            self.filesystem.cp_file(f"{source}/{key}", f"{target}/{key}")

        arrays = own_arrays(self.filesystem, source)
        chunks, metadata = self._keys(source, arrays)
        self.empty(target, arrays)
        for keys in chunks, metadata, [ROOT]:
            _each(copy_key, keys, self.renew_lease)

    def remove(self, store: str) -> None:
        if read_metadata(self.filesystem, store):
            self.empty(store, set())
            self.filesystem.rm_file(f"{store}/{ROOT}")

    def empty(self, store: str, coming: set[str]) -> None:
        """Leave a root that Zarr refuses to open. It claims the earlier arrays and the `coming` ones."""
        arrays = own_arrays(self.filesystem, store)
        chunks, metadata = self._keys(store, arrays)
        for name in coming - arrays:
            if read_metadata(self.filesystem, f"{store}/{name}"):
                raise in_the_way(name)
        attributes = {MARK: self.kind, ARRAYS: sorted(arrays | coming)}
        unfinished = {"zarr_format": "unfinished", "attributes": attributes}
        self.renew_lease()
        self.filesystem.pipe_file(f"{store}/{ROOT}", json.dumps(unfinished).encode())
        for keys in metadata, chunks:
            _each(self.filesystem.rm_file, [f"{store}/{key}" for key in keys], self.renew_lease)

    def _keys(self, store: str, arrays: Collection[str]) -> tuple[list[str], list[str]]:
        """The keys of these arrays' chunks, and those of their metadata."""
        self.renew_lease()
        found = [path.removeprefix(f"{store}/") for path in self.filesystem.find(store)]
        keys = [key for key in found if is_own(key, arrays) and key != ROOT]
        chunks = [key for key in keys if not key.endswith(ROOT)]
        metadata = [key for key in keys if key.endswith(ROOT)]
        return chunks, metadata


def _each(request: Callable[[str], None], keys: Sequence[str], before_batch: Callable[[], None]) -> None:
    with ThreadPoolExecutor(REQUESTS) as pool:
        for start in range(0, len(keys), REQUESTS):
            before_batch()
            list(pool.map(request, keys[start : start + REQUESTS]))
