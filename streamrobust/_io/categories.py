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
        if (j := self.position - self.copies.first_stored) < 0 or self.copies.first_stored < 0:
            return None
        return replace(
            self.source, columns=(*(self.source.columns or range(self.source.width)), j), names=None
        )

    @property
    def held_bytes(self) -> int:
        """For the codes of a column that tasks cannot read by themselves."""
        is_held = not (self.joined or self.copies.coded or self.source.in_memory)
        return 2 * self.source.n_rows * is_held

    def labelled(self, keys: Sequence[Key]) -> Source:
        source, codes = self.source, {str(key): code for code, key in enumerate(keys)}
        numbers: Source | None = None
        if self.copies.coded:
            numbers = source_of(self.copies.coded(self.position, codes))
        elif not self.joined:
            batches = self.copies.batches([self.position])
            numbers = Source(np.concatenate([codes_of(c, codes, self.copies.are_text) for (c,) in batches]))
        inner = self.joined or source
        shared: dict[str, Any] = {"features": source, "n_categories": len(keys)}
        if not isinstance(inner, DaskSource):
            return Labelled(
                source.array,
                names=source.names,
                reading=source.reading,
                copies=source.copies,
                inner=inner,
                numbers=numbers,
                codes=codes,
                **shared,
            )
        rows = inner.array.rechunk({1: -1}) if inner.array.numblocks[1] > 1 else inner.array
        beside = () if numbers is None else (da.from_array(numbers.array[:, None], (rows.chunks[0], 1)),)
        chunks, meta = (rows.chunks[0], (source.n_columns + 1,)), as_floats(np.empty((0, 0), rows.dtype))
        array = da.map_blocks(
            partial(_with_codes, inner.columns, codes), rows, *beside, chunks=chunks, meta=meta
        )
        return replace(source, array=array, columns=None, **shared)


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
        rows, numbers = (
            rows[:, :-1],
            np.array([codes.get(str(key_of(v)), NO_CODE) for v in values.tolist()])[places],
        )
    return np.column_stack([rows, np.where(numbers == NO_CODE, np.nan, numbers).astype(rows.dtype)])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Labelled(Source):
    """It is read as `inner` is."""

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
        return lambda start, stop: _with_codes(
            self.inner.columns, self.codes, *(r(start, stop) for r in readers)
        )

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.reader()(start, stop)
