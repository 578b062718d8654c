"""A fitted covariance model for each category of a table."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from streamrobust._engine.memory import SAMPLE_SHARE, parse_memory, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction, RowResult
from streamrobust._errors import listed
from streamrobust._fit.options import Options, by_columns
from streamrobust._fitted import frames
from streamrobust._fitted.base import Fitted, Ranking
from streamrobust._fitted.columns import Columns
from streamrobust._fitted.covariance import FittedCovariance
from streamrobust._fitted.kinds import CATEGORIES
from streamrobust._formats.categories import Combination, Key
from streamrobust._io.categories import By
from streamrobust._io.combinations import BySeveral
from streamrobust._io.kept import Kept
from streamrobust._io.reading import Reading
from streamrobust._io.sources import DaskSource, Source
from streamrobust._model.categories import Census, Dispatch, category_name, census, dispatched_lines
from streamrobust._model.reasons import bad_cell_sizes, explained, lines_of

if TYPE_CHECKING:
    from streamrobust._report.page import Page

Label = Key | Combination  # of a category


@dataclass(frozen=True)
class CategoryColumns(Columns):
    by: str | list[str]
    keys: tuple[Any, ...]

    @property
    def aside(self) -> tuple[str, ...]:
        return tuple(by_columns(self.by))

    def open(self, X: Any, reading: Reading | None = None, keep: Sequence[str] = ()) -> Source:
        if isinstance(X, Source) and X.features is not None:
            return X
        limit = parse_memory(self.memory_limit)
        by = open_categories(super().open(X, reading, [*keep, *self.aside]), self.by, limit)
        found, _ = census(by, partial(Passes, memory_limit=limit))
        unknown = by.unknown(found, self.keys)
        for message in left_out_warnings(found, unknown, "have no model", self.aside):
            warnings.warn(message, stacklevel=4)
        return by.labelled(self.keys)


@dataclass(frozen=True)
class FittedCategories(Fitted):
    """Its header's `params` are `by`, and under `estimator` the options of every category."""

    KIND = CATEGORIES
    ESTIMATOR = "PerCategory"
    OPTIONS = Options

    models: dict[Label, FittedCovariance]

    @property
    def params(self) -> Mapping[str, Any]:
        return self.header.params["estimator"]

    @property
    def by(self) -> Any:
        """The name of the column of categories, or a list of names."""
        return self.header.params["by"]

    @property
    def n_features(self) -> int:
        return next(iter(self.models.values())).n_features

    @property
    def columns(self) -> Columns:
        return CategoryColumns(**vars(super().columns), by=self.by, keys=tuple(self.models))

    def _picks_by_name(self) -> bool:
        return True  # the table has the columns `by` too

    def map(self, X: Any, function: Callable[[FittedCovariance], RowFunction]) -> RowResult:
        """Each row's result, by the function that its own category's model gives."""
        return self.columns.map(X, Dispatch(self._each(function)))

    def explain(self, X: Any, top: int | None) -> Any:
        """A frame with a line for each cell at fault."""
        source = self.columns.open(X)
        with self.passes(source) as data:
            scores, _, priorities = self.ranking()
            functions = self._each(lambda one: partial(lines_of, one.model, one.offset()))
            lines = explained(data, partial(dispatched_lines, functions), scores, priorities, top)
        return frames.lines_frame(lines, self.columns.names or source.names or ())

    def imputer(self) -> RowFunction:
        return Dispatch(self._each(FittedCovariance.imputer), keeps_others=True)

    def ranking(self) -> Ranking:
        decisions = Dispatch(self._each(lambda one: partial(one.model.decisions, one.offset())))
        sizes = Dispatch(self._each(lambda one: partial(bad_cell_sizes, one.model)))
        return Ranking(decisions, 0.0, sizes if any(self._each(lambda one: one.model.flags_cells)) else None)

    def records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        return Dispatch(self._each(lambda one: one.recorder(extra))), {"by": self.by}

    def _each(self, function: Callable[[FittedCovariance], Any]) -> list[Any]:
        return [function(one) for one in self.models.values()]

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> "Page":
        from streamrobust._report.categories import Category, categories_page

        categories = [
            Category(category_name(key), one.model, one.law, one.status, one.offset())
            for key, one in self.models.items()
        ]
        return categories_page(categories, category_name(by_columns(self.by)), self.status, names, data, kept)


def open_categories(source: Source, names: str | list[str], memory_limit: int) -> By | BySeveral:
    if isinstance(source, DaskSource) and not source.sized:
        source = source.measured()
    by = BySeveral.of(source, names) if isinstance(names, list) else By.of(source, names)
    purpose = f"the categories of {by.source.n_rows:,} rows"
    require_memory(int(by.held_bytes / SAMPLE_SHARE), memory_limit, purpose, "save the table as Parquet")
    return by


def left_out_warnings(found: Census, keys: Sequence[Label | None], why: str, by: Sequence[str]) -> list[str]:
    """For the categories `keys`, which have no model. The key None stands for the rows with no category."""
    messages = []
    named = [key for key in keys if key is not None]
    if named:
        n_rows = sum(found[key] for key in named)
        messages.append(f"The categories {listed(named)} {why}, so their {n_rows:,} rows count as missing.")
    if None in keys:
        columns = " or in ".join(map(repr, by))
        messages.append(f"{found[None]:,} rows have no value in {columns}, and count as missing.")
    return messages
