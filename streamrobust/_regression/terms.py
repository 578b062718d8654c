"""Which columns a regression uses, and the table of them that its passes read."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._engine.memory import SAMPLE_SHARE, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.side_by_side import Column
from streamrobust._errors import BadValueError, listed
from streamrobust._formats.categories import Key
from streamrobust._io.categories import By
from streamrobust._io.sources import Source
from streamrobust._model.categories import MOST_CATEGORIES, Census, Counting, census
from streamrobust._regression.design import Slots


@dataclass(frozen=True)
class Terms:
    numeric: tuple[str, ...]  # the columns' names, or their positions as text
    levels: dict[str, tuple[Key, ...]]  # of each category, in sorted order
    target: str | None  # the name of y, if it has one
    weights: str | None  # that of the column of weights

    def slots(self, is_weighted: bool = False) -> Slots:
        return Slots(len(self.numeric), tuple(map(len, self.levels.values())), is_weighted)

    @property
    def names(self) -> np.ndarray:
        """Of all terms."""
        levels = [f"{name}[{key}]" for name, keys in self.levels.items() for key in keys]
        return np.array(["intercept", *self.numeric, *levels], object)

    def only(self, is_present: np.ndarray) -> "Terms":
        """Without the levels that this mask of the terms leaves out."""
        levels = {
            name: tuple(key for term, key in enumerate(keys, first) if is_present[term])
            for (name, keys), first in zip(self.levels.items(), self.slots().first_levels, strict=False)
        }
        return replace(self, levels=levels)


@dataclass(frozen=True)
class Censuses:
    each: list[Census]


@dataclass(frozen=True)
class CountingEach(Reduction[Censuses]):
    """Of the keys in every column."""

    name = "categories"

    def chunk(self, block: Block) -> Censuses:
        return Censuses([Counting().chunk(replace(block, x=column[:, None])) for column in block.x.T])

    def combine(self, left: Censuses, right: Censuses) -> Censuses:
        return Censuses(list(map(Counting().combine, left.each, right.each)))


@dataclass(frozen=True)
class Category:
    """A categorical column of some data, and the rows that each of its keys has there."""

    name: str
    by: By
    found: Census

    def levels(self) -> tuple[Key, ...]:
        """Numbers in their order, and then texts. An id is refused."""
        keys = [key for key in self.found if key is not None]
        n_alone = sum(self.found[key] == 1 for key in keys)
        if len(keys) > MOST_CATEGORIES or 2 * n_alone > self.found.total() - self.found[None]:
            count = f"more than {MOST_CATEGORIES:,}" if len(keys) > MOST_CATEGORIES else f"{len(keys):,}"
            raise BadValueError(
                f"The column {self.name!r} has {count} distinct values, so it may be an id or a measurement. "
                f"A category can have {MOST_CATEGORIES:,} levels, and most rows must share theirs with "
                "another row. Take it out of categorical."
            )
        return tuple(sorted(keys, key=lambda key: (isinstance(key, str), key)))

    def column(self, levels: Sequence[Key]) -> Column:
        codes = self.by.codes(levels)
        stored = self.by.stored_column
        return Column(self.name, self.by.coded(codes) if stored is None else stored, codes)

    def unseen(self, levels: Sequence[Key]) -> list[str]:
        """A warning of the keys that are none of a model's `levels`."""
        keys = [key for key in self.by.unknown(self.found, levels) if key is not None]
        n_rows = sum(self.found[key] for key in keys)
        message = (
            f"The fit saw no row with the levels {listed(keys)} of {self.name!r}, so the predictions of "
            f"their {n_rows:,} rows are NaN."
        )
        return [message] if keys else []


def count_levels(
    source: Source, names: Sequence[str], passes: Callable[[Source], Passes], memory_limit: int
) -> tuple[list[Category], int]:
    """And the passes that it took: one for all columns that cannot be read by themselves."""
    columns = {name: By.of(source, name) for name in names}
    held = sum(by.held_bytes for by in columns.values())
    purpose = f"the categories of {source.n_rows:,} rows"
    require_memory(int(held / SAMPLE_SHARE), memory_limit, purpose, "save the table as Parquet")
    stored = {name: by.stored_column for name, by in columns.items() if by.stored_column is not None}
    found: dict[str, Census] = {name: Counter() for name in stored}
    if stored and source.n_rows:
        keys = replace(source, columns=tuple(stored.values()), names=None)
        found = dict(zip(stored, passes(keys).reduce(CountingEach()).each, strict=True))
    categories = [
        Category(name, by, found[name] if name in stored else census(by, passes)[0])
        for name, by in columns.items()
    ]
    return categories, int(bool(stored))
