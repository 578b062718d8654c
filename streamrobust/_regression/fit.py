"""From a table to its line: draw a sample, find the line there, and refine it over all rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamrobust._core.sample import LARGEST
from streamrobust._engine.layout import COUNTS_BYTES
from streamrobust._engine.memory import SAMPLE_SHARE, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.status import Status
from streamrobust._io.sources import Source
from streamrobust._regression import bisquare
from streamrobust._regression.design import Slots, Units
from streamrobust._regression.joint import fit_joint
from streamrobust._regression.least_squares import independent, inverse
from streamrobust._regression.line import Line
from streamrobust._regression.options import Options
from streamrobust._regression.polish import Polish
from streamrobust._regression.remarks import about_line, about_rows, check_rows
from streamrobust._regression.reweighting import Problem
from streamrobust._regression.s_estimate import s_estimate
from streamrobust._regression.sample import Sample, draw_sample
from streamrobust._regression.sandwich import Sandwich, Summing
from streamrobust._regression.terms import Terms
from streamrobust._regression.weights import Leverage, Weights

MOST_PASSES = 4
SAMPLE_ROWS = 16_384  # give the scale to 0.6%, and a start from which Newton's method needs one step
SEARCHED_ROWS = 4096  # show any group of bad rows that is large enough to mislead the search
ROWS_PER_TERM = 20  # in both, as far as memory allows
SAMPLE_COPIES = 2  # the sample's share of memory holds its rows and their design
MATRICES = 24  # of the terms' number squared that are alive at once: sums, their parts, and eigenvectors
FINEST_SCALE = 1e-9  # of y's spread; without a floor, an exact fit would flag rows for their rounding
GRID_PRECISION = 1e-4  # relative; decimals in single precision are spaced so evenly
ROUGH = 1e-3  # scales by which the residuals still move, for a line that will be refined further,
FINE = 1e-7  # and for the last
SETTLED = 0.1  # standard errors; a shorter step would change the error by under 1%
UNSETTLED = 1.0  # standard errors; a longer last step must at least have halved, or the steps lead nowhere


@dataclass(frozen=True)
class Fit:
    line: Line
    terms: Terms  # without the levels that no complete row has
    status: Status


@dataclass(frozen=True)
class Estimate:
    problem: Problem  # of the sample, whose free terms are independent
    weights: Weights
    coefficients: np.ndarray
    converged: bool
    apart: float  # the share of the rows that would be outliers but for `max_contamination`


def sized_for(table: Source, slots: Slots, memory_limit: int) -> Source:
    """The table, for passes that leave room for the sums of so many terms. Refuses too many."""
    needed = 8 * MATRICES * slots.n_terms**2
    require_memory(needed, memory_limit, f"{slots.n_terms:,} terms", "use fewer columns or levels")
    usual_result = 8 * table.n_columns**2 + COUNTS_BYTES  # what the engine allows for each category
    return replace(table, n_categories=1 + 3 * 8 * slots.n_terms**2 // usual_result)


def fit_line(data: Passes, terms: Terms, slots: Slots, options: Options, rng: np.random.Generator) -> Fit:
    """`data` has the columns that `slots` tells."""
    room = int(SAMPLE_SHARE * data.memory_limit) // (SAMPLE_COPIES * 8 * (data.source.n_columns + 1))
    size = min(max(SAMPLE_ROWS, ROWS_PER_TERM * slots.n_terms), room)
    sample = draw_sample(data, slots, size, int(rng.integers(2**63)))
    check_rows(sample, terms, data.source.n_rows)
    units = Units.of(sample.rows, slots, options.fit_intercept)
    is_present, is_listed = _roles(sample, slots, options.fit_intercept)
    problem = _problem(sample, units, np.flatnonzero(is_listed))
    estimate = _mm_estimate(problem, options, data, rng, FINE if sample.is_whole else ROUGH)
    estimate, sandwich, history = _refine(estimate, units, sample, data)

    n_observations = sample.totals.total if sample.totals and problem.are_counts else sample.n_counted
    line = _in_data_units(estimate, sandwich, units, is_listed, n_observations)
    line, terms = _without_absent_levels(line, terms, is_present)
    problems = []
    if not estimate.converged:
        problems.append(
            "The fit had not converged, so its coefficients may be off by more than their standard errors. "
            "The rows may follow two lines: fit each kind by itself, or name their column in categorical."
        )
    remarks = about_rows(sample, terms, data.source.n_rows)
    remarks += about_line(line, terms, estimate.apart, options.max_contamination)
    status = Status(
        converged=estimate.converged,
        n_samples=data.source.n_rows,
        n_outliers=sandwich.sums.n_outliers,
        n_missing=data.source.n_rows - sample.n_complete,
        n_passes=data.n_passes,
        history=history,
        warnings=remarks + problems,
        problems=problems,
    )
    return Fit(line, terms, status)


def _roles(sample: Sample, slots: Slots, fit_intercept: bool) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the terms that some row has, and of those among them that get a coefficient.

    A category's first level gets none, unless its category stands in for the intercept.
    """
    is_present = np.arange(slots.n_terms) <= slots.n_numeric
    levels = slots.levels(sample.rows)
    is_present[levels] = True
    is_listed = is_present.copy()
    is_listed[0] = fit_intercept
    is_listed[levels.min(0)[0 if fit_intercept else 1 :]] = False
    return is_present, is_listed


