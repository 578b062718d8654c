"""Sources whose rows end with the number of their category, or with NaN if they have none."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.categories import (
    NO_CODE,
    NUMERAL,
    Key,
    code_of,
    codes_of,
    key_codes,
    key_of,
    spells_a_number_twice,
)
from streamrobust._formats.contents import find
from streamrobust._formats.copies import as_arrow
from streamrobust._io.extended import Extension, extended
from streamrobust._io.sources import Keyed, Source, source_of

MOST_NUMERALS = 2**13  # that are compared: more than there may be categories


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
        """A text file's column that spells a number in two ways is one of labels, whose type is text."""
        copies: Any = self.source.copies
        if not spells_a_number_twice(self._numerals):
            return copies
        return replace(copies, batches=partial(_trimmed_batches, copies), are_text=False)

    @cached_property
    def _numerals(self) -> set[str]:
        """The distinct cells of a text file's column that look like numbers."""
        copies: Any = self.source.copies
        numerals: set[str] = set()
        if not copies.are_text:
            return numerals
        for (cells,) in _trimmed_batches(copies, [self.position]):
            numerals.update(filter(NUMERAL.fullmatch, cells.unique().drop_null().to_pylist()))
            if len(numerals) > MOST_NUMERALS:
                break
        return numerals

    def as_keys(self, cells: Any) -> Any:
        """A batch of the column, as `copies` would give it."""
        return _trimmed(cells) if spells_a_number_twice(self._numerals) else cells

    def codes(self, keys: Sequence[Key]) -> dict[str, int]:
        return key_codes(keys, self._numerals)

    def places(self, found: Sequence[Key | None], keys: Sequence[Key]) -> list[int]:
        """Where each of the column's own keys stands among a model's `keys`, or `NO_CODE`."""
        codes = self.codes(keys)
        if not self.copies.are_text:
            return [code_of(key, codes) for key in found]
        numerals = {key_of(text, is_text=True): text for text in self._numerals}
        cells = [numerals.get(key, "" if key is None else str(key)) for key in found]
        return [code_of(cell, codes, is_text=True) for cell in cells]

    def unknown(self, found: Iterable[Key | None], keys: Sequence[Key]) -> list[Key | None]:
        """Those of the column's own keys that match none of a model's `keys`."""
        found = list(found)
        return [key for key, place in zip(found, self.places(found, keys), strict=True) if place == NO_CODE]

    @property
    def stored_column(self) -> int | None:
        """Its position in the source's own array, if it is a column of that."""
        first_stored = self.copies.first_stored
        return self.position - first_stored if 0 <= first_stored <= self.position else None

    @property
    def joined(self) -> Source | None:
        """The source with it as a last column, if it is one of the same array."""
        if self.stored_column is None:
            return None
        own = self.source.columns or range(self.source.width)
        return replace(self.source, columns=(*own, self.stored_column), names=None)

    @property
    def is_read_by_tasks(self) -> bool:
        return self.copies.converted is not None and not self.source.in_memory

    @property
    def held_bytes(self) -> int:
        """For the codes of a column that tasks cannot read by themselves."""
        if self.joined or self.copies.converted or self.source.in_memory:
            return 0
        return 2 * self.source.n_rows

    def labelled(self, keys: Sequence[Key]) -> Source:
        """The source, with the position of each row's key among `keys` as a last column."""
        labelling = _Labelling(self.codes(keys))
        joined = self.joined
        labelled = extended(self.source, None if joined else self.coded(labelling.codes), labelling, joined)
        keyed = Keyed(joined, labelling.of_stored) if joined else None
        return replace(labelled, n_categories=len(keys), keyed=keyed)

    def coded(self, codes: Mapping[str, int]) -> Source:
        """The rows' codes as a source of their own."""
        if self.is_read_by_tasks:
            return source_of(self.copies.converted(self.position, _Coding(codes)))
        batches = self.copies.batches([self.position])
        numbers = [codes_of(keys, codes, self.copies.are_text) for (keys,) in batches]
        return Source(np.concatenate(numbers)[:, None])


def _trimmed(cells: Any) -> Any:
    return pyarrow(".compute").utf8_trim_whitespace(cells)


def _trimmed_batches(copies: Any, positions: Sequence[int]) -> Iterator[list[Any]]:
    for columns in copies.batches(positions):
        yield list(map(_trimmed, columns))


@dataclass(frozen=True)
class _Coding:
    """The `Conversion` of a column's cells into their categories' codes."""

    codes: Mapping[str, int]
    width = 1
    dtype = np.dtype("i2")

    def __call__(self, cells: Any) -> np.ndarray:
        is_arrow = hasattr(cells, "to_pylist")
        return codes_of(cells if is_arrow else as_arrow(cells), self.codes)[:, None]


@dataclass(frozen=True)
class _Labelling(Extension):
    codes: Mapping[str, int]
    width = 1

    def join(self, rows: np.ndarray, further: np.ndarray | None, first_row: int) -> np.ndarray:
        return self.of_stored(rows) if further is None else with_last(rows, further)

    def of_stored(self, rows: np.ndarray) -> np.ndarray:
        """For rows that end with their keys."""
        return with_last(rows[:, :-1], stored_codes(rows[:, -1], self.codes))


def stored_codes(column: np.ndarray, codes: Mapping[str, int]) -> np.ndarray:
    """The code of each number in a column of an array."""
    values, places = np.unique(column, return_inverse=True)
    return np.array([code_of(value, codes) for value in values.tolist()], "i2")[places]


def with_last(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The rows, and then their codes, with NaN for none."""
    return np.column_stack([rows, np.where(numbers == NO_CODE, np.nan, numbers).astype(rows.dtype)])
