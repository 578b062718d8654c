"""Numbers as people and spreadsheets write them."""

import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.arrow import pyarrow

GAPS = {"", "na", "n/a", "nan", "-nan", "null", "none", "nil", "<na>", "\\n", "?", "-", "–", "—", "."}
GAPS |= {"#n/a", "#div/0!", "#value!", "#num!", "#null!"}  # a spreadsheet's errors
MOST_UNITS = 3  # in one column, as g and kg; there are more months and streets
QUOTED = 100  # of a column's texts tell what they are
WORDS = {"true": "1", "false": "0"}
SPACES = " \u00a0\u202f'’"  # part thousands under either decimal mark


def _thousands_pattern(mark: str) -> str:
    """What may part thousands in a number with this decimal mark."""
    other_mark = "," if mark == "." else "."
    return f"[{SPACES}{other_mark}]"


def _pattern(mark: str) -> str:
    """The numbers that have this decimal mark, or none."""
    group = _thousands_pattern(mark)
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+{lakhs})"
    size = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)"
    signed = rf"[-+−]?({size}(e[-+−]?\d+|d[-+]\d+)?|inf|infinity)"
    return rf"^({signed}|\({size}\)|{size}[-−]|true|false)$"


PATTERNS = {mark: _pattern(mark) for mark in ".,"}
_EITHER = re.compile("|".join(PATTERNS.values()))
# A number with a currency, a bound or a unit. Dates, times and durations are no quantities.
_QUANTITY = re.compile(
    r"[-+−(]?(?P<before>[a-z]{0,2}[$€£¥₹]|[<>≤≥]=?|(usd|eur|gbp|chf) )?\s*[-+−]?[\d.,’' ]*\d\)?\s*"
    r"(?!days?$|[ap]m$)(?P<after>[%‰$€£¥₹]|[°µa-z][a-z/²³]{0,5})?"
)


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in GAPS


def is_number(cell: str) -> bool:
    return bool(_EITHER.match(cell.strip().lower()))


def are_quantities(cells: Sequence[str]) -> bool:
    """Whether most of these texts are numbers, with a sign or a unit, as in `$12` or `12 kg`.

    Letters that touch the digits must be the same throughout, or they may be labels such as `12A`.
    """
    matches = filter(None, (_QUANTITY.fullmatch(cell.strip().lower()) for cell in cells))
    units = [match.group("before", "after") for match in matches]
    may_be_labels = any(re.search(r"\d[a-zA-Z]", cell) for cell in cells)
    most_units = 1 if may_be_labels else MOST_UNITS
    n_with_unit = sum(any(unit) for unit in units)
    return len(set(units)) <= most_units and 2 * n_with_unit > len(cells)


def warn_of_spelling(name: str, cells: Iterable[Any]) -> None:
    """For a frame's column that was left out, given its first cells: it may be numbers held as text."""
    texts = [cell for cell in cells if isinstance(cell, str) and not is_gap(cell)]
    if are_quantities(texts) or 2 * sum(map(is_number, texts)) > len(texts):
        warnings.warn(
            f"{name!r} has numbers as text, such as {texts[0][:80]!r}. Convert it to use it.", stacklevel=2
        )


class Numerals:
    """Converts one file's columns of text. The first cells that can tell decide its decimal mark."""

    def __init__(self, separator: str, name: str, missing: Collection[str]) -> None:
        self._compute = pyarrow(".compute")
        self._gaps = pyarrow().array([*GAPS, *(word.strip().lower() for word in missing)])
        self._separator = separator
        self._name = name
        self._mark = ""  # until a cell has told it

    def learn(self, columns: list[Any]) -> None:
        """Each cell that is a number under only one of the marks votes for that mark."""
        if self._mark:
            return
        votes = {".": 0, ",": 0}
        doubtful = []
        # In a file without semicolons, 1.234 is never a thousand.
        doubtful_marks = "[.,]" if self._separator == ";" else ","
        for cells in map(self._tidy, columns):
            fits_point = self._matches(cells, PATTERNS["."])
            fits_comma = self._matches(cells, PATTERNS[","])
            votes["."] += int((fits_point & ~fits_comma).sum())
            votes[","] += int((fits_comma & ~fits_point).sum())
            is_doubtful = fits_point & fits_comma & self._matches(cells, doubtful_marks)
            doubtful += cells.filter(is_doubtful)[:1].to_pylist()
        if any(votes.values()):
            self._mark = max(votes, key=votes.__getitem__)
        elif doubtful:
            raise BadValueError(
                f"In {self._name}, {doubtful[0]!r} could have a decimal mark or a thousands separator, and "
                "no other cell tells which. Save the file with commas between cells, and decimal points."
            )

    def convert(self, cells: Any) -> tuple[np.ndarray, np.ndarray]:
        """The cells' values, with NaN for gaps and for text, and the mask of the text."""
        pc = self._compute
        mark = self._mark or "."
        if mark == ".":
            with suppress(ValueError):  # most columns hold only plain numbers
                return cells.cast("float64").to_numpy(zero_copy_only=False), np.zeros(len(cells), bool)
        cells = self._tidy(cells)
        numbers = self._matches(cells, PATTERNS[mark])
        gaps = pc.is_in(cells, self._gaps).to_numpy(zero_copy_only=False)
        plain = pc.replace_substring_regex(cells.filter(numbers), _thousands_pattern(mark), "")
        for old, new in {",": ".", "−": "-", "d": "e", **WORDS}.items():
            plain = pc.replace_substring(plain, old, new)
        plain = pc.replace_substring_regex(plain, r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # as accountants write it
        values = np.full(len(cells), np.nan)
        values[numbers] = plain.cast("float64").to_numpy()
        return values, ~numbers & ~gaps

    def _tidy(self, cells: Any) -> Any:
        return self._compute.utf8_lower(self._compute.utf8_trim_whitespace(cells.fill_null("")))

    def _matches(self, cells: Any, pattern: str) -> np.ndarray:
        return self._compute.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
