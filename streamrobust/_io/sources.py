"""Sources: tables that hand out a range of rows at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.arrays import is_dask_array
from streamrobust._formats.contents import Copies, Index, Inventory, Reader, Stored
from streamrobust._formats.dask_frames import UNORDERED, unordered_shuffles
from streamrobust._formats.geotiff import Raster
from streamrobust._formats.packing import Packing
from streamrobust._formats.sequential import Sequential
from streamrobust._formats.stamps import joined_stamp, stamp_of
from streamrobust._io.grids import Grid
from streamrobust._io.reading import Reading
from streamrobust._kernels.floats import as_floats

if TYPE_CHECKING:
    import dask.array as da


@dataclass(frozen=True, eq=False)
class Undecoded:
    """A Dask array as it was given, and the packing that turns its numbers into values."""

    array: "da.Array"
    packing: Packing

    def decoded(self) -> "da.Array":
        return self.array.map_blocks(self.packing.decode, dtype=float)


@dataclass(frozen=True, eq=False)
class Keyed:
    """An array that holds its rows' categories in columns of its own."""

    source: "Source"  # with those columns as its last
    label: Callable[[np.ndarray], np.ndarray]  # replaces them, in rows of floats, by the category's number


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A table, a vector or an image cube. This class serves NumPy arrays, and all that slices as they do."""

    array: Any
    columns: tuple[int, ...] | None = None  # the stored columns that are in use; None for all
    names: tuple[str, ...] | None = None  # of those in use
    image_shape: tuple[int, ...] | None = None  # if the rows are an image's pixels, line by line
    band_axis: int = -1  # of a cube
    packing: Packing | None = None
    reading: Reading = Reading()  # noqa: RUF009 (as it was opened, which a model keeps)
    copies: Copies | None = None
    grid: Grid | None = None  # of an image, if it has coordinates
    features: "Source | None" = None  # the other columns, if each row ends with its time or its category
    n_categories: int = 1  # how many categories there are
    keyed: Keyed | None = None  # the array that holds both the features and the categories, if one does
    undecoded: Undecoded | None = None  # of a Dask array that has a packing, which `array` has applied
    inventory: Inventory | None = None  # of the data's columns, if some may not be in use
    file_name: str | None = None  # without its folders, or the rest of its URL
    texts: tuple[str, ...] = ()  # chosen columns that hold no numbers; a model must take them as categories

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
    def labels(self) -> Sequence[str | int]:
        """The names of the columns in use, or else their positions among the stored ones."""
        return self.features.labels if self.features else self.names or self.columns or range(self.width)

    @property
    def used(self) -> tuple[str, ...]:
        """The names that `copies` has for the columns in use."""
        return self.names or (self.copies and self.copies.used) or tuple(map(str, self.labels))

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
    def remedy(self) -> str:
        """For chunks that are too large."""
        return Stored.remedy

    @property
    def reader_bytes(self) -> int:
        """What a `reader` holds between its reads."""
        return 0

    @property
    def in_memory(self) -> bool:
        return isinstance(self.array, np.ndarray)

    @property
    def stored_bytes(self) -> int:
        """What a pass brings into memory, block by block."""
        return 0 if self.in_memory else self.n_rows * self.row_bytes

    @property
    def is_remote(self) -> bool:
        """Whether each chunk takes a request to another machine."""
        return False

    @property
    def portable(self) -> bool:
        """Whether another process can read the rows without being sent them."""
        return False

    @property
    def shuffles(self) -> frozenset[str]:
        """The steps that may give the rows in another order on each read."""
        return frozenset()

    def require_order(self, consequence: str, or_else: str = "") -> None:
        """Refuse a source whose rows have no fixed positions. `or_else` is a sentence with another remedy."""
        if self.shuffles:
            raise BadValueError(
                f"{UNORDERED}, so {consequence}. Call the frame's persist() first, or save it as Parquet. "
                f"{or_else}".strip()
            )

    def bands(self, n_rows: int) -> np.ndarray:
        """Bounds that cut the table into bands of about `n_rows` rows without cutting a stored chunk."""
        height = self.chunk_rows * max(1, n_rows // self.chunk_rows)
        return np.append(np.arange(0, self.n_rows, height), self.n_rows)

    def within(self, room: int) -> "Source":
        """The same source, with readers that hold at most `room` bytes if they can."""
        return self

    @property
    def has_cheap_heads(self) -> bool:
        """Whether the first rows of a band cost less to read than all of it."""
        return self.streams and not self.chunk_bytes

    def heads(self, n_rows: int) -> "Source":
        """The same source, for readers that stop within the first `n_rows` of a band."""
        return self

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
        return self._unpack(rows)

    def as_stored(self) -> tuple["Source", Packing | None]:
        """A source of the stored numbers, and the packing that turns them into this one's values."""
        if self.undecoded is None:
            return replace(self, packing=None), self.packing
        return replace(self, array=self.undecoded.array, undecoded=None), self.undecoded.packing

    def packed(self, packing: Packing | None) -> "Source":
        """The source of the values that `packing` makes of this one's numbers."""
        return replace(self, packing=packing)

    def _unpack(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.packing is None else self.packing.decode(rows)

    def _slice(self, index: Index) -> np.ndarray:
        return np.asanyarray(self.array[index if len(index) > 1 else index[0]])


class StoredSource(Source):
    array: Stored

    @property
    def chunk_rows(self) -> int:
        chunks = self.array.chunks
        if chunks is None:
            return 1
        if not self.image_shape:
            return int(chunks[0])
        lines = chunks[1] if self.band_axis == 0 else chunks[0]
        return int(lines * max(self.image_shape[1], 1))

    @property
    def chunk_bytes(self) -> int:
        return 0 if self.array.chunks is None else math.prod(self.array.chunks) * self.array.dtype.itemsize

    @property
    def remedy(self) -> str:
        return self.array.remedy

    @property
    def is_remote(self) -> bool:
        return self.array.is_remote

    @property
    def portable(self) -> bool:
        return self.array.portable

    def verify(self) -> None:
        self.array.verify()

    def warn_of_gaps(self) -> None:
        self.array.warn_of_gaps()

    def _slice(self, index: Index) -> np.ndarray:
        return self.array[index]


class RasterSource(StoredSource):
    @property
    def row_bytes(self) -> int:
        """Each value is read with a byte that tells whether it is masked."""
        return super().row_bytes + self.width


class SequentialSource(StoredSource):
    array: Sequential
    streams = True

    def bands(self, n_rows: int) -> np.ndarray:
        bounds = self.array.bounds
        _, first_in_each_band = np.unique(bounds // n_rows, return_index=True)
        return np.union1d(bounds[first_in_each_band], bounds[-1:])

    @property
    def chunk_rows(self) -> int:
        return 1

    @property
    def reader_bytes(self) -> int:
        return self.array.reader_bytes + self.chunk_bytes

    def within(self, room: int) -> "SequentialSource":
        return replace(self, array=self.array.within(room))

    def heads(self, n_rows: int) -> "SequentialSource":
        return replace(self, array=self.array.heads(n_rows))

    def reader(self) -> Reader:
        read = self.array.reader()
        return lambda start, stop: self._unpack(read(start, stop))


class Stack(Stored):
    """Vectors of one length as a table's columns, or matrices of one shape as a cube's bands."""

    def __init__(self, parts: tuple[Source, ...]) -> None:
        self.parts = parts
        self.shape = (*parts[0].array.shape, len(parts))
        self.dtype = np.dtype(float)

    @property
    def is_remote(self) -> bool:
        return any(part.is_remote for part in self.parts)

    @property
    def portable(self) -> bool:
        return all(part.portable for part in self.parts)

    def __getitem__(self, index: Index) -> np.ndarray:
        return np.stack([as_floats(part.read(index[0].start, index[0].stop)) for part in self.parts], -1)

    def stamp(self) -> str | None:
        stamps = [stamp_of(part.array) for part in self.parts]
        return joined_stamp([*stamps, [part.packing for part in self.parts]])

    def verify(self) -> None:
        for part in self.parts:
            part.verify()

    def warn_of_gaps(self) -> None:
        for part in self.parts:
            part.warn_of_gaps()


class StackSource(StoredSource):
    array: Stack

    @property
    def chunk_rows(self) -> int:
        return max(part.chunk_rows for part in self.array.parts) * math.prod(self.array.shape[1:-1])

    @property
    def chunk_bytes(self) -> int:
        return max(part.chunk_bytes for part in self.array.parts)


class DaskSource(Source):
    """A Dask array of one or two dimensions. The engine builds on its graph instead of calling `read`."""

    array: "da.Array"

    @property
    def sized(self) -> bool:
        return not np.isnan(self.array.shape[0])

    def measured(self) -> "DaskSource":
        """The same array with known chunk sizes, which takes a pass."""
        stored, packing = self.as_stored()
        return replace(self, array=stored.array.copy().compute_chunk_sizes()).packed(packing)

    def packed(self, packing: Packing | None) -> "DaskSource":
        if packing is None:
            return self
        undecoded = Undecoded(self.array, packing)
        return replace(self, array=undecoded.decoded(), undecoded=undecoded)

    @cached_property
    def shuffles(self) -> frozenset[str]:
        return unordered_shuffles(self.array)

    def in_bands(self, heights: tuple[int, ...]) -> "da.Array":
        """The array in chunks of these heights, to go beside the chunks of another."""
        import dask.array as da

        source = self if self.sized else self.measured()
        return da.rechunk(source.array, {0: heights}, method="tasks")

    @property
    def chunk_bytes(self) -> int:
        return max(self.array.chunks[0]) * self.row_bytes if self.sized else 0

    @property
    def portable(self) -> bool:
        return True

    def bands(self, n_rows: int) -> np.ndarray:
        return np.cumsum((0, *self.array.chunks[0]))


def source_of(array: Any) -> Source:
    if is_dask_array(array):
        return DaskSource(array)
    if isinstance(array, Sequential):
        return SequentialSource(array)
    if isinstance(array, Raster):
        return RasterSource(array)
    if isinstance(array, Stored):
        return StoredSource(array)
    return Source(array)


def check_array(array: Any, dimensions: tuple[int, ...]) -> None:
    shape = tuple(array.shape)
    if array.dtype.kind == "c":
        raise BadValueError("Complex data not supported. Put real and imaginary parts in separate columns.")
    if array.dtype.kind not in "biuf":
        raise BadValueError(f"The data has type {array.dtype}, not a real number type. Convert it to floats.")
    if len(shape) not in dimensions:
        raise BadValueError(
            f"The data must be 2-D, rows by columns, or an image cube, but has shape {shape}. Reshape your "
            "data, for example with reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    if np.isnan(shape[1:]).any():
        raise BadValueError("The Dask array's width is unknown. Call its compute_chunk_sizes() first.")
    if 0 in shape[1:]:
        raise BadValueError(
            f"The data has 0 feature(s) (shape={shape}) while a minimum of 1 is required. Add a column."
        )
