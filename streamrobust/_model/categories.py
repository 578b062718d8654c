"""A table's categories: count them, share out the memory, and send each row to its own model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamrobust._engine.layout import COUNTS_BYTES, RESULT_COPIES
from streamrobust._engine.memory import SAMPLE_SHARE, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.rowwise import RowFunction
from streamrobust._engine.sharing import by_category, features
from streamrobust._errors import BadValueError
from streamrobust._fit.sizes import FEWEST_ROWS, LEAST_PER_DIMENSION, NARROW, WIDE_ROWS
from streamrobust._formats.categories import Key, encoded, key_of
from streamrobust._io.categories import By
from streamrobust._kernels.floats import as_floats
from streamrobust._model.reasons import LINE
from streamrobust._search.lift import lifted_dimension

MOST_CATEGORIES = 4096  # a column with more is an id
FEWEST_MEMBERS = 10  # rows that count; fewer give no usable spread, even under shrinkage
MODEL_BYTES = 60_000  # of a fitted model's histograms,
MODEL_MATRICES = 10  # and the number of its d×d arrays
Census = Counter[Key | None]  # the rows of each category. It stops once it has too many.


@dataclass(frozen=True)
class Counting(Reduction[Census]):
    """Of the keys in the last column."""

    name = "categories"

    def chunk(self, block: Block) -> Census:
        return _census(*np.unique(block.x[:, -1], return_counts=True))

    def combine(self, left: Census, right: Census) -> Census:
        return left if len(left) > MOST_CATEGORIES + 1 else left + right


def _census(values: np.ndarray, counts: np.ndarray, is_text: bool = False) -> Census:
    found: Census = Counter()
    for value, count in zip(values[: 2 * MOST_CATEGORIES].tolist(), counts.tolist(), strict=False):
        found[key_of(value, is_text)] += count
    return found


def census(by: By, passes: Callable[..., Passes]) -> tuple[Census, int]:
    """And the passes that it took: none where the column can be read by itself."""
    found: Census = Counter()
    if by.joined is not None:
        data = passes(by.joined)
        return data.reduce(Counting()) if data.source.n_rows else found, data.n_passes
    for (column,) in by.copies.batches([by.position]):
        values, places = encoded(column)
        found += _census(values, np.bincount(places), by.copies.are_text)
        if len(found) > MOST_CATEGORIES + 1:
            break
    return found, 0


def fittable(found: Census, by: str) -> list[Key]:
    """The keys with enough rows: numbers in their order, and then texts."""
    keys = [key for key, count in found.items() if key is not None and count >= FEWEST_MEMBERS]
    n_keys = len(found) - (None in found)
    n_rows = found.total() - found[None]
    if n_keys > MOST_CATEGORIES or 2 * sum(found[key] for key in keys) <= n_rows:
        count = f"more than {MOST_CATEGORIES:,}" if n_keys > MOST_CATEGORIES else f"{n_keys:,}"
        raise BadValueError(
            f"The column {by!r} has {count} distinct values, so it may be an id or a measurement. "
            f"There can be {MOST_CATEGORIES:,} categories, and most rows must be in those of "
            f"{FEWEST_MEMBERS} rows or more. Choose a column such as a site or a machine."
        )
    return sorted(keys, key=lambda key: (isinstance(key, str), key))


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
