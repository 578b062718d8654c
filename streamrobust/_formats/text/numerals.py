"""Numbers as people and spreadsheets write them."""

import re
import warnings
from collections.abc import Collection, Iterable, Sequence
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


def _pattern(mark: str) -> str:
    group = f"[{SPACES}{',' if mark == '.' else '.'}]"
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
    labels = any(re.search(r"\d[a-zA-Z]", cell) for cell in cells)
    return len(set(units)) <= (1 if labels else MOST_UNITS) and 2 * sum(map(any, units)) > len(cells)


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
        self._separator, self._name, self._mark = separator, name, ""

    def learn(self, columns: list[Any]) -> None:
        if self._mark:
            return
        pc, votes, doubtful = self._compute, dict.fromkeys(".,", 0), []
        for cells in map(self._tidy, columns):
            point, comma = (_mask(pc.match_substring_regex(cells, PATTERNS[mark])) for mark in ".,")
            votes["."] += int((point & ~comma).sum())
            votes[","] += int((comma & ~point).sum())
            # In a file without semicolons, 1.234 is never a thousand.
            marked = _mask(pc.match_substring_regex(cells, "[.,]" if self._separator == ";" else ","))
            doubtful += cells.filter(point & comma & marked)[:1].to_pylist()
        if any(votes.values()):
            self._mark = max(votes, key=votes.__getitem__)
        elif doubtful:
            raise BadValueError(
                f"In {self._name}, {doubtful[0]!r} could have a decimal mark or a thousands separator, and "
                "no other cell tells which. Save the file with commas between cells, and decimal points."
            )

    def convert(self, cells: Any) -> tuple[np.ndarray, np.ndarray]:
        """The cells' values, with NaN for gaps and for text, and the mask of the text."""
        pc, mark = self._compute, self._mark or "."
        if mark == ".":
            try:
                return cells.cast("float64").to_numpy(zero_copy_only=False), np.zeros(len(cells), bool)
            except ValueError:
                pass
        cells = self._tidy(cells)
        numbers = _mask(pc.match_substring_regex(cells, PATTERNS[mark]))
        gaps = _mask(pc.is_in(cells, self._gaps))
        plain = pc.replace_substring_regex(
            cells.filter(numbers), f"[{SPACES}{',' if mark == '.' else '.'}]", ""
        )
        for old, new in {",": ".", "−": "-", "d": "e", **WORDS}.items():
            plain = pc.replace_substring(plain, old, new)
        plain = pc.replace_substring_regex(plain, r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # as accountants write it
        values = np.full(len(cells), np.nan)
        values[numbers] = plain.cast("float64").to_numpy()
        return values, ~numbers & ~gaps

    def _tidy(self, cells: Any) -> Any:
        return self._compute.utf8_lower(self._compute.utf8_trim_whitespace(cells.fill_null("")))


def _mask(flags: Any) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)
