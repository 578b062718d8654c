"""Sources whose rows end with the number of their category, or with NaN if they have none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.categories import NO_CODE, Key, codes_of, key_of
from streamrobust._formats.contents import Reader, find
from streamrobust._io.sources import DaskSource, Source, source_of
from streamrobust._kernels.floats import as_floats


@dataclass(frozen=True)
class By:
    """The column of categories beside a source's own."""

    source: Source
    position: int  # among its `copies`

    @classmethod
    def of(cls, source: Source, name: str) -> "By":
        if source.copies is None or source.image_shape:
            raise BadValueError("This kind of data has no column of categories. Save it as Parquet or CSV.")
        return cls(source, find(name, source.copies.names))

    @property
    def copies(self) -> Any:
        return self.source.copies

    @property
    def joined(self) -> Source | None:
        """The source with it as a last column, if it is one of the same array."""
        first_stored = self.copies.first_stored
        if not 0 <= first_stored <= self.position:
            return None
        own = self.source.columns or range(self.source.width)
        return replace(self.source, columns=(*own, self.position - first_stored), names=None)

    @property
    def held_bytes(self) -> int:
        """For the codes of a column that tasks cannot read by themselves."""
        if self.joined or self.copies.coded or self.source.in_memory:
            return 0
        return 2 * self.source.n_rows

    def labelled(self, keys: Sequence[Key]) -> Source:
        """The source, with the position of each row's key among `keys` as a last column."""
        source = self.source
        codes = {str(key): code for code, key in enumerate(keys)}
        numbers = self._numbers(codes)
        inner = self.joined or source
        if isinstance(inner, DaskSource):
            array = _lazy_with_codes(inner, codes, numbers, source.n_columns + 1)
            return replace(source, array=array, columns=None, features=source, n_categories=len(keys))
        return Labelled(
            source.array,
            names=source.names,
            reading=source.reading,
            copies=source.copies,
            features=source,
            n_categories=len(keys),
            inner=inner,
            numbers=numbers,
            codes=codes,
        )

    def _numbers(self, codes: Mapping[str, int]) -> Source | None:
        """The rows' codes as a source of their own; None if the keys are read along with the rows."""
        if self.copies.coded:
            return source_of(self.copies.coded(self.position, codes))
        if self.joined:
            return None
        batches = self.copies.batches([self.position])
        return Source(np.concatenate([codes_of(keys, codes, self.copies.are_text) for (keys,) in batches]))


def _lazy_with_codes(
    inner: DaskSource, codes: Mapping[str, int], numbers: Source | None, width: int
) -> da.Array:
    rows = inner.array
    if rows.numblocks[1] > 1:
        rows = rows.rechunk({1: -1})
    heights = rows.chunks[0]
    arrays = [rows]
    if numbers is not None:
        arrays.append(da.from_array(numbers.array[:, None], (heights, 1)))
    meta = as_floats(np.empty((0, 0), rows.dtype))
    return da.map_blocks(
        partial(_with_codes, inner.columns, codes), *arrays, chunks=(heights, (width,)), meta=meta
    )


def _with_codes(
    columns: tuple[int, ...] | None,
    codes: Mapping[str, int],
    block: np.ndarray,
    numbers: np.ndarray | None = None,
) -> np.ndarray:
    """Without `numbers`, the last of the `columns` holds the keys."""
    rows = as_floats(block, columns)
    if numbers is None:
        values, places = np.unique(rows[:, -1], return_inverse=True)
        value_codes = np.array([codes.get(str(key_of(value)), NO_CODE) for value in values.tolist()])
        numbers = value_codes[places]
        rows = rows[:, :-1]
    return np.column_stack([rows, np.where(numbers == NO_CODE, np.nan, numbers).astype(rows.dtype)])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Labelled(Source):
    """The rows of `inner`, which decides how they are read, with their categories' codes."""

    inner: Source
    numbers: Source | None
    codes: Mapping[str, int]

    @property
    def streams(self) -> bool:  # type: ignore[override]
        return self.inner.streams

    @property
    def width(self) -> int:
        return self.inner.n_columns + (self.numbers is not None)

    @property
    def dtype(self) -> np.dtype:
        return as_floats(np.empty((0, 0), self.inner.dtype)).dtype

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
        return self.inner.reader_bytes

    @property
    def portable(self) -> bool:
        return self.inner.portable

    def bands(self, n_rows: int) -> np.ndarray:
        return self.inner.bands(n_rows)

    def within(self, room: int) -> "Labelled":
        return replace(self, inner=self.inner.within(room))

    def warn_of_gaps(self) -> None:
        self.inner.warn_of_gaps()

    def reader(self) -> Reader:
        readers = [source.reader() for source in (self.inner, self.numbers) if source is not None]

        def read(start: int, stop: int) -> np.ndarray:
            blocks = [reader(start, stop) for reader in readers]
            return _with_codes(self.inner.columns, self.codes, *blocks)

        return read

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.reader()(start, stop)
