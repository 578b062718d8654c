"""What a format hands over: an array, a group of arrays, or a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from streamrobust._errors import BadValueError, MissingPathError, listed
from streamrobust._formats.text.layout import Layout

Index = tuple[slice, ...]
Reader = Callable[[int, int], np.ndarray]  # from a first row and the row after the last
COPIED_ROWS = 2**16  # at once, of the columns that an output keeps


class Stored:
    """An array that is not in memory, and is read a slice at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None  # the pieces that are decoded whole, if there are any
    remedy = "use smaller chunks"  # if those are too large

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_remote(self) -> bool:
        """Whether each chunk takes a request to another machine."""
        return False

    @property
    def portable(self) -> bool:
        """Whether another process can read it without being sent its values."""
        return True

    def __getitem__(self, index: Index) -> np.ndarray:
        raise NotImplementedError

    def verify(self) -> None:
        """Raise an error if the array is gone, as this process sees it, or has changed its shape."""

    def warn_of_gaps(self) -> None:
        """Warn of parts that are not stored, and would be read as something else."""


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

    @classmethod
    def in_file(cls, variables: Mapping[str, Variable], suffix: str) -> "Group":
        return cls(variables, f"Add an array's name to the path, as in 'data.{suffix}/name'")


class Conversion(Protocol):
    """Turns a column of pandas or of Arrow into numbers, a row for each cell. It travels to the tasks."""

    @property
    def width(self) -> int: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __call__(self, cells: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class Footer:
    """The rows of summaries below a text table, with a column for each of its `Copies`."""

    cells: list[Any]  # Arrow's arrays of text
    values: np.ndarray  # NaN where a cell is no number


@dataclass(frozen=True)
class Copies:
    """All of a table's columns as they are stored, of any type, and its index."""

    names: tuple[str, ...]
    # For the columns at some positions, their rows in order, as lists of Arrow's arrays; at least one list.
    batches: Callable[[Sequence[int]], Iterator[list[Any]]]
    are_text: bool = False  # whether their types are unknown
    used: tuple[str, ...] | None = None  # the names of those in use, if the source's labels do not tell
    # The position from which they are the columns of the source's own array; −1 if none are.
    first_stored: int = -1
    # For a position, the table that a conversion makes of that column, if tasks can read it by themselves.
    converted: Callable[[int, Conversion], Any] | None = None  # which is `Stored`, or a Dask array
    # For a position, the pieces of a frame's column as pandas has them, which needs no Arrow; at least one.
    series: Callable[[int], Iterator[Any]] | None = None
    time_index: int | None = None  # the position of the table's index, if that holds times
    frequencies: Mapping[str, str] = field(default_factory=dict)  # of the columns of periods in Arrow's form
    footer: Footer | None = None  # which `batches` leaves out


@dataclass(frozen=True)
class Inventory:
    """All the columns that a table offers, in use or not. Its index is none of them."""

    names: tuple[str, ...]  # or their positions, as text
    not_numbers: frozenset[str] = frozenset()  # those that are known to hold text, dates or nothing

    @classmethod
    def of(cls, names: Sequence[str], are_numbers: Iterable[bool]) -> "Inventory":
        others = (name for name, is_number in zip(names, are_numbers, strict=True) if not is_number)
        return cls(tuple(names), frozenset(others))


@dataclass(frozen=True)
class Table:
    """The chosen columns of a format that stores each column with a type of its own."""

    array: Any
    names: tuple[str, ...] | None
    columns: tuple[int, ...] | None = None  # of `array`, if it holds others too
    copies: Copies | None = None
    inventory: Inventory | None = None


Contents = Variable | Group | Table


@dataclass(frozen=True)
class Fields:
    """The columns to read from a table, of which some may hold a vector in each cell."""

    positions: list[int]
    names: tuple[str, ...] | None  # of the numbers in use
    columns: tuple[int, ...] | None  # among the numbers that are read; None for all
    inventory: Inventory  # in which each entry of a vector that is read is a column


class Chooser(Protocol):
    """Tells a format which of a table's columns to read, and how."""

    @property
    def is_given(self) -> bool:
        """Whether any columns were asked for."""

    @property
    def encoding(self) -> str | None: ...

    @property
    def layout(self) -> Layout: ...

    @property
    def fitted(self) -> Sequence[str]:
        """The names of the columns of the model that the table is read for."""

    @property
    def missing_words(self) -> tuple[str, ...]:
        """Those that stand for no data, beside the usual ones."""

    @property
    def kept(self) -> Sequence[str]:
        """The columns that an output is to copy, which are not used unless they are asked for."""

    def positions(self, names: Sequence[str] | None, width: int) -> list[int] | None:
        """Those that were asked for; None if none was."""

    def numeric(self, names: Sequence[str], usable: Sequence[bool], named: bool = True) -> list[int]:
        """Those to read, in a table whose other columns hold text, dates or nothing."""

    def fields(self, names: Sequence[str], lengths: Sequence[int | None], named: bool = True) -> Fields:
        """The same, given the length of each column's vectors: 0 for single numbers, and None for others."""


def coordinate_names(variable: Variable) -> list[Any]:
    """The variable's dimensions, and the arrays that its attributes name as coordinates."""
    names = list(variable.dimensions)
    for role in "coordinates", "grid_mapping":
        names += str(variable.attributes.get(role, "")).replace(":", " ").split()
    return names


def decode_bytes(value: Any) -> Any:
    """Bytes as text, and anything else as it is."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def pick(names: Sequence[str], positions: Iterable[int]) -> tuple[str, ...]:
    return tuple(names[j] for j in positions)


def find(name: str, names: Sequence[str]) -> int:
    if names.count(name) > 1:
        raise BadValueError(f"Several columns are named {name!r}. Choose by position, or rename them.")
    if name not in names:
        raise BadValueError(f"The data has no column {name!r}. Choose from: {listed(names)}.")
    return names.index(name)


def as_name(label: Any) -> Any:
    """A label of several levels is named as pandas names it in Parquet."""
    return str(tuple(map(str, label))) if isinstance(label, tuple) else label


def as_names(labels: Iterable[Any]) -> tuple[str, ...] | None:
    """Labels count as names only if all are text."""
    labels = tuple(map(as_name, labels))
    return tuple(map(str, labels)) if labels and all(isinstance(label, str) for label in labels) else None


def check_member(name: str, inner: str, members: Iterable[str]) -> None:
    """The file `name` must hold what the path within it addresses, if there is one."""
    members = list(members)
    if inner and inner not in members:
        raise MissingPathError(f"{name} holds no {inner!r}. Choose from: {listed(members)}.")
