"""A whole fit: learn the rule on a sample, apply it to the source, and go on there if that is not enough."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._engine.memory import GATHERED_SHARE, SAMPLE_SHARE, release, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.columns import check_coverage, check_sampled, gappy_columns
from streamrobust._fit.estimate import Estimate, measure
from streamrobust._fit.learning import Learning, filling
from streamrobust._fit.options import Options
from streamrobust._fit.phases import Setting, second_phase
from streamrobust._fit.sample import Sample, draw_sample, draw_with_gaps
from streamrobust._stats.cell_fit import first_fit
from streamrobust._stats.cells import Cells
from streamrobust._stats.conditional import Conditional
from streamrobust._stats.consistency import correct_truncation
from streamrobust._stats.judge import Judge
from streamrobust._stats.lift import lifted_dimension
from streamrobust._stats.ranking import EDGES, ORDINARY_BINS
from streamrobust._stats.recut import recut
from streamrobust._stats.rule import Rule
from streamrobust._stats.sample import EVEN_ROWS, canonical_order
from streamrobust._stats.search import Limits, Partition
from streamrobust._stats.verdict import Verdict, verdict

SAMPLE_PER_DIMENSION = 100  # rows for each of the lift's D dimensions: the noise edge is then 1.2
SAMPLE_ONE_IN = 16  # more rows make fainter corruption matter, so the sample grows with them,
SAMPLE_ROWS = (100_000, 250_000)  # between these bounds, which cost little and keep memory flat in N
FEWEST_ROWS = 100  # a smaller sample might by chance be empty
MOST_COLUMNS = 4096  # a product with the fourth moments costs d² a row, and the sample needs d² rows
ROWS_PER_COLUMN = 20  # the least for any set of rows in memory, or its covariance would be mostly noise
GATHERED_ROWS = 32_768  # place a cut to about one row in 10⁵
MATRICES = 80  # d×d float64 arrays alive at once: the Krylov basis, partial sums and whiteners


@dataclass(frozen=True)
class Fit:
    estimate: Estimate
    verdict: Verdict
    found: Partition
    finished: bool  # False if the search ran out of passes
    history: list[dict[str, Any]]
    gaps: np.ndarray  # in each column


def fit_covariance(data: Passes, options: Options, rng: np.random.Generator) -> Fit:
    sample, d = _sample(data, options, int(rng.integers(2**63))), data.source.n_columns
    rows, is_whole, gaps = sample.rows.take(canonical_order(sample.rows), 0), sample.is_whole, sample.gaps
    least = None if options.min_separation == "auto" else float(options.min_separation)
    limits = Limits(sample.n_counted, options.max_contamination, least)
    del sample
    room = int(GATHERED_SHARE * data.sizing_limit) // (8 * d)
    setting = Setting(limits, max(min(GATHERED_ROWS, room), _pilot_rows(d)))

    uses_gaps, stand_in, cell_fit = options.nan_policy == "use", np.empty((0, d)), None
    if options.flag_cells or (uses_gaps and gaps.max() > data.source.n_rows - limits.n_rows):
        stand_in = _stand_in(rows, setting)
        cell_fit = first_fit(stand_in, options.flag_cells, uses_gaps, limits)
    found, cell_fit = Learning(data, rows, rows[: _pilot_rows(d)], stand_in, setting, options).learnt(
        cell_fit
    )
    cells, start = (None, None) if cell_fit is None else (cell_fit.cells(), cell_fit.theta)
    # A sample with half of the rows that it should have cannot see faint spikes.
    trusted = is_whole or 2 * len(rows) >= SAMPLE_PER_DIMENSION * lifted_dimension(found.rows.whitener.rank)
    if is_whole and options.sample_size != 0:
        data = data.over_sample(rows)
    elif cells is not None:  # a nearer start saves passes
        near = measure(data.over_sample(rows), Judge(found.rule, cells=cells), options.assume_centered, start)
        start = np.vstack([near.location, near.covariance])
    size, finished = rows.nbytes, True
    del rows  # the passes need their room
    release(size)
    if options.sample_size == 0 or not trusted:
        with data.prepared(filling(cell_fit)):
            found, finished = second_phase(data, found, setting)

    judged = verdict(found, limits, options.model)
    judge = Judge(judged.rule, judged.ranking, cells)
    if cells is None and uses_gaps:  # new rows may have some
        judge = replace(judge, cells=Cells(Conditional.of(judged.rule.whitener), None, True))
    elif cells is not None and judged.gaussian:
        judge = recut(judge, stand_in)
    estimate, apart = _estimate(data, judge, found, options, start)
    if judged.gaussian:
        estimate = _untruncated(estimate, judged.rule, options)
    return Fit(
        estimate, replace(judged, apart=max(judged.apart, apart)), found, finished, setting.history, gaps
    )


def _stand_in(rows: np.ndarray, setting: Setting) -> np.ndarray:
    """The sample's first rows, as many as it takes for each column to have enough values."""
    d = rows.shape[1]
    size = int(np.clip(setting.limits.n_rows // SAMPLE_ONE_IN, _pilot_rows(d), setting.n_gathered))
    while size < len(rows) and np.isfinite(rows[:size]).sum(0).min() < ROWS_PER_COLUMN * d // 2:
        size *= 2
    return rows[:size].copy()


def _estimate(
    data: Passes, judge: Judge, found: Partition, options: Options, start: np.ndarray | None
) -> tuple[Estimate, float]:
    """Keep to `max_contamination`. Also returns the share that the rule would drop, if that is more."""
    if data.remaining < 2:  # then the sample must tell whether the rule drops too many
        gathered = found.rows.sample
        bins = np.searchsorted(EDGES, judge.rule.abnormality(gathered.rows))
        judge = _capped(judge, np.bincount(bins, gathered.weights, len(EDGES) + 1), options)
    estimate = measure(data, judge, options.assume_centered, start)
    if (share := estimate.tally.n_dropped / estimate.tally.n_counted) <= options.max_contamination:
        return estimate, 0.0
    if data.remaining > 0:
        judge = _capped(judge, estimate.tally.scores, options)
        estimate = measure(data, judge, options.assume_centered, start)
    return estimate, share


def _untruncated(estimate: Estimate, rule: Rule, options: Options) -> Estimate:
    kept = estimate.location, estimate.covariance, max(estimate.tally.kept.count, 1)
    location, covariance = correct_truncation(
        replace(rule, level=estimate.judge.rule.level), *kept, options.assume_centered
    )
    return replace(estimate, location=location, covariance=covariance)


def _capped(judge: Judge, counts: np.ndarray, options: Options) -> Judge:
    """Raise the rule's level until it drops at most `max_contamination` of the rows in this histogram."""
    beyond = counts.sum() - np.cumsum(counts)
    first = int((beyond > options.max_contamination * counts.sum()).sum())
    level = float(EDGES[np.clip(first, ORDINARY_BINS - 1, len(EDGES) - 1)])
    return replace(judge, rule=replace(judge.rule, level=level))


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
    return max(EVEN_ROWS, ROWS_PER_COLUMN * d)


def _sample_rows(n_rows: int, d: int, options: Options, memory_limit: int) -> int:
    room = int(SAMPLE_SHARE * memory_limit) // (8 * d)
    if options.sample_size == "auto":
        by_height = int(np.clip(n_rows // SAMPLE_ONE_IN, *SAMPLE_ROWS))
        size = min(max(by_height, SAMPLE_PER_DIMENSION * lifted_dimension(d)), room)
    else:
        size = int(options.sample_size) or min(_pilot_rows(d), room)
    return max(size, ROWS_PER_COLUMN * d, FEWEST_ROWS)


def _sample(data: Passes, options: Options, seed: int) -> Sample:
    n_rows, d, labels = data.source.n_rows, data.source.n_columns, data.source.labels
    size = _sample_rows(n_rows, d, options, data.sizing_limit)
    draw = draw_with_gaps if options.nan_policy == "use" else draw_sample
    sample = draw(data, size / n_rows, seed)
    n_missing, where = n_rows - sample.n_counted, gappy_columns(sample.gaps, labels)
    if n_missing and options.nan_policy == "raise":
        raise BadValueError(
            f"{n_missing:,} of {n_rows:,} rows hold NaN or infinity. {where}. "
            "Mend them, leave them out with nan_policy='omit', or use their other cells with 'use'."
        )
    if sample.together is not None:
        check_coverage(sample.together, labels)
    elif sample.n_counted <= d:
        raise BadValueError(
            f"Only {sample.n_counted} of {n_rows:,} rows are free of NaN and infinity, too few for {d} "
            f"columns. {where}. Leave out the worst, or let incomplete rows count with nan_policy='use'."
        )
    if not sample.is_whole and len(sample.rows) < min(size / 2, ROWS_PER_COLUMN * d + FEWEST_ROWS):
        sample = draw(data, size / sample.n_counted, seed)  # most rows did not count
    if sample.together is not None and not sample.is_whole:
        check_sampled(sample.rows, labels)
    return sample
