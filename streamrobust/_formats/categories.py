"""A column of any type as categories. Each has a *key*: its number, or else its text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import decode_bytes

Key = str | int | float
Combination = tuple[Key, ...]  # the key of a category of several columns
NO_CODE = -1
NUMERAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")  # so that `007` stays text
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


def key_of(value: Any, is_text: bool = False) -> Key | None:
    """None for an empty cell. `is_text` tells that the value is from a file without types."""
    value = decode_bytes(value)
    if is_text and value is not None:
        text = value.strip()
        value = float(text) if _is_plain_number(text) else text
    if value is None or value != value or value == "":
        return None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int | float) else str(value)


def _is_plain_number(text: str) -> bool:
    """Whether a number loses nothing of this spelling, as `1.10` would. Programs write 2 as `2.0` too."""
    if not NUMERAL.fullmatch(text):
        return False
    return text.removesuffix(".0") == np.format_float_positional(float(text), trim="-")


def spells_a_number_twice(numerals: Collection[str]) -> bool:
    """Whether these distinct texts are labels, as `1.1` and `1.10` must be, or `2` and `2.0`."""
    return len(set(map(float, numerals))) < len(numerals)


def key_codes(keys: Sequence[Key], numerals: Collection[str]) -> dict[str, int]:
    """Each key's position, under its text and under the other texts that mean that key alone.

    `numerals` are the distinct ones in a column of a text file.
    """
    codes = {str(key): code for code, key in enumerate(keys)}
    aliases = _unique((_meaning(text), code) for text, code in codes.items())
    by_value = _unique((float(text), code) for text, code in codes.items() if NUMERAL.fullmatch(text))
    # A number has no spelling, so 2.5 is the key "2.50" too.
    aliases |= {_as_number(value): code for value, code in by_value.items()}
    if not spells_a_number_twice(numerals):
        aliases |= {f"{key}.0": code for code, key in enumerate(keys) if isinstance(key, int)}
        is_padded = _are_padded_numbers(numerals) and all(float(text) in by_value for text in numerals)
        for text in numerals:
            if text not in codes and float(text) in by_value and (is_padded or text.endswith(".0")):
                aliases[text] = by_value[float(text)]
    return aliases | codes


def _as_number(value: float) -> str:
    """How `key_codes` lists a number that was stored as one. No cell's text is like it."""
    return f"\0{float(value)}"


def _are_padded_numbers(numerals: Collection[str]) -> bool:
    """Whether several numbers were written with a fixed count of decimals, as by `%.2f`."""
    return len(numerals) > 1 and len({len(text.partition(".")[2]) for text in numerals}) == 1


def _unique(pairs: Iterable[tuple[Any, int]]) -> dict[Any, int]:
    """The pairs whose first part no other pair has."""
    pairs = list(pairs)
    counts = Counter(first for first, _ in pairs)
    return {first: code for first, code in pairs if counts[first] == 1}


def _meaning(text: str) -> str:
    """One spelling of a date, a time or a truth value, which each program writes in its own way."""
    if text.lower() in ("true", "false"):
        return text.lower()
    if ISO_TIME.fullmatch(text) and not re.search(r"\.\d{6}0*[1-9]", text):  # nanoseconds would be cut off
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(text)
            return (time.astimezone(UTC) if time.tzinfo else time).isoformat()
    return text


def code_of(value: Any, codes: Mapping[str, int], is_text: bool = False) -> int:
    """`codes` are those of `key_codes`, so that 7 and "7" are one category."""
    key = key_of(value, is_text)
    if key is None:
        return NO_CODE
    spellings = [value.strip()] if is_text else []
    spellings += [str(key), _meaning(str(key))]
    if isinstance(value, int | float) and not isinstance(value, bool):
        spellings.append(_as_number(value))
    return next((codes[text] for text in spellings if text in codes), NO_CODE)


def encoded(column: Any) -> tuple[Any, np.ndarray]:
    """The distinct values of one of Arrow's arrays, null among them, and each cell's place among those."""
    pa = pyarrow()
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        raise BadValueError("The cells of the column `by` hold lists. Choose a column of words or numbers.")
    if column.type == "null":
        column = column.cast("string")
    distinct = column.dictionary_encode(null_encoding="encode")
    return distinct.dictionary, distinct.indices.to_numpy()


def codes_of(column: Any, codes: Mapping[str, int], is_text: bool = False) -> np.ndarray:
    values, places = encoded(column)
    value_codes = [code_of(value, codes, is_text) for value in values.to_pylist()]
    return np.array(value_codes, "i2")[places]
