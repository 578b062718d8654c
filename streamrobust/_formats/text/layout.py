"""What a user states of a text file's layout."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from streamrobust._errors import BadValueError

TAB_SPELLINGS = "\\t", "tab"  # a tab itself is hard to type in a shell


@dataclass(frozen=True)
class Layout:
    """`open_data`'s options of these names; None for what is to be worked out from the file."""

    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    comment: str | None = None

    @classmethod
    def of(cls, separator: Any, header: Any, skip_rows: Any, comment: Any) -> "Layout":
        """Check what a user gave."""
        if isinstance(separator, str) and separator in TAB_SPELLINGS:
            separator = "\t"
        if separator is not None and not _is_separator(separator):
            raise BadValueError(
                "separator must be one ASCII character other than a quote, such as ';', or ' ' for runs of "
                f"spaces and tabs, but is {separator!r}."
            )
        if header is not None and not isinstance(header, bool):
            raise BadValueError(
                f"header must be True or False, but is {header!r}. Give the lines above it as skip_rows."
            )
        if skip_rows is not None and not _is_count(skip_rows):
            raise BadValueError(f"skip_rows must be a number of lines from 0, but is {skip_rows!r}.")
        if comment is not None and (not _is_mark(comment) or comment == separator):
            raise BadValueError(
                f"comment must be the text that begins a comment line, such as '#', but is {comment!r}."
            )
        return cls(separator, header, None if skip_rows is None else int(skip_rows), comment)


def _is_separator(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n\0'


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def _is_mark(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable() and bool(value.strip())
