"""Work out, from the head of a text table, how it was saved: separator, title rows and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate, takewhile

from streamrobust._errors import BadValueError
from streamrobust._formats.contents import as_name
from streamrobust._formats.text.numerals import is_gap, is_number

SEPARATORS = "\t;|, "  # of those that fit equally the first wins, since a comma may be a decimal mark
MOST_CELLS = 100_000  # in a row: six times a spreadsheet's, and more than there are genes
MOST_LEVELS = 4  # of column names
HEAD_ROWS = 2000  # that are looked at
LEADING_ROWS = 100  # within which the header must lie
CONSISTENT = 0.9  # a separator fits as well as the best if it parts this share of as many rows evenly

Record = tuple[int, list[str]]  # the number of lines before a row, and its cells


@dataclass(frozen=True)
class Dialect:
    separator: str
    skipped: int  # lines before the first row of data
    names: tuple[str, ...]  # one for each cell of a row; empty where the header gives none
    has_header: bool
    n_labels: int  # leading columns that hold the rows' labels, if they have no name


def sniff(text: str, whole: bool, name: str, separator: str | None, missing: Collection[str]) -> Dialect:
    """`text` is the start of the file, or all of it if `whole`."""
    separator, records = (separator, _records(text, separator, whole)) if separator else _split(text, whole)
    records = [
        (line, ["NA" if cell.strip() in missing else cell for cell in cells]) for line, cells in records
    ]
    if not records:
        raise BadValueError(f"{name} has no rows. Pass a table with a row for each observation.")
    if (width := _usual_width(records)[0]) > MOST_CELLS:
        raise BadValueError(
            f"{name} has {width:,} columns, and the limit is {MOST_CELLS:,}. Transpose the table if it is "
            "the wrong way round, or save it as Zarr."
        )
    body = [cells for _, cells in records if len(cells) == width]
    columns = list(zip(*body[len(body) // 2 :], strict=True))
    numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)] or list(range(width))
    header = _header(records, width, numeric)
    names = [] if header is None else [cell.strip() for cell in records[header][1]]
    n_labels = int(header is not None)
    if header is not None and (levels := _levels(records, header, width, numeric)):
        header, names = levels
        n_labels = names.count("")
    after = records[0 if header is None else header + 1 :]
    skipped = next((line for line, cells in after if _begins_data(cells, width, numeric, header)), None)
    if names:
        names[0] = names[0].removeprefix("#").strip()
        # R leaves out the cell above its row names; others end each row with a separator.
        trailing = len(names) > width or not any(cells[-1].strip() for cells in body[1:])
        names = (names + [""] * width)[:width] if trailing else [""] * (width - len(names)) + names
    skipped = (after[0][0] if after else len(text.splitlines())) if skipped is None else skipped
    return Dialect(separator, skipped, tuple(names or [""] * width), header is not None, n_labels)


def single_spaced(lines: str) -> str:
    """Columns that were aligned by runs of spaces, with one space between them."""
    return re.sub(r"(?m)^ +| +(?=\r?$)| +(?= )", "", lines)


def _split(text: str, whole: bool) -> tuple[str, list[Record]]:
    """The separator that parts the most rows evenly, and the rows that are not empty."""
    parsed = {separator: _records(text, separator, whole) for separator in SEPARATORS}
    fits = {separator: _usual_width(records) for separator, records in parsed.items() if records}
    counts = {separator: count for separator, (width, count) in fits.items() if width > 1}
    best = max(counts.values(), default=0)
    separator = next((s for s, count in counts.items() if count >= CONSISTENT * best), ";")
    if separator == "," and _is_one_column([cells[0] for _, cells in parsed[";"]]):
        separator = ";"
    return separator, parsed[separator]


def _is_one_column(lines: list[str]) -> bool:
    """Whether the lines are one name, and then numbers with decimal commas."""
    numbers = (re.fullmatch(r"[-+]?\d+(,\d+(e[-+]?\d+)?)?", line, re.IGNORECASE) for line in lines[1:])
    return len(lines) > 1 and bool(re.fullmatch(r"[^,\d][^,]*", lines[0])) and all(numbers)


def _records(text: str, separator: str, whole: bool) -> list[Record]:
    text = single_spaced(text) if separator == " " else text
    reader, records, line = csv.reader(io.StringIO(text, newline=""), delimiter=separator), [], 0
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) or cells == [""]:
                records.append((line, cells))
            line = reader.line_num
            if len(records) > HEAD_ROWS:
                break
    except csv.Error:  # a quote that never closes, as with the wrong separator
        pass
    return records if whole else records[:-1]


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, by the later rows in a tie, and how many rows have it."""
    return Counter(len(cells) for _, cells in reversed(records)).most_common(1)[0]


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(not is_gap(cell) for cell in cells)


