"""The first rows of a text table, and which of their columns hold numbers."""

import re
from dataclasses import dataclass

from streamrobust._formats.text.numerals import is_gap, is_number
from streamrobust._formats.text.records import Record, usual_width


@dataclass(frozen=True)
class Head:
    """The first rows of a table."""

    records: list[Record]
    width: int  # the usual number of cells in a row
    full_rows: list[list[str]]  # those with that number
    numeric: list[int]  # the columns that hold numbers, or all if none does

    def in_numeric_columns(self, cells: list[str]) -> list[str]:
        return [cells[j] for j in self.numeric if j < len(cells)]

    def has_number(self, cells: list[str]) -> bool:
        return any(map(is_number, self.in_numeric_columns(cells)))

    def is_row(self, cells: list[str]) -> bool:
        """Whether the cells are those of a row of data, whatever the first of them holds."""
        values = self.in_numeric_columns(["", *cells[1:]])
        is_whole = len(cells) == self.width > 1
        return is_whole and any(map(is_number, values)) and all(is_number(v) or is_gap(v) for v in values)

    def may_be_names(self, cells: list[str]) -> bool:
        """Whether a row is about as long and as full as a header."""
        if self.width == len(cells) == 2 and not cells[0]:  # one name, beside that of an unnamed index
            return bool(cells[1].strip())
        fewest_names = (self.width + 1) // 2 if self.width > 2 else self.width // 2 + 1
        return abs(len(cells) - self.width) <= 1 and sum(map(bool, stripped(cells))) >= fewest_names

    def repeats_a_name(self, names: list[str]) -> bool:
        return len(set(self.in_numeric_columns(names))) < len(self.numeric)


def head_of(records: list[Record]) -> Head:
    width, _ = usual_width(records)
    full_rows = [cells for _, cells in records if len(cells) == width]
    return Head(records, width, full_rows, _numeric_columns(full_rows))


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    """The later half of the rows tells, since titles and headers lie above it."""
    columns = list(zip(*rows[len(rows) // 2 :], strict=True))
    numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)]
    return numeric or list(range(len(columns)))


def text_columns(head: Head) -> tuple[int, ...]:
    columns = zip(*head.full_rows[len(head.full_rows) // 2 :], strict=True)
    filled = {j for j, cells in enumerate(columns) if not all(map(is_gap, cells))}
    return tuple(sorted(filled - set(head.numeric)))


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(not is_gap(cell) for cell in cells)


def stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def has_fraction(cell: str) -> bool:
    return is_number(cell) and re.search(r"[.,]\d", cell) is not None
