"""Rows that head a table and are no plain names: units, and series of numbers such as years."""

import re
from collections.abc import Sequence
from itertools import pairwise

from streamrobust._formats.text.numerals import is_gap, is_number

_UNIT = re.compile(
    r"[(\[].*[)\]]|[%‰°$€£].{0,4}|[^\s/]{1,4}/[^\s/]{1,4}|[kcmµun]?m\^?[23²³]?|[kmµun]g|[mµun]s|[mµ]l"
    r"|k?pa|hpa|m?bar|psi|[km]wh?|[km][va]|[km]?hz|sec|hr|deg ?[cf]?|rad|rpm|pp[mb]|pct|percent|db|lbs?|ft"
    r"|usd|eur|gbp|(met|lit)(er|re)s|(second|gram|volt|degree)s|celsius|kelvin",
    re.IGNORECASE,
)
UNITS_OR_NAMES = {"s", "g", "h", "l", "t", "A", "C", "F", "J", "K", "L", "N", "V", "W", "min", "count"}
LONGEST_STEP = 10  # between the years of a header, as between censuses
FEWEST_NEIGHBOURS = 4  # fewer rows do not tell what a column is like
FEWEST_STEPS = 5  # equal ones do not come by chance


def may_be_units(cells: Sequence[str]) -> bool:
    """Whether half of the words can be units."""
    words = [cell.strip() for cell in cells if not is_gap(cell)]
    return 2 * sum(word in UNITS_OR_NAMES or _is_unit(word) for word in words) >= len(words)


def are_units(cells: Sequence[str]) -> bool:
    """Whether the words can be units, and one of them can hardly be a name."""
    return may_be_units(cells) and any(map(_is_unit, cells))


def _is_unit(cell: str) -> bool:
    return _UNIT.fullmatch(cell.strip()) is not None


def is_header_of_numbers(cells: Sequence[str], neighbours: Sequence[Sequence[str]]) -> bool:
    """Whether a row's numbers head the columns, to tell by the rows above or below it."""
    return is_series(cells, neighbours) or _is_whole_among_fractions(cells, neighbours)


def is_series(cells: Sequence[str], neighbours: Sequence[Sequence[str]]) -> bool:
    """Whether a row's numbers are years, or go in equal steps as wavelengths do, unlike the rows near it."""
    steps = _steps(cells)
    if not steps:
        return False
    if _are_years(cells) and max(map(abs, steps)) <= LONGEST_STEP:
        return 4 * sum(map(_are_years, neighbours)) < len(neighbours)
    is_even = len(steps) >= FEWEST_STEPS and len(set(steps)) == 1
    return is_even and 4 * sum(len(set(_steps(row))) == 1 for row in neighbours) < len(neighbours)


def _is_whole_among_fractions(cells: Sequence[str], neighbours: Sequence[Sequence[str]]) -> bool:
    """Whether a new word labels whole numbers in order, in columns that have no other whole number."""
    if len(neighbours) < FEWEST_NEIGHBOURS or re.search(r"\d", cells[0]) or not _steps(cells):
        return False
    if any(row[0] == cells[0] for row in neighbours):
        return False
    columns = [j for j, cell in enumerate(cells) if is_number(cell)]
    return not any(_is_whole(row[j]) for row in neighbours for j in columns if j < len(row))


def _steps(cells: Sequence[str]) -> list[int]:
    """The differences between a row's numbers, if the numbers are whole and all rise or all fall."""
    numbers = list(filter(is_number, cells))
    if not all(map(_is_whole, numbers)):
        return []
    steps = [right - left for left, right in pairwise(map(int, numbers))]
    is_ordered = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return steps if is_ordered else []


def _is_whole(cell: str) -> bool:
    return re.fullmatch(r" *[-+]?\d{1,18} *", cell) is not None


def _are_years(cells: Sequence[str]) -> bool:
    numbers = list(filter(is_number, cells))
    return bool(numbers) and all(re.fullmatch(r" *(1[89]|20)\d\d *", number) for number in numbers)
