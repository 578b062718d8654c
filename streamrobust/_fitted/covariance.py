"""A fitted covariance model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from streamrobust._core.ranking import Quantiles
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction
from streamrobust._errors import BadValueError, RefitError
from streamrobust._fit.options import Options
from streamrobust._fit.plain import Plain
from streamrobust._fit.state import State
from streamrobust._fitted import frames
from streamrobust._fitted.base import Fitted, Ranking, as_names, required
from streamrobust._fitted.kinds import COVARIANCE
from streamrobust._io.kept import Kept
from streamrobust._model.causes import Dropped
from streamrobust._model.model import Listing, Model
from streamrobust._model.reasons import bad_cell_sizes, explained, lines_of
from streamrobust._model.records import results
from streamrobust._monitor.baseline import Baseline
from streamrobust._monitor.batches import Batches, compared

if TYPE_CHECKING:
    from streamrobust._report.covariance import About
    from streamrobust._report.page import Page


@dataclass(frozen=True)
class FittedCovariance(Fitted):
    KIND = COVARIANCE
    ESTIMATOR = "RobustCovariance"
    OPTIONS = Options

    by_name: bool  # whether the fitted table had further columns, such as its weights
    weight_column: str | None  # the name of the fit's column of weights
    parts: tuple[str, ...]  # the fingerprints of the latest parts that the commands have counted
    model: Model
    law: str  # "gaussian" or "heavy-tailed",
    reason: str  # and the report's sentence on why
    shrinkage: float
    n_bad_cells: int | None  # None unless cells are flagged
    batches: Batches | None  # None without `batch_size`
    dropped: Dropped | None  # None if the model was first stored before format 4
    plain: Plain | None  # None unless the command made the fit
    state: State | None  # None if the model was first stored before format 3
    assigned_offset: float | None = None
    skewed: tuple[int, ...] = ()  # the columns for which the command suggests power_transform; not saved

    @property
    def n_features(self) -> int:
        return len(self.model.location)

    def _picks_by_name(self) -> bool:
        return self.by_name

    def offset(self) -> float:
        """A row with a lower score is flagged."""
        if self.assigned_offset is not None:
            return self.assigned_offset
        rate = self.options.false_alarm_rate
        if rate is None:
            return -self.model.rule.level
        return -self.quantiles("give false_alarm_rate").threshold(rate)

    def checked_offset(self) -> float:
        """The offset, with a warning if the rate was set after the fit, and the rows are too few for it."""
        offset = self.offset()
        if self.assigned_offset is None:
            for message in unreachable_rate(self.model, self.params.get("false_alarm_rate")):
                if message not in self.status.warnings:
                    warnings.warn(message, stacklevel=4)
        return offset

    def quantiles(self, purpose: str) -> Quantiles:
        return required(self.model.quantiles, purpose)

    def clusters(self) -> tuple[Listing, ...]:
        return required(self.model.clusters, "give clusters_")

    def updatable_state(self) -> State:
        return required(self.state, "take more rows")

    def baseline(self) -> Baseline:
        baseline = required(self.state, "compare batches").baseline
        if baseline is None:
            raise RefitError(
                "This model was fitted without batch_size, so it knows no batches. Fit it with that."
            )
        return baseline

    def batches_frame(self) -> Any:
        """Of the last part."""
        self.baseline()  # refuses a model that has no batches
        assert self.batches is not None
        return frames.batches_frame(self.batches, self.columns.labels)

    def compare(self, X: Any, keep: Sequence[str] = ()) -> Any:
        """A frame with a line for each batch of new rows."""
        baseline = self.baseline()
        keep = as_names(keep)
        source = self.columns.open(X, keep=keep)
        source.require_order("the batches would name the wrong rows")
        kept = Kept.of(source, keep)
        with self.passes(source) as data:
            batches = compared(data, self.model.scorer, baseline)
        return frames.with_ends(frames.batches_frame(batches, self.columns.labels), kept)

    def explain(self, X: Any, top: int | None) -> Any:
        """A frame with a line for each cell at fault."""
        source = self.columns.open(X)
        with self.passes(source) as data:
            scores, offset, priorities = self.ranking()
            lines = explained(data, partial(lines_of, self.model, offset), scores, priorities, top)
        return frames.lines_frame(lines, self.columns.names or source.names or ())

    def cell_flagger(self) -> RowFunction:
        if not self.model.flags_cells:
            raise BadValueError(
                "This model was fitted without flag_cells=True, so it sets no cell aside. Fit it with that, "
                "or see explain(X) for the cells that make a row abnormal."
            )
        return self.model.bad_cells

    def imputer(self) -> RowFunction:
        return self.model.imputed

    def ranking(self) -> Ranking:
        priorities = partial(bad_cell_sizes, self.model) if self.model.flags_cells else None
        return Ranking(self.model.scores, self.checked_offset(), priorities)

    def recorder(self, extra: Sequence[str]) -> RowFunction:
        for name in sorted(set(extra) - {"reason"}):
            self.quantiles(f"give each row's {name}")  # a model has clusters if it has quantiles
        return partial(results, self.model, self.offset(), tuple(extra))

    def records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        return self.recorder(extra), {"offset": self.checked_offset()}

    def about(self, names: Sequence[str]) -> "About":
        from streamrobust._report.covariance import About

        baseline = self.state.baseline if self.state else None
        return About(self.law, self.reason, self.status, self.checked_offset(), names, baseline)

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> "Page":
        from streamrobust._report.covariance import covariance_page

        return covariance_page(self.model, self.about(names), data, kept)

    def _roles(self, y: Any) -> dict[str, str]:
        return {} if self.weight_column is None else {self.weight_column: "used for the weights of the fit"}


def unreachable_rate(model: Model, rate: float | None) -> list[str]:
    """A message if the fitted rows are too few for the rate, and otherwise none."""
    if rate is None or model.quantiles is None:
        return []
    least = model.quantiles.least_rate(model.rule.level)
    if least <= rate:
        return []
    return [
        f"The fit has too few rows for false_alarm_rate={rate:g}, so only the rows that it would drop are "
        f"flagged. Those may be up to {least:.2g} of new ordinary rows. Fit more rows, or raise the rate."
    ]
