"""Find a heading among the rows of a text file: a second table's, or the true header below a preamble."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from streamrobust._errors import BadValueError
from streamrobust._formats.text.comments import commented_names, has_usual_mark
from streamrobust._formats.text.dialect import Dialect
from streamrobust._formats.text.headings import is_header_of_numbers, is_series
from streamrobust._formats.text.numerals import is_gap, is_number
from streamrobust._formats.text.records import Record, parse_records

ROWS_COMPARED = 100  # above a row of numbers that may be a header


class HeadingScreen:
    """Tells cheaply whether a file may have a header of numbers among its rows, which no parser trips on.

    It is given the file's blocks of whole lines, in order.
    """

    def __init__(self, dialect: Dialect) -> None:
        self._label = dialect.names[0]
        self._last_line = "the header\n"
        self.is_suspect = False

    def add(self, lines: str) -> None:
        text = "\n" + self._last_line + lines
        self._last_line = text[text.rfind("\n", 0, -1) + 1 :]
        label = f'|"?{re.escape(self._label)}\\W' if self._label else ""
        # An empty line, a comment's mark or the header's first name, and then digits without a decimal point.
        pattern = rf"\n(?:[ \t]*\n|[#%]{label})(?!.*\d\.\d).*\d"
        self.is_suspect = self.is_suspect or re.search(pattern, text) is not None


def refuse_second_table(lines: Iterable[str], dialect: Dialect, name: str) -> None:
    """`lines` begin with the first row of data, and have their comments unless the user stated the mark."""
    heading = next(_headings(parse_records(lines, dialect.separator), dialect), None)
    if heading is None:
        return
    n_above = dialect.skipped + heading.line
    text = dialect.separator.join(heading.cells)[:80]
    message = (
        f"In {name}, line {n_above + 1:,} is a heading below rows of numbers: {text!r}. If it begins a "
        "second table, save each table in a file of its own. If the lines above it are a preamble, pass "
        f"skip_rows={n_above} (--skip-rows {n_above})."
    )
    if has_usual_mark(text):
        mark = text.lstrip()[0]
        message += f" If it is only a note, pass comment='{mark}' (--comment '{mark}')."
    elif any(map(is_number, heading.cells)):
        message += " If it is a row of data, remove any empty line or note above it."
    raise BadValueError(message)


def _headings(records: Iterable[Record], dialect: Dialect) -> Iterator[Record]:
    """Rows of names, titles and comments with names that come between rows of numbers; headers of numbers."""
    above: deque[list[str]] = deque(maxlen=ROWS_COMPARED)
    between: list[tuple[Record, bool]] = []  # the lines since the last row, and whether each is set apart
    usual_spacing = 2  # the least so far, which stays 2 in a double-spaced file
    last_line = -usual_spacing
    for record in records:
        spacing = record.line - last_line
        is_comment = has_usual_mark(record.cells[0]) and not dialect.is_comment_stated
        follows_break = spacing > usual_spacing or len(between) > 0
        if not is_comment and _begins_table(record.cells, above, follows_break, dialect):
            yield record
        elif is_comment or not any(map(is_number, record.cells)):
            between = [*between[-ROWS_COMPARED:], (record, spacing > 1)]
        else:
            if above and between:
                yield from _headings_between(between, above, len(record.cells), dialect)
            between = []
            above.append(record.cells)
        last_line = record.line
        usual_spacing = min(spacing, usual_spacing)


def _begins_table(
    cells: list[str], above: Sequence[list[str]], follows_break: bool, dialect: Dialect
) -> bool:
    if follows_break:
        return is_header_of_numbers(cells, above)
    has_headers_label = dialect.names[0] != "" and cells[0].strip() == dialect.names[0]
    return has_headers_label and is_series(cells, above)


def _headings_between(
    between: list[tuple[Record, bool]], above: Sequence[list[str]], width: int, dialect: Dialect
) -> Iterator[Record]:
    """The headings among lines that are no rows, the likeliest first. The row below has `width` cells."""
    comments = [record for record, _ in between if has_usual_mark(record.cells[0])]
    for record, _ in reversed(between):
        if record not in comments and len(record.cells) == width and _are_names(record.cells, dialect):
            yield record
    for record, is_set_apart in between:
        if record not in comments and is_set_apart and _is_title(record.cells, dialect):
            yield record
    if comments and not dialect.is_comment_stated:
        has_empty_line = any(is_set_apart for _, is_set_apart in between)
        cells = [cell for cell in _bare(comments[-1].cells) if cell]
        has_series = len(cells) == width and all(map(is_number, cells[1:])) and is_series(cells, above)
        if has_series or _have_other_names(comments, width, has_empty_line, dialect):
            yield comments[-1]


def _have_other_names(comments: list[Record], width: int, has_empty_line: bool, dialect: Dialect) -> bool:
    """Whether the comments name other columns than the header, which each call of `np.savetxt` repeats."""
    lines = [dialect.separator.join(cells) for _, cells in comments]
    names = commented_names(lines, dialect.separator, width, is_stated=False)
    if names is None or len(set(names)) < width or _bare(names) == _bare(dialect.names):
        return False
    if any(map(is_number, names)):  # a row that was commented out
        return False
    has_separator = dialect.separator != " " and dialect.separator.join(names) in lines[-1]
    return has_empty_line or has_separator or dialect.is_header_a_comment


def _bare(names: Sequence[str]) -> list[str]:
    return [name.lstrip("#% ") for name in names]


def _are_names(cells: list[str], dialect: Dialect) -> bool:
    """Distinct words where there should be numbers, or the header once more."""
    if [cell.strip() for cell in cells] == list(dialect.names):
        return True
    if len(cells) == len(dialect.names):
        cells = [cells[j] for j in dialect.numeric]
    words = [cell for cell in cells if not is_gap(cell)]
    return len(words) > 1 and len(set(words)) == len(words)


def _is_title(cells: list[str], dialect: Dialect) -> bool:
    """A line of other length than a row, or one that a spreadsheet has padded with empty cells."""
    is_padded = not any(cell.strip() for cell in cells[1:])
    return not is_gap(cells[0]) and (is_padded or len(cells) != len(dialect.names))
