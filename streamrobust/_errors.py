"""Errors that a user can mend. Each is also the built-in error that a caller would catch."""

import re
from collections.abc import Iterable
from importlib import import_module
from typing import Any


class UserError(Exception):
    """Its message gives the cause and the remedy, so the command prints it without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))  # it may quote another library's


class BadValueError(UserError, ValueError):
    pass


class NotNumbersError(BadValueError):
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Iterable[str]) -> "NotNumbersError":
        names = tuple(names)
        error = cls(f"These columns do not hold numbers: {listed(names)}. Choose others.")
        error.names = names
        return error


class BadTypeError(UserError, TypeError):
    pass


class RefitError(BadValueError, AttributeError):
    """A stored model lacks what was asked for. As an `AttributeError`, it lets `hasattr` say so too."""


class MissingPathError(UserError, FileNotFoundError):
    pass


class PathTakenError(UserError, FileExistsError):
    pass


class StorageError(UserError, OSError):
    pass


class MissingExtraError(UserError, ImportError):
    pass


def without_secrets(text: str) -> str:
    """The text without the user, the password and the query of any URL in it."""
    text = re.sub(r"://(?:[^\s/@:]*:(?!\d+/)[^\s@]*@)?(?:[^\s/]*@)?", "://", text)
    return re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]*", r"\1", text)


def listed(names: Iterable[object], most: int = 20) -> str:
    """Users' names as a message gives them: quoted, escaped, and not too many."""
    quoted = [repr(name) for name in names]
    return (", ".join(quoted[:most]) or "none") + f" and {len(quoted) - most:,} more" * (len(quoted) > most)


def no_complete_rows() -> BadValueError:
    return BadValueError("The data has no row that is free of NaN and infinity. Pass complete rows.")


def require(module: str, extra: str, purpose: str) -> Any:
    """Import a module that only one of the package's extras brings."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(extra, purpose, error) from error


def missing_extra(extra: str, purpose: str, error: ImportError) -> MissingExtraError:
    return MissingExtraError(
        f"{purpose} needs streamrobust's `{extra}` extra ({error}). "
        f"Install it, for example with: pip install '.[{extra}]'"
    )