def _problem(sample: Sample, units: Units, free: np.ndarray) -> Problem:
    design = units.design(sample.rows)
    rounding = float(np.spacing(abs(units.centres[-1])) / units.spreads[-1])
    are_counts = sample.totals is None or not sample.totals.n_fractions
    floor = FINEST_SCALE + rounding
    problem = Problem(design, free, len(free), floor, max(floor, _coarse_step(design.y) / 2), are_counts)
    searched = problem.where(slice(_n_searched(problem)))
    # Each row has about the same length here, so that no huge one hides the others.
    gram = searched.gram(1 / abs(searched.design.dense).max(1) ** 2)
    return replace(problem, rank=int(independent(gram).sum()))


def _coarse_step(y: np.ndarray) -> float:
    """The step of y's grid if most rows have one value on it, as with small counts; or else 0.

    A flat line fits those rows exactly, and yet their neighbours on the grid are no outliers.
    """
    values, counts = np.unique(y, return_counts=True)
    mode = int(counts.argmax())
    steps = np.diff(values[max(mode - 2, 0) : mode + 3])
    is_even = np.isclose(steps[1:], steps[:-1], rtol=GRID_PRECISION, atol=0)
    return float(steps[is_even.argmax()]) if 2 * counts[mode] > len(y) and is_even.any() else 0.0


def _n_searched(problem: Problem) -> int:
    return max(SEARCHED_ROWS, ROWS_PER_TERM * len(problem.free))


def _mm_estimate(
    problem: Problem, options: Options, data: Passes, rng: np.random.Generator, tolerance: float
) -> Estimate:
    """An S-estimate on the rows that the joint fit keeps, a pilot line on the same, and the line of all."""
    design = problem.design
    polish = Polish.of(design)
    searched = problem.where(slice(_n_searched(problem)))
    effects = polish.effects(design)
    joint = fit_joint(searched.design, polish.continuous, effects, options.max_contamination, data, rng)
    kept = joint.keeps(design)
    core = searched.where(kept[: len(searched.design.y)])
    start = polish(design, s_estimate(core, joint, polish))

    residuals = design.residuals(start)
    scale = problem.scale(residuals)
    weighting = partial(bisquare.weight, cut=bisquare.EFFICIENT_CUT * scale)
    pilot, _ = problem.where(kept).m_estimate(start, residuals[kept], weighting, ROUGH * scale)

    residuals = design.residuals(pilot)
    scale, apart = _scale(problem, residuals, options.max_contamination)
    weights = Weights(joint, Leverage.of(core.design, polish.continuous), pilot, scale)
    factors = weights.of(design)
    coefficients, converged = problem.m_estimate(np.zeros(len(pilot)), residuals, factors, tolerance * scale)
    last = factors(design.residuals(coefficients))
    is_independent = independent(problem.gram(last))
    if not is_independent.all():
        problem = replace(problem, free=problem.free[is_independent])
        coefficients = problem.least_squares(last)
    return Estimate(problem, weights, coefficients, converged, apart)


