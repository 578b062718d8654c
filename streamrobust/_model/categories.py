"""A table's categories: count them, share out the memory, and send each row to its own model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._engine.layout import COUNTS_BYTES, RESULT_COPIES
from streamrobust._engine.memory import SAMPLE_SHARE, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.rowwise import RowFunction
from streamrobust._engine.sharing import by_category, features
from streamrobust._errors import BadValueError, listed
from streamrobust._fit.sizes import FEWEST_ROWS, LEAST_PER_DIMENSION, NARROW, WIDE_ROWS
from streamrobust._formats.categories import encoded, key_of
from streamrobust._io.categories import By
from streamrobust._io.combinations import BySeveral
from streamrobust._kernels.floats import as_floats
from streamrobust._model.reasons import LINE
from streamrobust._search.lift import lifted_dimension

MOST_CATEGORIES = 4096  # a column with more is an id
FEWEST_MEMBERS = 10  # rows that count; fewer give no usable spread, even under shrinkage
MODEL_BYTES = 60_000  # of a fitted model's histograms,
MODEL_MATRICES = 10  # and the number of its d×d arrays
Census = Counter[Any]  # the rows of each key, and under None those with none. It stops once it has too many.


@dataclass(frozen=True)
class Counting(Reduction[Census]):
    """Of the keys in the last column."""

    name = "categories"

    def chunk(self, block: Block) -> Census:
        return _census(*np.unique(block.x[:, -1], return_counts=True))

    def combine(self, left: Census, right: Census) -> Census:
        return left if len(left) > MOST_CATEGORIES + 1 else left + right


@dataclass(frozen=True)
class CountingCombinations(Counting):
    """Of the keys in the last `width` columns."""

    width: int

    def chunk(self, block: Block) -> Census:
        cells = block.x[:, -self.width :]
        complete = cells[~np.isnan(cells).any(1)]
        firsts, counts = _distinct_rows([np.unique(column, return_inverse=True)[1] for column in complete.T])
        keys = [tuple(map(key_of, row)) for row in complete[firsts].tolist()]
        return Counter(dict(zip(keys, counts, strict=True))) + Counter({None: len(cells) - len(complete)})


def _distinct_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """Of columns of small integers: the distinct rows' first positions and counts, up to a limit."""
    numbers = np.zeros(len(columns[0]), int)
    for places in columns:
        longer = numbers * (int(places.max(initial=0)) + 1) + places
        longer = longer.astype(np.min_scalar_type(longer.max(initial=0)))  # short ones are sorted by radix
        _, firsts, numbers, counts = np.unique(
            longer, return_index=True, return_inverse=True, return_counts=True
        )
    return firsts[: 2 * MOST_CATEGORIES], counts[: 2 * MOST_CATEGORIES].tolist()


def _combinations(by: BySeveral, batch: Sequence[Any]) -> Census:
    keys = []  # of each column's distinct cells
    places = []
    is_complete = np.ones(len(batch[0]), bool)
    for column, cells in zip(by.columns, batch, strict=True):
        values, own = encoded(cells)
        is_text = column.copies.are_text
        keys.append([key_of(value, is_text) for value in values.to_pylist()])
        places.append(own)
        is_complete &= np.array([key is not None for key in keys[-1]], bool)[own]
    places = [own[is_complete] for own in places]
    found: Census = Counter()
    for first, count in zip(*_distinct_rows(places), strict=True):
        found[tuple(values[own[first]] for values, own in zip(keys, places, strict=True))] += count
    return found + Counter({None: int(np.count_nonzero(~is_complete))})


def _census(values: np.ndarray, counts: np.ndarray, is_text: bool = False) -> Census:
    found: Census = Counter()
    for value, count in zip(values[: 2 * MOST_CATEGORIES].tolist(), counts.tolist(), strict=False):
        found[key_of(value, is_text)] += count
    return found


def census(by: By | BySeveral, passes: Callable[..., Passes]) -> tuple[Census, int]:
    """And the passes that it took: none where the columns can be read by themselves."""
    found: Census = Counter()
    if by.joined is not None:
        data = passes(by.joined)
        counting = Counting() if isinstance(by, By) else CountingCombinations(len(by.columns))
        return data.reduce(counting) if data.source.n_rows else found, data.n_passes
    for own in _batch_censuses(by):
        found += own
        if len(found) > MOST_CATEGORIES + 1:
            break
    return found, 0


