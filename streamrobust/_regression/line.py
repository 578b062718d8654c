"""A fitted regression in the data's own units, and what it says about rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from streamrobust._engine.reduction import Block, Reduction
from streamrobust._io.writers import as_records
from streamrobust._kernels.rows import complete_rows
from streamrobust._regression.design import Slots

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Line:
    """Its terms are the intercept, the numeric columns, and all levels of each category.

    Its methods take rows of the numeric columns and the categories' codes, and last y, where they need it.
    """

    slots: Slots
    centres: np.ndarray  # of the numeric columns; predictions start there, so that large offsets lose nothing
    height: float  # the prediction at the centres, for the first levels
    estimates: np.ndarray
    errors: np.ndarray  # infinite where the rows cannot tell
    is_listed: np.ndarray  # false for a category's first level, and for an intercept that was not asked for
    is_dependent: np.ndarray  # such a term is a combination of earlier ones, and is held at zero
    scale: float
    cut: float  # a row with a larger residual is an outlier
    freedom: float  # the residuals' degrees of freedom

    def table(self) -> dict[str, np.ndarray]:
        """The columns of the summary, for the listed terms."""
        estimates = np.where(self.is_dependent, np.nan, self.estimates)[self.is_listed]
        errors = np.where(np.isinf(self.errors), np.nan, self.errors)[self.is_listed]
        reach = stdtrit(self.freedom, (1 + CONFIDENCE) / 2) * errors
        return {
            "estimate": estimates,
            "std_error": errors,
            "lower": estimates - reach,
            "upper": estimates + reach,
        }

    def holds_target(self, rows: np.ndarray) -> bool:
        return rows.shape[1] > self.slots.target

    @np.errstate(over="ignore", invalid="ignore")
    def predictions(self, rows: np.ndarray) -> np.ndarray:
        slots = self.slots
        terms = np.ascontiguousarray(rows[:, : slots.target], float)
        complete = np.isfinite(terms).all(1)
        terms = terms[complete]
        slopes = self.estimates[1 : 1 + slots.n_numeric]
        effects = self.estimates[slots.levels(terms)].sum(1)
        predictions = np.full(len(rows), np.nan)
        predictions[complete] = (terms[:, : slots.n_numeric] - self.centres) @ slopes + effects + self.height
        return predictions

    @np.errstate(over="ignore", invalid="ignore")
    def residuals(self, rows: np.ndarray) -> np.ndarray:
        return np.where(complete_rows(rows), rows[:, -1] - self.predictions(rows), np.nan)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Lower is more abnormal, and an outlier's is below −`cut`."""
        return -abs(self.residuals(rows))

    def records(self, rows: np.ndarray) -> np.ndarray:
        """What the `apply` command writes."""
        fields = {"prediction": self.predictions(rows)}
        if self.holds_target(rows):
            fields["residual"] = self.residuals(rows)
            fields["outlier"] = abs(fields["residual"]) > self.cut
        return as_records(fields | {"missing": np.isnan(fields["prediction"])})


@dataclass(frozen=True)
class Misfit:
    weight: float
    mean: float  # of y
    scatter: float  # of y about its mean
    squares: float  # of the residuals

    def __add__(self, other: "Misfit") -> "Misfit":
        weight = self.weight + other.weight
        share = other.weight / (weight or 1)
        shift = other.mean - self.mean
        scatter = self.scatter + other.scatter + shift * (shift * (share * self.weight))
        return Misfit(weight, self.mean + share * shift, scatter, self.squares + other.squares)

    @property
    def r_squared(self) -> float:
        return 1 - self.squares / self.scatter if self.scatter else float(not self.squares)


@dataclass(frozen=True)
class Misfitting(Reduction[Misfit]):
    name = "score"
    line: Line
    slots: Slots

    def chunk(self, block: Block) -> Misfit:
        rows = block.x[block.complete()].astype(float)
        weights = self.slots.weights(rows)
        if not weights.any():
            return Misfit(0.0, 0.0, 0.0, 0.0)
        y = rows[:, self.slots.target]
        mean = y[0] + np.average(y - y[0], weights=weights)
        squares = (y - self.line.predictions(rows)) ** 2 @ weights
        return Misfit(float(weights.sum()), float(mean), float((y - mean) ** 2 @ weights), float(squares))
