"""Work out, from the head of a text table, how it was saved: separator, title rows and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from streamrobust._errors import BadValueError
from streamrobust._formats.contents import as_name
from streamrobust._formats.text.numerals import is_gap, is_number

SEPARATORS = "\t;|, "  # of those that fit equally the first wins, since a comma may be a decimal mark
MOST_CELLS = 100_000  # in a row: six times a spreadsheet's, and more than there are genes
MOST_LEVELS = 4  # of column names
HEAD_ROWS = 2000  # that are looked at
LEADING_ROWS = 100  # within which the header must lie
CONSISTENT = 0.9  # a separator fits as well as the best if it parts this share of as many rows evenly


class Record(NamedTuple):
    """A row that is not empty."""

    line: int  # the number of lines before it
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    skipped: int  # lines before the first row of data
    names: tuple[str, ...]  # one for each cell of a row; empty where the header gives none
    has_header: bool
    n_labels: int  # leading columns that hold the rows' labels, if they have no name


@dataclass(frozen=True)
class _Head:
    """The first rows of a table."""

    records: list[Record]
    width: int  # the usual number of cells in a row
    numeric: list[int]  # the columns that hold numbers, or all if none does

    def in_numeric_columns(self, cells: list[str]) -> list[str]:
        return [cells[j] for j in self.numeric if j < len(cells)]

    def has_number(self, cells: list[str]) -> bool:
        return any(map(is_number, self.in_numeric_columns(cells)))

    def repeats_a_name(self, names: list[str]) -> bool:
        return len(set(self.in_numeric_columns(names))) < len(self.numeric)


@dataclass(frozen=True)
class _Header:
    last_row: int  # among the records
    names: list[str]
    n_labels: int


def sniff(text: str, whole: bool, name: str, separator: str | None, missing: Collection[str]) -> Dialect:
    """`text` is the start of the file, or all of it if `whole`."""
    if separator:
        records = _records(text, separator, whole)
    else:
        separator, records = _find_separator(text, whole)
    if not records:
        raise BadValueError(f"{name} has no rows. Pass a table with a row for each observation.")
    records = [
        Record(line, ["NA" if cell.strip() in missing else cell for cell in cells]) for line, cells in records
    ]
    width, _ = _usual_width(records)
    if width > MOST_CELLS:
        raise BadValueError(
            f"{name} has {width:,} columns, and the limit is {MOST_CELLS:,}. Transpose the table if it is "
            "the wrong way round, or save it as Zarr."
        )
    full_rows = [cells for _, cells in records if len(cells) == width]
    head = _Head(records, width, _numeric_columns(full_rows))
    header = _find_header(head)
    skipped = _first_data_line(head, header)
    if skipped is None:
        skipped = len(text.splitlines())
    if header is None:
        return Dialect(separator, skipped, ("",) * width, has_header=False, n_labels=0)
    names = _name_each_cell(header.names, full_rows)
    return Dialect(separator, skipped, tuple(names), has_header=True, n_labels=header.n_labels)


def single_spaced(lines: str) -> str:
    """Columns that were aligned by runs of spaces, with one space between them."""
    return re.sub(r"(?m)^ +| +(?=\r?$)| +(?= )", "", lines)


def _find_separator(text: str, whole: bool) -> tuple[str, list[Record]]:
    """The separator that parts the most rows evenly, and the rows as it parts them."""
    parsed = {separator: _records(text, separator, whole) for separator in SEPARATORS}
    fits = {separator: _usual_width(records) for separator, records in parsed.items() if records}
    even_rows = {separator: count for separator, (width, count) in fits.items() if width > 1}
    most = max(even_rows.values(), default=0)
    fitting = [separator for separator, count in even_rows.items() if count >= CONSISTENT * most]
    separator = fitting[0] if fitting else ";"
    if separator == "," and _is_one_column([cells[0] for _, cells in parsed[";"]]):
        separator = ";"
    return separator, parsed[separator]


def _is_one_column(lines: list[str]) -> bool:
    """Whether the lines are one name, and then numbers with decimal commas."""
    numbers = (re.fullmatch(r"[-+]?\d+(,\d+(e[-+]?\d+)?)?", line, re.IGNORECASE) for line in lines[1:])
    return len(lines) > 1 and bool(re.fullmatch(r"[^,\d][^,]*", lines[0])) and all(numbers)


def _records(text: str, separator: str, whole: bool) -> list[Record]:
    if separator == " ":
        text = single_spaced(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    records = []
    line = 0
    with suppress(csv.Error):  # a quote that never closes, as with the wrong separator
        for cells in reader:
            if any(cell.strip() for cell in cells) or cells == [""]:
                records.append(Record(line, cells))
            line = reader.line_num
            if len(records) > HEAD_ROWS:
                break
    return records if whole else records[:-1]  # the last may be cut off


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, by the later rows in a tie, and how many rows have it."""
    return Counter(len(cells) for _, cells in reversed(records)).most_common(1)[0]


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    """The later half of the rows tells, since titles and headers lie above it."""
    columns = list(zip(*rows[len(rows) // 2 :], strict=True))
    numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)]
    return numeric or list(range(len(columns)))


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(not is_gap(cell) for cell in cells)


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _find_header(head: _Head) -> _Header | None:
    row = _find_row_of_names(head)
    if row is None:
        return None
    return _header_of_levels(head, row) or _Header(row, _stripped(head.records[row].cells), n_labels=1)


def _find_row_of_names(head: _Head) -> int | None:
    """The fullest of the leading rows that have words above numbers. The others are titles or units."""
    fewest_names = (head.width + 1) // 2 if head.width > 2 else head.width // 2 + 1
    candidates: dict[int, int] = {}  # how many cells each of these rows fills
    n_filled_last = 0
    for row, (_, cells) in enumerate(head.records[:LEADING_ROWS]):
        filled = [cell for cell in _stripped(cells) if cell]
        if abs(len(cells) - head.width) > 1 or len(filled) < fewest_names:
            continue
        has_word = not all(is_number(cell) or is_gap(cell) for cell in head.in_numeric_columns(cells))
        has_number = head.has_number(cells)
        if has_word or (not candidates and _is_default_header_of_pandas(head, row)):
            if has_number and len(filled) <= n_filled_last:
                break  # a row of data with a wrong cell
            n_filled_last = len(filled)
            candidates[row] = n_filled_last
        elif has_number:
            break  # the data has begun
    return max(candidates, key=lambda row: candidates[row], default=None)


def _is_default_header_of_pandas(head: _Head, row: int) -> bool:
    """Whether a row is 0, 1, 2, … as pandas names columns by default, and not a row of small counts."""
    cells = head.records[row].cells
    filled = [cell for cell in _stripped(cells) if cell]
    if filled != [str(j) for j in range(len(filled))]:
        return False
    has_fractions = any(re.search("[.,]", cell) for below in head.records[row + 1 :] for cell in below.cells)
    return len(cells) > 4 or not cells[0] or has_fractions


def _header_of_levels(head: _Head, row: int) -> _Header | None:
    """A header of several levels around this row of names, as pandas writes it; None if there is none."""
    rows = [_stripped(cells) for _, cells in head.records[: row + MOST_LEVELS + 1]]
    if len(rows[row]) != head.width:
        return None
    # A spreadsheet merges the cells of the top level, which then is not the fullest row.
    is_merged = row > 0 and len(rows[row - 1]) == head.width and head.repeats_a_name(rows[row])
    top = row - 1 if is_merged else row
    levels = list(takewhile(lambda cells: len(cells) == head.width, rows[top:]))
    if is_merged:
        levels[0] = _fill_forward(levels[0])
    header = _levels_above_index_name(head, levels, top)
    if header is None and head.repeats_a_name(rows[row]):
        header = _levels_that_tell_names_apart(head, levels, top)
    return header


def _levels_above_index_name(head: _Head, levels: list[list[str]], top: int) -> _Header | None:
    """Below the levels, pandas writes a row with only the names of the index."""
    for n_levels in range(2, len(levels)):
        cells = levels[n_levels]
        n_labels = len(list(takewhile(bool, cells)))
        is_index = 0 < n_labels < head.width and not any(cells[n_labels:]) and not re.search(r"\d", cells[0])
        above = levels[:n_levels]
        if is_index and (head.repeats_a_name(levels[0]) or not any(map(head.has_number, above))):
            return _Header(top + n_levels, _join_levels(above, n_labels), n_labels)
    return None


def _levels_that_tell_names_apart(head: _Head, levels: list[list[str]], top: int) -> _Header | None:
    """The fewest levels whose joined names do not repeat."""
    for last, cells in enumerate(levels[1:MOST_LEVELS], 1):
        has_index = not levels[0][0] and not cells[0]
        if not has_index and head.has_number(cells):
            return None
        n_labels = int(has_index)
        names = _join_levels(levels[: last + 1], n_labels)
        if not head.repeats_a_name(names):
            return _Header(top + last, names, n_labels)
    return None


def _fill_forward(cells: list[str]) -> list[str]:
    """Each empty cell takes the text of its left neighbour."""
    filled = cells[:1]
    for cell in cells[1:]:
        filled.append(cell or filled[-1])
    return filled


def _join_levels(levels: list[list[str]], n_labels: int) -> list[str]:
    names = [as_name(labels) for labels in zip(*levels, strict=True)]
    return [""] * n_labels + names[n_labels:]


def _name_each_cell(names: list[str], full_rows: list[list[str]]) -> list[str]:
    """R leaves out the name above its row names, and other programs end each row with a separator."""
    width = len(full_rows[0])
    names = [names[0].removeprefix("#").strip(), *names[1:]]
    if len(names) > width:
        return names[:width]
    unnamed = [""] * (width - len(names))
    is_last_column_empty = not any(cells[-1].strip() for cells in full_rows[1:])
    return names + unnamed if is_last_column_empty else unnamed + names


def _first_data_line(head: _Head, header: _Header | None) -> int | None:
    """None if no row follows the header."""
    below = head.records if header is None else head.records[header.last_row + 1 :]
    for line, cells in below:
        if _begins_data(head, cells, has_header=header is not None):
            return line
    return below[0].line if below else None


def _begins_data(head: _Head, cells: list[str], has_header: bool) -> bool:
    if set(_stripped(cells)) in ({"-"}, {"-", ""}):  # a row of units, or a rule
        return False
    if has_header:
        values = head.in_numeric_columns(cells)
        return head.has_number(cells) or (len(values) > 0 and all(map(is_gap, values)))
    if len(cells) != head.width:
        return len(cells) > 1 and all(map(is_number, cells))
    return head.has_number(cells) or all(map(is_gap, cells))
