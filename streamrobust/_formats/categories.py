"""A column of any type as categories. Each has a *key*: its number, or else its text."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import decode_bytes

Key = str | int | float
NO_CODE = -1
NUMERAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")  # so that `007` stays text


def key_of(value: Any, is_text: bool = False) -> Key | None:
    """None for an empty cell. `is_text` tells that the value is from a file without types."""
    value = decode_bytes(value)
    if is_text and value is not None:
        text = value.strip()
        value = float(text) if NUMERAL.fullmatch(text) else text
    if value is None or value != value or value == "":
        return None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int | float) else str(value)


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
    """`codes` are by the keys' texts, so that 7 and "7" are one category."""
    values, places = encoded(column)
    keys = (key_of(value, is_text) for value in values.to_pylist())
    value_codes = [NO_CODE if key is None else codes.get(str(key), NO_CODE) for key in keys]
    return np.array(value_codes, "i2")[places]
