"""How a regression opens data: its numeric columns, its categories' codes, its target and its weights."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import Reporter
from streamrobust._engine.side_by_side import Column, side_by_side
from streamrobust._errors import BadValueError, listed
from streamrobust._fitted.columns import Columns
from streamrobust._formats.contents import find
from streamrobust._formats.locations import is_url
from streamrobust._io.columns import Choice
from streamrobust._io.opening import check_columns, open_data, open_table, open_targets, open_weights
from streamrobust._io.reading import Reading
from streamrobust._io.sources import DaskSource, Source
from streamrobust._regression.terms import Terms, count_levels

TEXT_REMEDY = "To fit their levels, list them in categorical."


@dataclass(frozen=True)
class Opened:
    table: Source  # with the categories' codes, y and any weights after the numeric columns
    terms: Terms
    is_weighted: bool
    n_passes: int  # that it took to open it


def open_for_fit(
    X: Any, y: Any, sample_weight: Any, categorical: Sequence[str], memory_limit: int, report: Reporter
) -> Opened:
    """`y` and `sample_weight` may name columns of `X`."""
    source = open_table(X, kept=categorical, text_remedy=TEXT_REMEDY)
    y = _as_path(y, [*source.used, *categorical])
    sample_weight = _as_path(sample_weight, [*source.used, *categorical])
    own = [name for name in (y, sample_weight) if isinstance(name, str)]
    if repeated := [name for name in own if name in categorical or own.count(name) > 1]:
        raise BadValueError(
            f"The column {repeated[0]!r} can be only one of y, sample_weight and a category. Choose one."
        )
    sized = _sized(source)
    further = [_target(y, sized), *_weights(sample_weight, sized)]
    features = _without(sized, own)
    passes = partial(Passes, memory_limit=memory_limit, report=report)
    categories, n_passes = count_levels(features, categorical, passes, memory_limit)
    levels = {category.name: category.levels() for category in categories}
    codes = [category.column(levels[category.name]) for category in categories]
    target = y if isinstance(y, str) else _stored_name(y, features)
    terms = Terms(features.used, levels, target, sample_weight if isinstance(sample_weight, str) else None)
    table = side_by_side(features, [*codes, *further], memory_limit)
    return Opened(table, terms, len(further) > 1, n_passes + (sized is not source))


@dataclass(frozen=True)
class RegressionColumns(Columns):
    """`count` and `names` are those of the numeric columns."""

    terms: Terms

    @property
    def aside(self) -> tuple[str, ...]:
        return tuple(self.terms.levels)

    def open(self, X: Any, reading: Reading | None = None, keep: Sequence[str] = ()) -> Source:
        """The rows end with y, if the data holds it."""
        if isinstance(X, Source) and X.features is not None:
            return X
        target = self.terms.target
        if target is None:
            return self.table(X, reading=reading, keep=keep)
        try:
            source = self._numbers(X, [target], reading, keep)
            column = _target(target, source)
            self._features(source, [column])
        except BadValueError as error:
            table = self.table(X, reading=reading, keep=keep)
            if self.names and table.copies and target in table.copies.names and not isinstance(X, Source):
                warnings.warn(f"The rows get no residuals, as y cannot be read: {error}", stacklevel=2)
            return table
        return self._with_codes(source, [column])

    def table(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        reading: Reading | None = None,
        keep: Sequence[str] = (),
    ) -> Source:
        """The rows end with y and their weights, as far as those are given."""
        y = self.vector(y)
        sample_weight = self.vector(sample_weight)
        own = [name for name in (y, sample_weight) if isinstance(name, str)]
        source = self._numbers(X, own, reading, keep)
        if y is None:
            return self._with_codes(source, [])
        source = _sized(source)
        return self._with_codes(source, [_target(y, source), *_weights(sample_weight, source)])

    def vector(self, given: Any) -> Any:
        """`y` or the weights, opened if they are given as a path in text."""
        return _as_path(given, [self.terms.target, self.terms.weights])

    def _numbers(self, X: Any, own: Sequence[str], reading: Reading | None, keep: Sequence[str]) -> Source:
        """The numeric columns, and those named in `own`."""
        reading = (reading or Reading()).over(self.reading)
        names = [*self.names, *own] if self.names else []
        keep = [name for name in keep if self.names or name not in (*self.terms.numeric, *own)]
        source = open_table(X, names, reading, [*keep, *self.aside], self.by_name or bool(own), TEXT_REMEDY)
        return _sized(source) if self.aside else source

    def _features(self, source: Source, further: list[Column]) -> Source:
        """The numeric columns alone."""
        own = [column.name for column in further if isinstance(column.place, int)]
        features = source
        if own or source.n_columns > self.count:
            features = _without(source, [self.terms.target, self.terms.weights, *own])
        check_columns(features, self.count, self.names, self.owner)
        if not self.names and (own or self.aside) and features.used != self.terms.numeric:
            raise BadValueError(
                f"The model knows its columns by position, and expects the numeric ones at "
                f"{listed(self.terms.numeric)}. Pass a table that is laid out as the fitted one was."
            )
        return features

    def _with_codes(self, source: Source, further: list[Column]) -> Source:
        limit = parse_memory(self.memory_limit)
        features = self._features(source, further)
        if not self.aside and not further:
            return features
        codes = []
        for category in count_levels(features, self.aside, partial(Passes, memory_limit=limit), limit)[0]:
            levels = self.terms.levels[category.name]
            for message in category.unseen(levels):
                warnings.warn(message, stacklevel=4)
            codes.append(category.column(levels))
        return side_by_side(features, [*codes, *further], limit)


def _sized(source: Source) -> Source:
    return source.measured() if isinstance(source, DaskSource) and not source.sized else source


def _without(source: Source, names: Sequence[str | None]) -> Source:
    others = [j for j, name in enumerate(source.used) if name not in names]
    if not others:
        raise BadValueError("A regression needs a numeric column beside y and the categories. Add one.")
    features = Choice(others).of(source)
    copies = source.copies and replace(source.copies, used=tuple(source.used[j] for j in others))
    return replace(features, copies=copies, reading=source.reading)


def _own(name: str, source: Source) -> Column:
    if name not in source.used and source.copies and name in source.copies.names:
        raise BadValueError(f"The column {name!r} holds no numbers, or is not among the chosen columns.")
    return Column(name, (source.columns or range(source.width))[find(name, source.used)])


def _target(y: Any, source: Source) -> Column:
    return _own(y, source) if isinstance(y, str) else Column("y", open_targets(y))


def _weights(weights: Any, source: Source) -> list[Column]:
    if weights is None or (isinstance(weights, Real) and weights == 1):
        return []
    if isinstance(weights, str):
        return [_own(weights, source)]
    return [Column("sample_weight", open_weights(weights, source, Reading(), source.n_rows))]


def _stored_name(y: Any, features: Source) -> str | None:
    """The name of a table's one column. A series' name does not count, as the series' logarithm keeps it."""
    name = y.names[0] if isinstance(y, Source) and y.names else None
    return None if name in features.used else name


def _as_path(given: Any, names: Sequence[str | None]) -> Any:
    """Text is a column's name, unless it is none of these and locates a file."""
    is_path = isinstance(given, str) and given not in names and (is_url(given) or _is_on_disk(given))
    return open_data(given) if is_path else given


def _is_on_disk(text: str) -> bool:
    """A path may go on within a file, as in `data.h5/y`."""
    return os.path.exists(text) or os.path.isfile(os.path.dirname(text))
