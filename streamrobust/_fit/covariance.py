"""A whole fit: learn the rule on a sample, apply it to the source, and go on there if that is not enough."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._engine.memory import HELD_SHARE, SAMPLE_SHARE, release, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.estimate import LEVELS, Estimate, measure
from streamrobust._fit.heavy import trims_heavy_tail
from streamrobust._fit.options import Options
from streamrobust._fit.phases import RESERVE, Outcome, Setting, first_phase, second_phase
from streamrobust._fit.sample import Sample, draw_sample
from streamrobust._stats.lift import lifted_dimension, radial_vector
from streamrobust._stats.prune import FEW_ROWS, naive_prune, ranking_frame
from streamrobust._stats.rule import Rule
from streamrobust._stats.sample import WeightedSample
from streamrobust._stats.ties import has_discrete_column, rare_rows
from streamrobust._stats.whitener import Whitener

SAMPLE_PER_DIMENSION = 100  # rows for each of the lift's D dimensions: the noise edge is then 1.2
SAMPLE_ONE_IN = 16  # more rows make fainter corruption matter, so the sample grows with them,
SAMPLE_ROWS = (100_000, 250_000)  # between these bounds, which cost little and keep memory flat in N
FEWEST_ROWS = 100  # a smaller sample might by chance be empty
TRUSTED_PER_DIMENSION = 50  # a smaller sample cannot see faint spikes, so the source is filtered too
MOST_COLUMNS = 4096  # a product with the fourth moments costs d² a row, and the sample needs d² rows
PILOT_ROWS = 8192  # for the medians and the core, where rough values do
ROWS_PER_COLUMN = 20  # the least for any set of rows in memory, or its covariance would be mostly noise
HELD_ROWS = 32_768  # places a cut to about one row in 10⁵
MATRICES = 80  # d×d float64 arrays alive at once: the Krylov basis, partial sums and frames
WATCH_SLACK = 1.02  # variance along a watched vector that an imperfect frame or cut can explain
WATCH_NOISE = 8.0  # three standard errors, times √n, of that variance in a frame fitted to n rows
OVERRUN = 1.1  # a Gaussian fit this near max_contamination is capped; one further beyond it is set aside


@dataclass(frozen=True)
class Fit:
    estimate: Estimate
    finished: bool  # False if the filter ran out of passes
    plausible: bool  # whether the kept rows agree with the model
    suspect_share: float  # of the rows, that would be dropped but for max_contamination
    history: list[dict[str, Any]]
    discrete: bool  # whether a column of mostly equal values ruled out the Gaussian
    pilot: np.ndarray

    def ranking(self, options: Options) -> Whitener | None:
        if self.estimate.gaussian and len(self.pilot) > FEW_ROWS:
            return None
        return ranking_frame(
            self.pilot, self.estimate.rule, options.assume_centered, options.max_contamination
        )


def fit_covariance(data: Passes, options: Options, rng: np.random.Generator) -> Fit:
    sample = _sample(data, options, int(rng.integers(2**63)))
    d = data.source.n_columns
    n_pilot = min(len(sample.rows), _pilot_rows(d))
    pilot = sample.rows[rng.choice(len(sample.rows), n_pilot, replace=False)]
    pilot = np.vstack([pilot, sample.rows[rare_rows(sample.rows, pilot)]])
    n_held = max(min(HELD_ROWS, int(HELD_SHARE * data.sizing_limit) // (8 * d)), ROWS_PER_COLUMN * d)
    setting = Setting(options, pilot, sample.n_complete, n_held, rng)
    start = naive_prune(pilot, sample.n_complete, options.assume_centered, options.max_contamination)

    if options.sample_size == 0:
        outcome = _both_phases(
            data, _capped_if_last(data, start, WeightedSample.uniform(pilot), options), setting
        )
    elif sample.is_whole:
        data = data.over_sample(sample.rows)
        outcome = _both_phases(data, start, setting)
    else:
        learnt = _both_phases(data.over_sample(sample.rows), start, setting)
        size = sample.rows.nbytes
        del sample  # the passes need its room
        release(size)
        outcome = _carry_to_source(data, learnt, start, setting)

    estimate = outcome.estimate
    shares_beyond = estimate.n_beyond / estimate.n_complete
    if estimate.dropped_share > options.max_contamination and data.remaining > 0:
        rule = _capped(estimate.rule, shares_beyond, options)
        estimate = measure(data, rule, estimate.gaussian, options.assume_centered)
    suspect_share = max(float(shares_beyond[0]), outcome.set_aside)
    return Fit(
        estimate,
        outcome.spectrum is not None,
        outcome.plausible,
        suspect_share,
        setting.history,
        outcome.discrete,
        pilot,
    )


def _both_phases(data: Passes, start: Rule, setting: Setting) -> Outcome:
    coarse = first_phase(data, start, setting)
    if setting.options.model == "heavy-tailed":
        return coarse
    rule = coarse.estimate.rule
    if setting.options.model == "auto" and has_discrete_column(
        setting.pilot[rule.abnormality(setting.pilot) <= 1]
    ):
        return replace(coarse, discrete=True)
    fine = second_phase(data, coarse.estimate, coarse.held, setting)
    if setting.options.model == "auto" and trims_heavy_tail(fine.estimate.rule, rule, fine.held):
        return coarse
    return fine if _stands(fine, setting.options) else _instead_of(fine, coarse)


def _stands(fine: Outcome, options: Options) -> bool:
    """Whether the second phase's result is the answer. If not, the first phase's is."""
    within = fine.estimate.dropped_share <= OVERRUN * options.max_contamination
    return options.model == "gaussian" or (fine.plausible and within)


def _instead_of(fine: Outcome, coarse: Outcome) -> Outcome:
    return replace(coarse, set_aside=fine.estimate.dropped_share if fine.plausible else 0.0)


def _carry_to_source(data: Passes, learnt: Outcome, start: Rule, setting: Setting) -> Outcome:
    """Apply the sample's rule in one pass. Filter on if the sample was small or the pass sees an excess."""
    options, gaussian = setting.options, learnt.estimate.gaussian
    rule = _capped_if_last(data, learnt.estimate.rule, learnt.held, options)
    d = rule.frame.rank
    trusted = learnt.estimate.n_complete >= TRUSTED_PER_DIMENSION * lifted_dimension(d)
    if not gaussian and not trusted:
        return _both_phases(data, rule, setting)
    watch = None
    if gaussian and learnt.plausible and learnt.spectrum is not None and d:
        watch = np.vstack([learnt.spectrum.vectors[:1], radial_vector(d)])
    estimate = measure(data, rule, gaussian, options.assume_centered, watch)
    if trusted and not _shows_excess(estimate, learnt.estimate.n_kept):
        return replace(learnt, estimate=estimate)
    fine = second_phase(data, estimate, learnt.held, setting)
    if _stands(fine, options):
        return fine
    if data.remaining <= RESERVE:
        return replace(fine, spectrum=None)
    return _instead_of(fine, first_phase(data, start, setting))


