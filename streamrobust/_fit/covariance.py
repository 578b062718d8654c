"""A whole fit: learn the rule on a sample, apply it to the source, and go on there if that is not enough."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._engine.memory import GATHERED_SHARE, SAMPLE_SHARE, release, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.columns import gappy_columns
from streamrobust._fit.estimate import Estimate, measure
from streamrobust._fit.options import Options
from streamrobust._fit.phases import Setting, first_phase, second_phase
from streamrobust._fit.sample import Sample, draw_sample
from streamrobust._stats.lift import lifted_dimension
from streamrobust._stats.prune import naive_prune
from streamrobust._stats.ranking import EDGES, ORDINARY_BINS
from streamrobust._stats.rule import Rule
from streamrobust._stats.sample import EVEN_ROWS, WeightedSample, canonical_order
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
    limits = Limits(sample.n_complete, options.max_contamination, least)
    del sample
    room = int(GATHERED_SHARE * data.sizing_limit) // (8 * d)
    setting = Setting(limits, max(min(GATHERED_ROWS, room), _pilot_rows(d)))

    pilot = rows[: _pilot_rows(d)]
    found = Partition(naive_prune(WeightedSample.of(pilot), limits.n_rows))
    finished = True
    if len(rows) > len(pilot) or options.sample_size == 0:  # or else the second phase sees the same rows
        found = first_phase(data.over_sample(pilot), found, setting)
    # A sample with half of the rows that it should have cannot see faint spikes.
    trusted = is_whole or 2 * len(rows) >= SAMPLE_PER_DIMENSION * lifted_dimension(found.rows.whitener.rank)
    if options.sample_size != 0:
        found, finished = second_phase(data.over_sample(rows), found, setting)
    if is_whole and options.sample_size != 0:
        data = data.over_sample(rows)
    size = rows.nbytes
    del rows, pilot  # the passes need their room
    release(size)
    if options.sample_size == 0 or not trusted:
        found, finished = second_phase(data, found, setting)

    judged = verdict(found, limits, options.model)
    rule, gathered = judged.rule, found.rows.sample
    if data.remaining < 2:  # then the sample must tell whether the rule drops too many
        bins = np.searchsorted(EDGES, rule.abnormality(gathered.rows))
        rule = _capped(rule, np.bincount(bins, gathered.weights, len(EDGES) + 1), options)
    estimate = measure(data, rule, judged, options.assume_centered)
    if (share := estimate.tally.n_dropped / limits.n_rows) > options.max_contamination:
        judged = replace(judged, apart=max(judged.apart, share))
        if data.remaining > 0:
            rule = _capped(rule, estimate.tally.scores, options)
            estimate = measure(data, rule, judged, options.assume_centered)
    return Fit(estimate, judged, found, finished, setting.history, gaps)


def _capped(rule: Rule, counts: np.ndarray, options: Options) -> Rule:
    """Raise the rule's level until it drops at most `max_contamination` of the rows in this histogram."""
    beyond = counts.sum() - np.cumsum(counts)
    first = int((beyond > options.max_contamination * counts.sum()).sum())
    return replace(rule, level=float(EDGES[np.clip(first, ORDINARY_BINS - 1, len(EDGES) - 1)]))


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
    n_rows, d = data.source.n_rows, data.source.n_columns
    size = _sample_rows(n_rows, d, options, data.sizing_limit)
    sample = draw_sample(data, size / n_rows, seed)
    n_missing = n_rows - sample.n_complete
    where = gappy_columns(sample.gaps, data.source.labels)
    if n_missing and options.nan_policy == "raise":
        raise BadValueError(
            f"{n_missing:,} of {n_rows:,} rows hold NaN or infinity. {where}. "
            "Mend them, or leave them out with nan_policy='omit'."
        )
    if sample.n_complete <= d:
        raise BadValueError(
            f"Only {sample.n_complete} of {n_rows:,} rows are free of NaN and infinity, too few for {d} "
            f"columns. {where}. Leave out the worst, or fill the gaps."
        )
    if not sample.is_whole and len(sample.rows) < min(size / 2, ROWS_PER_COLUMN * d + FEWEST_ROWS):
        sample = draw_sample(data, size / sample.n_complete, seed)  # most rows were incomplete
    return sample
