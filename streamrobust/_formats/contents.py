"""What a format hands over: an array, a group of arrays, or a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

Index = tuple[slice, ...]
Reader = Callable[[int, int], np.ndarray]  # from a first row and the row after the last


class Stored:
    """An array that is not in memory, and is read a slice at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None  # the pieces that are decoded whole, if there are any
    portable = True  # whether another process can read it without being sent its values

    def __getitem__(self, index: Index) -> np.ndarray:
        raise NotImplementedError

    def verify(self) -> None:
        """Raise an error if the array is gone, as this process sees it, or has changed its shape."""

    def warn_of_gaps(self) -> None:
        """Warn of parts that are not stored, and would be read as something else."""


class Sequential(Stored):
    """A table whose runs of rows are decoded from their start, piece by piece."""

    bounds: np.ndarray  # of the runs

    def reader(self) -> Reader:
        """For one thread that reads in order."""
        raise NotImplementedError

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.reader()(*index[0].indices(self.shape[0])[:2])


@dataclass(frozen=True)
class Variable:
    """A NumPy, Dask or `Stored` array, with its metadata."""

    array: Any
    dimensions: tuple[Any, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    siblings: Mapping[str, "Variable"] = field(default_factory=dict)  # among which are its coordinates
    labels: Iterable[Any] | None = None  # of its columns, where the format itself has them


@dataclass(frozen=True)
class Group:
    variables: Mapping[str, Variable]  # in the order in which they would be a table's columns
    remedy: str  # tells how to address one of them


@dataclass(frozen=True)
class Table:
    """The chosen columns of a format that stores each column with a type of its own."""

    array: Any
    names: tuple[str, ...] | None
    columns: tuple[int, ...] | None = None  # of `array`, if it holds others too


Contents = Variable | Group | Table


class Chooser(Protocol):
    """Tells a format which of a table's columns to read."""

    def positions(self, names: Sequence[str] | None, width: int) -> list[int] | None:
        """Those that were asked for; None if none was."""

    def numeric(self, names: Sequence[str], usable: Sequence[bool], named: bool = True) -> list[int]:
        """Those to read, in a table whose other columns hold text, dates or nothing."""


def pick(names: Sequence[str], positions: Iterable[int]) -> tuple[str, ...]:
    return tuple(names[j] for j in positions)


def as_names(labels: Iterable[Any]) -> tuple[str, ...] | None:
    """Labels count as names only if all are text."""
    labels = tuple(labels)
    return tuple(map(str, labels)) if labels and all(isinstance(label, str) for label in labels) else None