def _header(records: list[Record], width: int, numeric: list[int]) -> int | None:
    """The fullest of the leading rows that have words above numbers. The others are titles or units."""
    found: list[tuple[int, int]] = []
    for i, (_, cells) in enumerate(records[:LEADING_ROWS]):
        filled = [cell.strip() for cell in cells if cell.strip()]
        above = [cells[j] for j in numeric if j < len(cells)]
        counting = filled == [str(j) for j in range(len(filled))] and _is_pandas_header(
            cells, records[i + 1 :]
        )
        if abs(len(cells) - width) > 1 or 2 * len(filled) <= width - (width > 2):
            continue
        if (counting and not found) or not all(is_number(cell) or is_gap(cell) for cell in above):
            if found and any(map(is_number, above)) and len(filled) <= found[-1][0]:
                break  # a row of data with a wrong cell
            found.append((len(filled), -i))
        elif any(map(is_number, above)):
            break
    return -max(found)[1] if found else None


def _levels(
    records: list[Record], header: int, width: int, numeric: list[int]
) -> tuple[int, list[str]] | None:
    """The last row and the names of a header of several levels, as pandas writes it.

    It shows by a row below it with only the index's name, or by names that repeat until levels are joined.
    """
    rows = [[cell.strip() for cell in cells] for _, cells in records[: header + MOST_LEVELS + 1]]

    def repeats(names: list[str]) -> bool:
        return len({names[j] for j in numeric}) < len(numeric)

    if len(rows[header]) != width:
        return None
    # A spreadsheet merges the cells of the top level, which then is not the fullest row.
    merged = header > 0 and len(rows[header - 1]) == width and repeats(rows[header])
    top = header - merged
    rows = list(takewhile(lambda cells: len(cells) == width, rows[top:]))
    if merged:
        rows[0] = list(accumulate(rows[0], _either))
    for n, cells in enumerate(rows[2:], 2):
        n_labels = len(list(takewhile(bool, cells)))
        is_index = 0 < n_labels < width and not any(cells[n_labels:]) and not re.search(r"\d", cells[0])
        if is_index and (repeats(rows[0]) or not any(is_number(row[j]) for row in rows[:n] for j in numeric)):
            return top + n, _joined(rows[:n], n_labels)
    for n, cells in enumerate(rows[1:MOST_LEVELS], 1):
        unlabelled = not rows[0][0] and not cells[0]
        if not repeats(rows[merged]) or (not unlabelled and any(is_number(cells[j]) for j in numeric)):
            break
        if not repeats(names := _joined(rows[: n + 1], int(unlabelled))):
            return top + n, names
    return None


def _either(left: str, cell: str) -> str:
    return cell or left


def _joined(levels: list[list[str]], n_labels: int) -> list[str]:
    return [""] * n_labels + [as_name(labels) for labels in zip(*levels, strict=True)][n_labels:]


def _is_pandas_header(cells: list[str], below: list[Record]) -> bool:
    """Whether 0, 1, 2, … are the names that pandas gives by default, and not a row of small counts."""
    fractional = any(re.search("[.,]", cell) for _, row in below for cell in row)
    return len(cells) > 4 or not cells[0] or fractional


def _begins_data(cells: list[str], width: int, numeric: list[int], header: int | None) -> bool:
    values = [cells[j] for j in numeric if j < len(cells)]
    if {cell.strip() for cell in cells} in ({"-"}, {"-", ""}):  # a row of units, or a rule
        return False
    if header is None and len(cells) != width:
        return all(map(is_number, cells)) and len(cells) > 1
    return any(map(is_number, values)) or all(map(is_gap, cells if header is None else values or ["text"]))
