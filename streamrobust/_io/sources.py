"""Sources: tables that hand out a range of rows at a time."""

import math
import mmap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr
from zarr.storage import MemoryStore

from streamrobust._errors import StorageError


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A table or a vector of numbers. This class serves NumPy arrays, and all that slices as they do."""

    array: Any
    columns: tuple[int, ...] | None = None  # the array's columns that are in use; None for all
    names: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        return f"<data of shape ({self.array.shape[0]}, {self.n_columns}) and type {self.array.dtype}>"

    @property
    def n_rows(self) -> int:
        return int(self.array.shape[0])

    @property
    def n_columns(self) -> int:
        return math.prod(self.array.shape[1:]) if self.columns is None else len(self.columns)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.array.shape[1:]) * self.array.dtype.itemsize

    @property
    def chunk_bytes(self) -> int:
        """The size of the largest piece that has to be in memory whole."""
        return 0

    @property
    def in_memory(self) -> bool:
        return isinstance(self.array, np.ndarray)

    @property
    def portable(self) -> bool:
        """Whether another process can read the rows without being sent them."""
        return False

    def bands(self, n_rows: int) -> np.ndarray:
        """Bounds that cut the table into bands of about `n_rows` rows without cutting a stored chunk."""
        return np.append(np.arange(0, self.n_rows, n_rows), self.n_rows)

    def read(self, start: int, stop: int) -> np.ndarray:
        """All columns of these rows, in their stored type."""
        return np.asanyarray(self.array[start:stop])


class MappedSource(Source):
    """A memory map. Pages are handed back once read, or the process would grow to the file's size."""

    @property
    def in_memory(self) -> bool:
        return False

    def read(self, start: int, stop: int) -> np.ndarray:
        mapping = self.array
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        rows = np.array(self.array[start:stop])
        # A copy-on-write map would lose the caller's changes along with its pages.
        if hasattr(mmap, "MADV_DONTNEED") and self.array.mode != "c":
            mapping.madvise(mmap.MADV_DONTNEED)
        return rows


@dataclass(frozen=True)
class NpyFile:
    """A `.npy` file that is mapped anew for each read, so that it travels to workers as a path."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.array(np.load(self.path, mmap_mode="r")[rows])


class NpySource(Source):
    @property
    def portable(self) -> bool:
        return True


class ZarrSource(Source):
    """A Zarr array of format 2 or 3. In a sharded one, the inner chunks are the unit of reading."""

    array: zarr.Array

    @property
    def chunk_bytes(self) -> int:
        return int(np.prod(self.array.chunks)) * self.array.dtype.itemsize

    @property
    def portable(self) -> bool:
        return not isinstance(self.array.store, MemoryStore)

    def bands(self, n_rows: int) -> np.ndarray:
        height = self.array.chunks[0]
        return super().bands(height * max(1, n_rows // height))

    def read(self, start: int, stop: int) -> np.ndarray:
        try:
            return np.asarray(self.array[start:stop])
        except MemoryError:
            raise
        except Exception as error:  # each store and codec has errors of its own
            raise StorageError(
                f"Rows {start:,} to {stop - 1:,} of the Zarr array could not be read ({error}). "
                "Check that the store is reachable, and restore it if it is damaged."
            ) from error


class DaskSource(Source):
    """A Dask array. The engine builds on its graph instead of calling `read`."""

    array: da.Array

    @property
    def sized(self) -> bool:
        return not np.isnan(self.array.shape[0])

    def measured(self) -> "DaskSource":
        """The same array with known chunk sizes, which takes a pass."""
        return replace(self, array=self.array.copy().compute_chunk_sizes())

    @property
    def chunk_bytes(self) -> int:
        return max(self.array.chunks[0]) * self.row_bytes if self.sized else 0

    @property
    def portable(self) -> bool:
        return True

    def bands(self, n_rows: int) -> np.ndarray:
        return np.cumsum((0, *self.array.chunks[0]))


def as_floats(rows: np.ndarray, columns: tuple[int, ...] | None = None) -> np.ndarray:
    """Rows as the kernels take them: float32 or float64, C-ordered and read-only, with NaN where masked."""
    if columns is not None:
        rows = rows[:, columns]
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(dtype), np.nan)
    floats = np.require(rows, dtype, ["C", "A", "E"]).view()
    floats.flags.writeable = False  # Numba would compile each kernel again for the other case
    return floats
