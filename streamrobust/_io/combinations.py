"""Categories that are combinations of several columns' values. Each column is matched as if alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._formats.categories import NO_CODE, Combination, Key, codes_of
from streamrobust._formats.contents import Index, Reader, Stored
from streamrobust._io.categories import By, stored_codes, with_last
from streamrobust._io.extended import Extension, extended
from streamrobust._io.sources import DaskSource, Keyed, Source, StoredSource


@dataclass(frozen=True)
class BySeveral:
    """As `By`, for several columns. A key is a tuple, and a row with an empty cell among them has none."""

    columns: tuple[By, ...]

    @classmethod
    def of(cls, source: Source, names: Sequence[str]) -> "BySeveral":
        return cls(tuple(By.of(source, name) for name in names))

    @property
    def source(self) -> Source:
        return self.columns[0].source

    @property
    def joined(self) -> Source | None:
        """The source with them as its last columns, if all are columns of the same array."""
        stored = [by.stored_column for by in self.columns if by.stored_column is not None]
        if len(stored) < len(self.columns):
            return None
        own = self.source.columns or range(self.source.width)
        return replace(self.source, columns=(*own, *stored), names=None)

    @property
    def held_bytes(self) -> int:
        """Only the code of each row's combination is held."""
        return max(by.held_bytes for by in self.columns)

    def batches(self) -> Iterator[list[Any]]:
        """The columns' cells, from one read."""
        copies: Any = self.source.copies
        for batch in copies.batches([by.position for by in self.columns]):
            yield [by.as_keys(cells) for by, cells in zip(self.columns, batch, strict=True)]

    def unknown(
        self, found: Iterable[Combination | None], keys: Sequence[Combination]
    ) -> list[Combination | None]:
        """Those of the table's own keys that match none of a model's `keys`."""
        found = list(found)
        named = [key for key in found if key is not None]
        places = [
            np.array(by.places([key[j] for key in named], levels), int)
            for j, (by, levels) in enumerate(zip(self.columns, _levels(keys), strict=True))
        ]
        codes = dict(zip(named, _Lookup.of(keys)(*places).tolist(), strict=True))
        return [key for key in found if key is None or codes[key] == NO_CODE]

    def labelled(self, keys: Sequence[Combination]) -> Source:
        """The source, with the position of each row's key among `keys` as a last column."""
        codes = tuple(by.codes(levels) for by, levels in zip(self.columns, _levels(keys), strict=True))
        labelling = _Labelling(codes, _Lookup.of(keys))
        joined = self.joined
        labelled = extended(self.source, None if joined else self._numbers(labelling), labelling, joined)
        keyed = Keyed(joined, labelling.of_stored) if joined else None
        return replace(labelled, n_categories=len(keys), keyed=keyed)

    def _numbers(self, labelling: "_Labelling") -> Source:
        """The rows' codes as a source of their own."""
        lookup = labelling.lookup
        pairs = list(zip(self.columns, labelling.codes, strict=True))
        if not self.columns[0].is_read_by_tasks:
            numbers = []
            for batch in self.batches():
                places = [
                    codes_of(cells, codes, by.copies.are_text)
                    for (by, codes), cells in zip(pairs, batch, strict=True)
                ]
                numbers.append(lookup(*places))
            return Source(np.concatenate(numbers)[:, None])
        parts = tuple(by.coded(codes) for by, codes in pairs)
        if isinstance(parts[0], DaskSource):
            import dask.array as da

            arrays = [part.array for part in parts]
            return DaskSource(da.map_blocks(lookup, *arrays, meta=np.empty((0, 0), "i2")))
        return _CombinedSource(_Combined(parts, lookup))


def _levels(keys: Sequence[Combination]) -> list[list[Key]]:
    """Each column's distinct values among the keys."""
    return [list(dict.fromkeys(values)) for values in zip(*keys, strict=True)]


@dataclass(frozen=True, eq=False)
class _Lookup:
    """From each column's place among its `_levels` to the position of the key.

    It goes a column at a time, and numbers only the beginnings of keys that occur. So no table has the size
    of the product of the columns' levels.
    """

    beginnings: tuple[np.ndarray, ...]  # sorted, of the keys up to each column
    n_levels: tuple[int, ...]
    positions: np.ndarray  # of the keys, in the order of the last `beginnings`

    @classmethod
    def of(cls, keys: Sequence[Combination]) -> "_Lookup":
        levels = _levels(keys)
        beginnings = []
        numbers = np.zeros(len(keys), int)
        for j, values in enumerate(levels):
            places = {value: place for place, value in enumerate(values)}
            longer = numbers * len(values) + [places[key[j]] for key in keys]
            distinct, numbers = np.unique(longer, return_inverse=True)
            beginnings.append(distinct)
        return cls(tuple(beginnings), tuple(map(len, levels)), np.argsort(numbers))

    def __call__(self, *columns: np.ndarray) -> np.ndarray:
        numbers = np.zeros(columns[0].shape, int)
        is_known = np.ones(columns[0].shape, bool)
        for places, distinct, n_levels in zip(columns, self.beginnings, self.n_levels, strict=True):
            longer = numbers * n_levels + places
            numbers = np.searchsorted(distinct, longer).clip(max=len(distinct) - 1)
            is_known &= (places != NO_CODE) & (distinct[numbers] == longer)
        return np.where(is_known, self.positions[numbers], NO_CODE).astype("i2")


@dataclass(frozen=True)
class _Labelling(Extension):
    codes: tuple[Mapping[str, int], ...]  # of each column's levels
    lookup: _Lookup
    width = 1

    def join(self, rows: np.ndarray, further: np.ndarray | None, first_row: int) -> np.ndarray:
        return self.of_stored(rows) if further is None else with_last(rows, further)

    def of_stored(self, rows: np.ndarray) -> np.ndarray:
        """For rows that end with the columns of their keys."""
        first = rows.shape[1] - len(self.codes)
        places = [stored_codes(rows[:, first + j], codes) for j, codes in enumerate(self.codes)]
        return with_last(rows[:, :first], self.lookup(*places))


class _Combined(Stored):
    """The codes of the rows' combinations, from a source of places for each column."""

    def __init__(self, parts: tuple[Source, ...], lookup: _Lookup) -> None:
        self.parts = parts
        self.lookup = lookup
        self.shape = (parts[0].n_rows, 1)
        self.dtype = np.dtype("i2")

    @property
    def portable(self) -> bool:
        return all(part.portable for part in self.parts)

    def reader(self) -> Reader:
        readers = [part.reader() for part in self.parts]
        return lambda start, stop: self.lookup(*(read(start, stop) for read in readers))

    def __getitem__(self, index: Index) -> np.ndarray:
        start, stop, _ = index[0].indices(self.shape[0])
        return self.reader()(start, stop)


class _CombinedSource(StoredSource):
    array: _Combined

    @property
    def reader_bytes(self) -> int:
        return sum(part.reader_bytes for part in self.array.parts)

    def reader(self) -> Reader:
        return self.array.reader()
