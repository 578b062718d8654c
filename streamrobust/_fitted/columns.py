"""The columns of a fitted model, by which new data is opened and checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.rowwise import RowFunction, RowResult, map_rows
from streamrobust._io.opening import check_columns, open_table
from streamrobust._io.reading import Reading
from streamrobust._io.sources import Source


@dataclass(frozen=True)
class Columns:
    """The columns that a model was fitted on, and that new data must have."""

    count: int
    names: tuple[str, ...]
    owner: str  # the estimator's name, for messages
    memory_limit: int | str
    reading: Reading
    by_name: bool  # whether the fitted table had others too, such as its weights

    @property
    def aside(self) -> tuple[str, ...]:
        """Further columns that new data must have."""
        return ()

    @property
    def labels(self) -> np.ndarray:
        return np.array(self.names or range(self.count), object)

    def open(self, X: Any, reading: Reading | None = None, keep: Sequence[str] = ()) -> Source:
        """The columns to `keep` are no part of the data, unless the model was fitted on them."""
        reading = (reading or Reading()).over(self.reading)
        source = open_table(X, self.names, reading, keep, self.by_name)
        check_columns(source, self.count, self.names, self.owner)
        return source

    def map(self, X: Any, function: RowFunction) -> RowResult:
        return map_rows(self.open(X), function, parse_memory(self.memory_limit))
