"""Choose a table's columns, by name or by position."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, NotNumbersError, listed
from streamrobust._formats.contents import Fields, Inventory, as_name, find, pick
from streamrobust._formats.text.layout import Layout
from streamrobust._io.reading import Reading
from streamrobust._io.sources import Source


@dataclass(frozen=True)
class Choice:
    """The columns that were asked for; None for all that hold numbers."""

    columns: Any = None
    if_named: bool = False  # a table without names is taken whole
    typed: bool = False  # positions come as text
    reading: Reading = Reading()  # noqa: RUF009
    fitted: Sequence[str] = ()  # a model's columns: a frame's other vectors are left out, as its texts are
    kept: Sequence[str] = ()
    text_remedy: str = ""  # a sentence on how to use the columns that hold no numbers

    @property
    def is_given(self) -> bool:
        return self.columns is not None

    @property
    def encoding(self) -> str | None:
        return self.reading.encoding

    @property
    def layout(self) -> Layout:
        return self.reading.layout

    @property
    def missing_words(self) -> tuple[str, ...]:
        return self.reading.words

    def _wanted(self, names: Sequence[str] | None) -> list[Any]:
        """The names and positions that were asked for."""
        asked = [self.columns] if isinstance(self.columns, str) else self.columns
        if not np.iterable(asked):
            return []
        wanted = [as_name(column) for column in asked]
        if not self.typed:
            return wanted
        known = set(names or ())
        return [int(word) if word.isdecimal() and word not in known else word for word in wanted]

    def positions(self, names: Sequence[str] | None, width: int) -> list[int] | None:
        if self.columns is None and self.if_named and self.reading.width == width:
            return list(self.reading.positions or ())  # the file is laid out as the model's own
        if self.columns is None or (self.if_named and not names):
            return None
        wanted = self._wanted(names)
        if not wanted or not all((isinstance(j, str) and names) or _is_position(j, width) for j in wanted):
            kinds = "names or positions" if names else "positions"
            raise BadValueError(f"columns must list {kinds} from 0 to {width - 1}, but is {self.columns!r}.")
        if self.if_named and list(names or ()) == wanted:
            return list(range(width))
        return [find(j, names or ()) if isinstance(j, str) else int(j) % width for j in wanted]

    def numeric(self, names: Sequence[str], usable: Sequence[bool], named: bool = True) -> list[int]:
        """The positions to read, in a table whose other columns hold text, dates or nothing."""
        chosen = self.positions(names if named else None, len(names))
        if chosen is not None:
            unfit = [names[j] for j in chosen if not usable[j]]
            if unfit:
                raise NotNumbersError.of(unfit)
            return chosen
        kept = [
            (name if named else str(j)) in self.kept and name not in self.fitted
            for j, name in enumerate(names)
        ]
        usable = [fit and not aside for fit, aside in zip(usable, kept, strict=True)]
        if not any(usable):
            raise BadValueError(f"No column holds numbers (the columns: {listed(names)}). Convert some.")
        unfit = [name for j, name in enumerate(names) if not usable[j] and not kept[j]]
        if unfit:
            message = f"Columns that do not hold numbers were left out: {listed(unfit)}. {self.text_remedy}"
            warnings.warn(message.strip(), stacklevel=2)
        return np.flatnonzero(usable).tolist()

    def fields(self, names: Sequence[str], lengths: Sequence[int | None], named: bool = True) -> Fields:
        """A column `v` of vectors stands for the columns `v[0]`, `v[1]`, …, which can be chosen singly."""
        vectors = {name: length for name, length in zip(names, lengths, strict=True) if length}
        unfitted = {name for name in vectors if len(self.fitted) and f"{name}[0]" not in self.fitted}
        usable = [n is not None and name not in unfitted for name, n in zip(names, lengths, strict=True)]

        def stored_column(column: Any) -> Any:
            """`v` for `v[3]`."""
            if not isinstance(column, str) or column in names:
                return column
            match = re.fullmatch(r"(?s)(.*)\[\d+\]", column)
            return match[1] if match and match[1] in vectors else column

        def spell_out(columns: Sequence[Any]) -> list[str]:
            """The names of all numbers in these columns."""
            labels: list[str] = []
            for column in columns:
                name = column if isinstance(column, str) else names[column]
                labels += [f"{name}[{k}]" for k in range(vectors[name])] if name in vectors else [name]
            return labels

        def inventory(positions: Sequence[int]) -> Inventory:
            read = set(positions)
            labels = [
                label for j, name in enumerate(names) for label in (spell_out([j]) if j in read else [name])
            ]
            others = [name for name, length in zip(names, lengths, strict=True) if length is None]
            return Inventory(tuple(labels if named else names), frozenset(others))

        wanted = self._wanted(names) if self.is_given and vectors else []
        stored = [stored_column(column) for column in wanted]
        if stored == wanted:
            positions = self.numeric(names, usable, named)
            return Fields(
                positions, tuple(spell_out(positions)) if named else None, None, inventory(positions)
            )
        # Some entries of vectors were chosen singly. The vectors are read whole, and those are picked out.
        whole = replace(self, columns=list(dict.fromkeys(stored)), typed=False)
        positions = whole.numeric(names, usable, named)
        read = spell_out(positions)
        used = spell_out(wanted)
        picked = None if used == read else tuple(find(label, read) for label in used)
        return Fields(positions, tuple(used), picked, inventory(positions))

    def of(self, source: Source) -> Source:
        """The chosen columns of a source that holds only numbers."""
        chosen = self.positions(source.names, source.n_columns)
        if chosen is None and self.kept:
            chosen = [j for j, name in enumerate(source.used) if name not in self.kept or name in self.fitted]
        if chosen is None or chosen == list(range(source.n_columns)):
            return source
        present = source.columns or range(source.width)
        names = source.names and pick(source.names, chosen)
        columns = tuple(present[j] for j in chosen)
        return replace(
            source,
            columns=columns,
            names=names,
            reading=source.reading.without_positions(),
            inventory=source.inventory or Inventory(source.used),
        )


def _is_position(j: Any, width: int) -> bool:
    return isinstance(j, Integral) and not isinstance(j, bool) and -width <= int(j) < width
