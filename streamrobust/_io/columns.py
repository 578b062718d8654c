"""Choose a table's columns, by name or by position."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, listed
from streamrobust._formats.contents import pick
from streamrobust._io.sources import Source


@dataclass(frozen=True)
class Choice:
    """The columns that were asked for; None for all that hold numbers."""

    columns: Any = None
    if_named: bool = False  # a table without names is taken whole
    typed: bool = False  # positions come as text

    def positions(self, names: Sequence[str] | None, width: int) -> list[int] | None:
        if self.columns is None or (self.if_named and not names):
            return None
        wanted = [self.columns] if isinstance(self.columns, str) else self.columns
        wanted = list(wanted) if np.iterable(wanted) else []
        if self.typed:
            wanted = [int(j) if j.isdecimal() and j not in (names or ()) else j for j in wanted]
        if not wanted or not all((isinstance(j, str) and names) or _is_position(j, width) for j in wanted):
            kinds = "names or positions" if names else "positions"
            raise BadValueError(f"columns must list {kinds} from 0 to {width - 1}, but is {self.columns!r}.")
        if self.if_named and list(names or ()) == wanted:
            return list(range(width))
        return [_find(j, names or ()) if isinstance(j, str) else int(j) % width for j in wanted]

    def numeric(self, names: Sequence[str], usable: Sequence[bool], named: bool = True) -> list[int]:
        """The positions to read, in a table whose other columns hold text, dates or nothing."""
        chosen = self.positions(names if named else None, len(names))
        if chosen is not None:
            if unfit := [names[j] for j in chosen if not usable[j]]:
                raise BadValueError(f"These columns do not hold numbers: {listed(unfit)}. Choose others.")
            return chosen
        if not any(usable):
            raise BadValueError(f"No column holds numbers (the columns: {listed(names)}). Convert some.")
        if unfit := [name for name, fit in zip(names, usable, strict=True) if not fit]:
            warnings.warn(f"Columns that do not hold numbers were left out: {listed(unfit)}.", stacklevel=2)
        return np.flatnonzero(usable).tolist()

    def of(self, source: Source) -> Source:
        """The chosen columns of a source that holds only numbers."""
        chosen = self.positions(source.names, source.n_columns)
        if chosen is None or chosen == list(range(source.n_columns)):
            return source
        present, names = source.columns or range(source.width), source.names
        return replace(source, columns=tuple(present[j] for j in chosen), names=names and pick(names, chosen))


def _is_position(j: Any, width: int) -> bool:
    return isinstance(j, Integral) and not isinstance(j, bool) and -width <= int(j) < width


def _find(name: str, names: Sequence[str]) -> int:
    if names.count(name) > 1:
        raise BadValueError(f"Several columns are named {name!r}. Choose by position, or rename them.")
    if name not in names:
        raise BadValueError(f"The data has no column {name!r}. Choose from: {listed(names)}.")
    return names.index(name)