def _shows_excess(estimate: Estimate, n_sampled: int) -> bool:
    """Whether the source has more variance along the watched vectors than the sample's noise explains."""
    dimension = lifted_dimension(estimate.rule.frame.rank)
    # The sample is part of the source, so its own noise along its top vector shows in proportion.
    own = (2 * np.sqrt(dimension * n_sampled) + dimension) / max(estimate.n_kept, 1)
    return bool(np.any(estimate.watched > WATCH_SLACK + WATCH_NOISE / np.sqrt(n_sampled) + own))


def _capped(rule: Rule, shares_beyond: np.ndarray, options: Options) -> Rule:
    """Raise the rule's level until it drops no more than `max_contamination`."""
    too_low = int((shares_beyond > options.max_contamination).sum())
    return replace(rule, level=float(LEVELS[min(too_low, len(LEVELS) - 1)]))


def _capped_if_last(data: Passes, rule: Rule, held: WeightedSample, options: Options) -> Rule:
    """Cap the rule by the held rows, if no pass will be left to do that by the true count."""
    if data.remaining > RESERVE:
        return rule
    bins = np.searchsorted(LEVELS, rule.abnormality(held.rows))
    return _capped(rule, 1 - np.cumsum(np.bincount(bins, held.weights, len(LEVELS) + 1))[:-1], options)


def check_size(n_rows: int, d: int, options: Options, memory_limit: int) -> None:
    """Refuse a table that cannot be fitted, before any pass."""
    needed = 8 * (MATRICES * d * d + 4 * min(n_rows, ROWS_PER_COLUMN * d) * d)
    if d > MOST_COLUMNS and n_rows > d:
        raise BadValueError(
            f"The data has {d:,} columns, and the limit is {MOST_COLUMNS:,}. It would need "
            f"{needed / 1e9:,.1f} GB of memory. Choose fewer columns, or project the rows on their "
            "principal components first."
        )
    if n_rows <= d:
        raise BadValueError(
            f"The data has {n_rows} sample(s) of {d} feature(s), and a covariance needs more rows than "
            "columns. Add rows, choose fewer columns, or transpose the table if it is the wrong way round."
        )
    require_memory(needed, memory_limit, f"{d:,} columns", "use fewer columns")
    if isinstance(options.sample_size, int | np.integer):
        needed = int(8 * d * min(options.sample_size, n_rows) / SAMPLE_SHARE)
        require_memory(needed, memory_limit, f"sample_size={options.sample_size}", "use a smaller sample")


def _pilot_rows(d: int) -> int:
    return max(PILOT_ROWS, ROWS_PER_COLUMN * d)


def _sample_rows(n_rows: int, d: int, options: Options, memory_limit: int) -> int:
    room = int(SAMPLE_SHARE * memory_limit) // (8 * d)
    if options.sample_size == "auto":
        by_height = int(np.clip(n_rows // SAMPLE_ONE_IN, *SAMPLE_ROWS))
        size = min(max(by_height, SAMPLE_PER_DIMENSION * lifted_dimension(d)), room)
    else:
        size = int(options.sample_size) or min(_pilot_rows(d), room)
    return max(size, ROWS_PER_COLUMN * d, FEWEST_ROWS)


def _sample(data: Passes, options: Options, seed: int) -> Sample:
    n_rows, d = data.source.n_rows, data.source.n_columns
    size = _sample_rows(n_rows, d, options, data.sizing_limit)
    sample = draw_sample(data, size / n_rows, seed)
    n_missing = n_rows - sample.n_complete
    if n_missing and options.nan_policy == "raise":
        raise BadValueError(
            f"{n_missing:,} of {n_rows:,} rows hold NaN or infinity. "
            "Mend them, or leave them out with nan_policy='omit'."
        )
    if sample.n_complete <= d:
        raise BadValueError(
            f"Only {sample.n_complete} of {n_rows:,} rows are free of NaN and infinity, too few for {d} "
            "columns. Leave out the columns with the most gaps, or fill the gaps."
        )
    if not sample.is_whole and len(sample.rows) < min(size / 2, ROWS_PER_COLUMN * d + FEWEST_ROWS):
        sample = draw_sample(data, size / sample.n_complete, seed)  # most rows were incomplete
    return sample
