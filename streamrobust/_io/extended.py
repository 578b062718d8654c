"""Sources whose rows end with further columns that are not fitted, such as their category or their time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from streamrobust._formats.contents import Reader
from streamrobust._io.sources import DaskSource, Source
from streamrobust._kernels.floats import as_floats

if TYPE_CHECKING:
    import dask.array as da


class Extension:
    """Puts the further columns beside a block of rows."""

    width: ClassVar[int]  # the number of those columns

    def dtype(self, of_rows: np.dtype) -> np.dtype:
        """That of the joined block, for rows of this type of floats."""
        return of_rows

    def join(self, rows: np.ndarray, further: np.ndarray | None, first_row: int) -> np.ndarray:
        """Without `further`, the rows end with the columns that those are made of."""
        raise NotImplementedError


def extended(
    features: Source, further: Source | None, extension: Extension, inner: Source | None = None
) -> Source:
    """`inner` is read in place of `features`, if one array holds those and the further columns."""
    inner = inner or features
    if isinstance(inner, DaskSource):
        array = _lazy(inner, further, extension, features.n_columns + extension.width)
        return replace(features, array=array, columns=None, features=features, undecoded=None)
    return Extended(
        features.array,
        names=features.names,
        reading=features.reading,
        copies=features.copies,
        features=features,
        inner=inner,
        further=further,
        extension=extension,
        n_joined=features.n_columns + extension.width,
    )


def _lazy(inner: DaskSource, further: Source | None, extension: Extension, width: int) -> "da.Array":
    import dask.array as da

    rows = (inner if inner.sized else inner.measured()).array
    if rows.numblocks[1] > 1:
        rows = rows.rechunk({1: -1})
    heights = rows.chunks[0]
    first_rows = np.cumsum((0, *heights[:-1]))
    arrays = [rows, da.from_array(first_rows[:, None], 1)]
    if further is not None:
        arrays.append(_in_bands(further, heights))
    meta = np.empty((0, 0), extension.dtype(_float_type(rows.dtype)))
    join = partial(_join_chunk, extension, inner.columns)
    return da.map_blocks(join, *arrays, chunks=(heights, (width,)), meta=meta)


def _in_bands(source: Source, heights: tuple[int, ...]) -> "da.Array":
    if isinstance(source, DaskSource):
        return source.in_bands(heights)
    import dask.array as da

    meta = np.empty((0, 0), source.dtype)
    return da.from_array(source.array, (heights, -1), name=False, fancy=False, meta=meta)


def _join_chunk(
    extension: Extension, columns: Any, block: np.ndarray, first_row: np.ndarray, further: Any = None
) -> np.ndarray:
    return extension.join(as_floats(block, columns), further, first_row.item())


def _float_type(dtype: np.dtype) -> np.dtype:
    return as_floats(np.empty((0, 0), dtype)).dtype


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Extended(Source):
    """The rows of `inner`, which decides how they are read, with the further columns."""

    inner: Source
    further: Source | None
    extension: Extension
    n_joined: int  # the columns that the extension gives

    @property
    def streams(self) -> bool:  # type: ignore[override]
        return self.inner.streams

    @property
    def width(self) -> int:
        return self.n_joined

    @property
    def dtype(self) -> np.dtype:
        return self.extension.dtype(_float_type(self.inner.dtype))

    @property
    def row_bytes(self) -> int:
        return self.inner.row_bytes + super().row_bytes

    @property
    def chunk_bytes(self) -> int:
        return self.inner.chunk_bytes

    @property
    def remedy(self) -> str:
        return self.inner.remedy

    @property
    def reader_bytes(self) -> int:
        return self.inner.reader_bytes + (0 if self.further is None else self.further.reader_bytes)

    @property
    def is_remote(self) -> bool:
        return self.inner.is_remote

    @property
    def portable(self) -> bool:
        further = self.further
        return self.inner.portable and (further is None or further.in_memory or further.portable)

    def bands(self, n_rows: int) -> np.ndarray:
        return self.inner.bands(n_rows)

    def within(self, room: int) -> "Extended":
        return replace(self, inner=self.inner.within(room))

    def warn_of_gaps(self) -> None:
        self.inner.warn_of_gaps()

    def reader(self) -> Reader:
        read_rows = self.inner.reader()
        read_further = None if self.further is None else self.further.reader()

        def read(start: int, stop: int) -> np.ndarray:
            rows = as_floats(read_rows(start, stop), self.inner.columns)
            further = None if read_further is None else read_further(start, stop)
            return self.extension.join(rows, further, start)

        return read

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.reader()(start, stop)