def _batch_censuses(by: By | BySeveral) -> Iterator[Census]:
    if isinstance(by, BySeveral):
        yield from (_combinations(by, batch) for batch in by.batches())
        return
    for (column,) in by.copies.batches([by.position]):
        values, places = encoded(column)
        yield _census(values, np.bincount(places), by.copies.are_text)


def fittable(found: Census, *names: str) -> list[Any]:
    """The keys with enough rows: numbers in their order, and then texts. `names` are their columns'."""
    keys = [key for key, count in found.items() if key is not None and count >= FEWEST_MEMBERS]
    n_keys = len(found) - (None in found)
    n_rows = found.total() - found[None]
    if not n_rows:
        columns = " and in ".join(map(repr, names))
        raise BadValueError(f"No row has a value in {columns}. Choose other columns, or pass other rows.")
    if n_keys > MOST_CATEGORIES or 2 * sum(found[key] for key in keys) <= n_rows:
        count = f"more than {MOST_CATEGORIES:,}" if n_keys > MOST_CATEGORIES else f"{n_keys:,}"
        cause = f"The column {listed(names)} has {count} distinct values, so it"
        remedy = "a column such as a site or a machine"
        if len(names) > 1:
            cause = f"The columns {listed(names)} occur in {count} combinations, so one"
            remedy = "fewer columns, or coarser ones"
        raise BadValueError(
            f"{cause} may be an id or a measurement. There can be {MOST_CATEGORIES:,} categories, and most "
            f"rows must be in those of {FEWEST_MEMBERS} rows or more. Choose {remedy}."
        )
    return sorted(keys, key=_rank)


def _rank(key: Any) -> tuple[Any, ...]:
    return tuple(map(_rank, key)) if isinstance(key, tuple) else (isinstance(key, str), key)


def category_name(key: Any) -> str:
    """A key as people read it."""
    return " / ".join(map(str, key)) if isinstance(key, tuple | list) else str(key)


def sampled_rows(sizes: Sequence[int], d: int, memory_limit: int) -> int:
    """The most that any category may have in its sample. Refuses more categories than there is room for."""
    least = WIDE_ROWS if d > NARROW else LEAST_PER_DIMENSION * lifted_dimension(d) * 5 // 4 + FEWEST_ROWS
    each = MODEL_BYTES + RESULT_COPIES * COUNTS_BYTES + 8 * d * d * (MODEL_MATRICES + RESULT_COPIES)
    needed = max(
        len(sizes) * each / (1 - SAMPLE_SHARE), 8 * d * np.minimum(sizes, least).sum() / SAMPLE_SHARE
    )
    require_memory(int(needed), memory_limit, f"{len(sizes):,} categories of {d:,} columns", "merge some")
    ordered = np.sort(sizes)
    room = int(SAMPLE_SHARE * memory_limit) // (8 * d)
    room_left = room - np.cumsum(ordered) + ordered  # if the smaller categories are sampled whole
    caps = room_left // np.arange(len(ordered), 0, -1)
    return int(caps.max())


@dataclass(frozen=True)
class Dispatch:
    """A function for each category. Rows of none get the answer for a missing row, or stay as they are."""

    functions: Sequence[RowFunction]
    keeps_others: bool = False

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.keeps_others:
            result = rows[:, :-1].copy()
        else:
            missing = as_floats(np.full((1, rows.shape[1] - 1), np.nan, rows.dtype))
            result = self.functions[0](missing).repeat(len(rows), 0)
        for code, positions in by_category(rows):
            result[positions] = self.functions[code](features(rows, positions))
        return result


def dispatched_lines(
    functions: Sequence[Callable[..., np.ndarray]], rows: np.ndarray, numbers: np.ndarray, every: bool
) -> np.ndarray:
    """Each category's `lines_of` its rows, in the rows' order."""
    parts = [
        functions[code](features(rows, positions), positions, every) for code, positions in by_category(rows)
    ]
    lines = np.concatenate([np.empty(0, LINE), *parts])
    lines = lines[np.argsort(lines["row"], kind="stable")]
    lines["row"] = numbers[lines["row"]]
    return lines
