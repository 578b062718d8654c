"""Sources: tables that hand out a range of rows at a time."""

import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from streamrobust._io.packing import Packing
from streamrobust._io.stores import check_unchanged, shown

Reader = Callable[[int, int], np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A table, a vector or an image cube. This class serves NumPy arrays, and all that slices as they do."""

    array: Any
    columns: tuple[int, ...] | None = None  # the stored columns that are in use; None for all
    names: tuple[str, ...] | None = None  # of those in use
    image_shape: tuple[int, ...] | None = None  # if the rows are an image's pixels, line by line
    band_axis: int = -1  # of a cube
    packing: Packing | None = None

    streams = False  # whether a band can be read piece by piece, in order, at no extra cost

    def __repr__(self) -> str:
        return f"<data: {self.n_columns} columns of an array of shape {tuple(self.array.shape)}>"

    @property
    def n_rows(self) -> int:
        return math.prod(self.image_shape) if self.image_shape else int(self.array.shape[0])

    @property
    def width(self) -> int:
        """The number of stored columns."""
        return int(self.array.shape[self.band_axis]) if len(self.array.shape) > 1 else 1

    @property
    def n_columns(self) -> int:
        return self.width if self.columns is None else len(self.columns)

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype if self.packing is None else np.dtype(float)

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def chunk_rows(self) -> int:
        """The height of a band of stored chunks."""
        return 1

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
        height = self.chunk_rows * max(1, n_rows // self.chunk_rows)
        return np.append(np.arange(0, self.n_rows, height), self.n_rows)

    def reader(self) -> Reader:
        """A function like `read`, for one thread that reads in order. Each task begins with this."""
        self.verify()
        return self.read

    def verify(self) -> None:
        """Raise an error if the data is gone, as this process sees it, or has changed its shape."""

    def warn_of_gaps(self) -> None:
        """Warn of parts that are not stored, and would be read as something else."""

    def read(self, start: int, stop: int) -> np.ndarray:
        """All stored columns of these rows."""
        if len(self.array.shape) < 3 or not self.image_shape:
            rows = self._slice((slice(start, stop),))
        else:
            line = self.image_shape[1]
            lines = slice(start // line, -(-stop // line))
            part = self._slice((slice(None), lines) if self.band_axis == 0 else (lines,))
            pixels = np.moveaxis(part, self.band_axis, -1).reshape(-1, self.width)
            rows = pixels[start % line :][: stop - start]
        return rows if self.packing is None else self.packing.decode(rows)

    def _slice(self, index: tuple[slice, ...]) -> np.ndarray:
        return np.asanyarray(self.array[index if len(index) > 1 else index[0]])


class MappedSource(Source):
    """A memory map. Pages are handed back once read, or the process would grow to the file's size."""

    @property
    def in_memory(self) -> bool:
        return False

    def _slice(self, index: tuple[slice, ...]) -> np.ndarray:
        mapping = self.array
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        rows = np.array(self.array[index])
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
    def verify(self) -> None:
        path = self.array.path
        check_unchanged(
            shown(path), self.array.shape, np.load(path, mmap_mode="r").shape if path.exists() else None
        )

    @property
    def portable(self) -> bool:
        return True


class ChunkedSource(Source):
    """An array whose `chunks` are decoded whole."""

    @property
    def chunk_rows(self) -> int:
        if not self.image_shape:
            return int(self.array.chunks[0])
        return int(self.array.chunks[self.band_axis == 0]) * max(self.image_shape[1], 1)

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.array.chunks) * self.array.dtype.itemsize


@dataclass(frozen=True)
class Stack:
    """Vectors of one length, side by side."""

    parts: tuple[Source, ...]
    dtype = np.dtype(float)

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].n_rows, len(self.parts)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.column_stack([as_floats(part.read(rows.start, rows.stop)) for part in self.parts])


class StackSource(Source):
    array: Stack

    @property
    def chunk_rows(self) -> int:
        return max(part.chunk_rows for part in self.array.parts)

    @property
    def chunk_bytes(self) -> int:
        return max(part.chunk_bytes for part in self.array.parts)

    @property
    def portable(self) -> bool:
        return all(part.portable for part in self.array.parts)

    def verify(self) -> None:
        for part in self.array.parts:
            part.verify()

    def warn_of_gaps(self) -> None:
        for part in self.array.parts:
            part.warn_of_gaps()


class DaskSource(Source):
    """A Dask array of one or two dimensions. The engine builds on its graph instead of calling `read`."""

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