def _scale(problem: Problem, residuals: np.ndarray, max_contamination: float) -> tuple[float, float]:
    """A scale that leaves most rows a weight; and the share that the residuals' own scale would flag."""
    weights = problem.design.weights
    scale = problem.scale(residuals)
    apart = float(np.average(abs(residuals) > bisquare.EFFICIENT_CUT * scale, weights=weights))
    if apart <= max_contamination:
        return scale, apart
    return bisquare.m_scale(residuals, weights, max_contamination, 0.0, problem.floor), apart


def _refine(
    estimate: Estimate, units: Units, sample: Sample, data: Passes
) -> tuple[Estimate, Sandwich, list[dict[str, Any]]]:
    """Newton's method over all rows. A sample that holds them all needs only the sums."""
    problem = estimate.problem
    design = problem.design
    free = problem.free
    weights = estimate.weights
    coefficients = estimate.coefficients.copy()
    inverse_gram = np.zeros((design.n_terms, design.n_terms))
    block = np.ix_(free, free)
    inverse_gram[block] = inverse(problem.gram(weights.of(design)(design.residuals(coefficients))))
    summing = Summing(units, weights, coefficients, inverse_gram, problem.are_counts)
    if sample.is_whole:
        return estimate, Sandwich(summing.of(design), free), []

    mean_weight = 1.0 if sample.totals is None else sample.totals.total / sample.totals.n_positive
    history: list[dict[str, Any]] = []
    while True:
        sandwich = Sandwich(data.reduce(summing), free)
        distance = sandwich.distance(weights.scale * np.sqrt(mean_weight))
        history.append({"step": distance, "n_outliers": sandwich.sums.n_outliers})
        if distance < SETTLED:
            break
        coefficients[free] += sandwich.step
        inverse_gram[block] = inverse(sandwich.sums.gram[block])
        if data.n_passes >= MOST_PASSES:
            break
    converged = len(history) == 1 or distance <= max(UNSETTLED, history[0]["step"] / 2)
    return replace(estimate, coefficients=coefficients, converged=converged), sandwich, history


@np.errstate(over="ignore", invalid="ignore")
def _in_data_units(
    estimate: Estimate, sandwich: Sandwich, units: Units, is_listed: np.ndarray, n_observations: float
) -> Line:
    free = estimate.problem.free
    origin = units.origin
    spread = units.spreads[-1]
    estimates = estimate.coefficients * units.gains
    height = float(units.centres[-1] + estimates[0])
    estimates[0] = height - estimates[1 : 1 + units.slots.n_numeric] @ units.centres[:-1]
    scale = estimate.weights.scale
    if not np.isfinite(estimates).all() or scale > np.sqrt(LARGEST):
        raise BadValueError(
            "The coefficients overflow, because y is huge beside x, or too many rows hold huge values. "
            "Rescale the columns, or replace codes for missing values by NaN."
        )
    is_exact = scale <= estimate.problem.floor
    freedom = float(n_observations - len(free))
    errors = np.full(len(estimates), np.inf)
    if freedom > 0:
        variances = np.zeros(len(estimates))
        variances[free] = sandwich.covariance.diagonal()
        variances[0] = origin[free] @ sandwich.covariance @ origin[free]
        errors[free] = 0.0 if is_exact else (np.sqrt(abs(variances)) * units.gains)[free]
    is_dependent = is_listed.copy()
    is_dependent[free] = False
    return Line(
        slots=replace(units.slots, is_weighted=False),
        centres=units.centres[:-1],
        height=height,
        estimates=estimates,
        errors=errors,
        is_listed=is_listed,
        is_dependent=is_dependent,
        scale=0.0 if is_exact else float(scale * spread),
        cut=float(estimate.weights.cut * spread),
        freedom=freedom,
    )


def _without_absent_levels(line: Line, terms: Terms, is_present: np.ndarray) -> tuple[Line, Terms]:
    terms = terms.only(is_present)
    line = replace(
        line,
        slots=terms.slots(),
        estimates=line.estimates[is_present],
        errors=line.errors[is_present],
        is_listed=line.is_listed[is_present],
        is_dependent=line.is_dependent[is_present],
    )
    return line, terms
