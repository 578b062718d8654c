"""Part lines of text into cells, and find the separator that does so."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from streamrobust._formats.text.numerals import is_number

SEPARATORS = "\t;|, "  # of those that fit equally the first wins, since a comma may be a decimal mark
HEAD_ROWS = 2000  # that are looked at
CONSISTENT = 0.9  # a separator fits as well as the best if it parts this share of as many rows evenly


class Record(NamedTuple):
    """A row that is not empty."""

    line: int  # the number of lines before it
    cells: list[str]


def single_spaced(lines: str) -> str:
    """Columns that were aligned by spaces and tabs, with one space between them. Quoted text stays."""
    pieces = re.split(r'("[^"\n]*")', lines)
    unquoted = "\0".join(pieces[::2]).replace("\t", " ")
    pieces[::2] = re.sub(r"(?m)^ +| +$| +(?= )", "", unquoted).split("\0")
    return "".join(pieces)


def parse_records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    reader = csv.reader(map(single_spaced, lines) if separator == " " else lines, delimiter=separator)
    line = 0
    with suppress(csv.Error):  # a quote that never closes, as with the wrong separator
        for cells in reader:
            if any(cell.strip() for cell in cells) or cells == [""]:
                yield Record(line, cells)
            line = reader.line_num


def first_records(text: str, separator: str, whole: bool) -> list[Record]:
    """`text` is the start of a file, or all of it if `whole`."""
    records = list(islice(parse_records(io.StringIO(text), separator), HEAD_ROWS))
    return records if whole else records[:-1]  # the last may be cut off


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for _, cells in parse_records([line], separator) for cell in cells]


def usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, by the later rows in a tie, and how many rows have it."""
    return Counter(len(cells) for _, cells in reversed(records)).most_common(1)[0]


def holds_several_numbers(cell: str) -> bool:
    """Whether the cell is numbers that another separator parts."""
    words = re.split(r"[\s;|]+", cell.strip())
    return len(words) > 1 and all(map(is_number, words)) and not is_number(cell)


def find_separator(text: str, whole: bool) -> str:
    """The separator that parts the most rows evenly."""
    parsed = {separator: first_records(text, separator, whole) for separator in SEPARATORS}
    fits = {separator: usual_width(records) for separator, records in parsed.items() if records}
    even_rows = {separator: count for separator, (width, count) in fits.items() if width > 1}
    most = max(even_rows.values(), default=0)
    fitting = [separator for separator, count in even_rows.items() if count >= CONSISTENT * most]
    separator = fitting[0] if fitting else ";"
    if separator == "," and _is_one_column([cells[0] for _, cells in parsed[";"]]):
        return ";"
    may_be_spaces = separator in "\t," and " " in fitting
    return (
        " " if may_be_spaces and _spaces_part_better(parsed[separator], parsed[" "], separator) else separator
    )


def _spaces_part_better(records: list[Record], spaced: list[Record], separator: str) -> bool:
    """Whether spaces part as many rows evenly, and also part cells that `records` leave joined."""
    usual, n_even = usual_width(records)
    width, n_even_spaced = usual_width(spaced)
    if n_even_spaced < n_even:
        return False
    if separator == "\t" and n_even_spaced > n_even and width == usual:  # as below a header with spaces
        return True
    # Above the table, such a cell may be a title's.
    first_row = next(row for row, (_, cells) in enumerate(spaced) if len(cells) == width)
    return any(holds_several_numbers(cell) for _, cells in records[first_row:] for cell in cells)


def _is_one_column(lines: list[str]) -> bool:
    """Whether the lines are one name, and then numbers with decimal commas."""
    numbers = (re.fullmatch(r"[-+]?\d+(,\d+(e[-+]?\d+)?)?", line, re.IGNORECASE) for line in lines[1:])
    return len(lines) > 1 and bool(re.fullmatch(r"[^,\d][^,]*", lines[0])) and all(numbers)
