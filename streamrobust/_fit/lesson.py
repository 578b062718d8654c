"""What a sample teaches: the rule, and all else that the passes over the source need."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.imputer import GaussianImputer, Imputer
from streamrobust._core.ranking import histogram
from streamrobust._core.scorer import Scorer
from streamrobust._core.shrinkage import Target
from streamrobust._engine.memory import release
from streamrobust._engine.passes import Passes
from streamrobust._fit.columns import about_rows
from streamrobust._fit.estimate import KeptMoments, first_law, measure
from streamrobust._fit.learning import Learning, filling
from streamrobust._fit.phases import Setting, among_all_rows, rests_on_few, second_phase
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import ROWS_PER_COLUMN, SAMPLE_ONE_IN, gathered_rows, pilot_rows, shows_spectrum
from streamrobust._fit.weights import Thinning, Weighing
from streamrobust._kernels.floats import as_floats
from streamrobust._missing.cell_fit import first_fit
from streamrobust._missing.lower_cuts import lower_cuts
from streamrobust._monitor.baseline import Baseline
from streamrobust._search.decision import Decision, decide
from streamrobust._search.partition import Limits, Partition
from streamrobust._search.reference import Reference
from streamrobust._search.wide import decide as decide_wide

NORM_VALUES = 2**21  # of the sample tell what a usual batch is like


@dataclass(frozen=True)
class Lesson:
    scorer: Scorer
    decision: Decision
    start: np.ndarray | None  # the θ from which EM goes on, if there are gaps
    reference: Reference
    target: Target | None
    baseline: Baseline | None
    scores: np.ndarray  # the sample's `histogram`; of wide rows, as if each had been left out
    share: float  # of the rows that it stands for, in the sample
    settled: bool  # False if the search was still finding groups,
    finished: bool  # or ran out of passes
    history: list[dict[str, Any]]
    remarks: list[str]


def learn(
    data: Passes, plan: Plan, pile: list[np.ndarray], n_counted: int, has_gaps: bool, fair: bool = True
) -> Lesson:
    """From the sample, which is taken off the `pile` so that it can be let go before any pass.

    One that is not `fair` is of a few chunks, and is not worth a pass.
    """
    rows, options, d = pile.pop(), plan.options, data.source.n_columns
    n_rows = max(round(n_counted * plan.weighing.copies), len(rows))
    few, wide, share = plan.are_few(n_rows), plan.is_wide(n_rows), len(rows) / n_rows
    limits = Limits(n_rows, options.max_contamination, options.least_separation)
    setting = Setting(limits, gathered_rows(d, data.sizing_limit), wide)
    over_source, stand_in, cell_fit = options.sample_size == 0 and not wide, np.empty((0, d)), None
    if options.flag_cells or has_gaps:
        stand_in = _stand_in(rows, setting)
        cell_fit = first_fit(stand_in, options.flag_cells, options.uses_gaps, limits, few)
    pilot = rows if wide else rows[: pilot_rows(d)]
    found, cell_fit = Learning(data, rows, pilot, stand_in, setting, over_source).learnt(cell_fit)
    cells, start = (None, None) if cell_fit is None else (cell_fit.imputer(), None if few else cell_fit.theta)
    if start is not None and (share < 1 or over_source):  # a nearer start saves passes
        summing = KeptMoments(Scorer(found.rule, imputer=cells or Imputer()), None, Weighing(), len(rows))
        near = measure(data.over_sample(rows), summing, options.assume_centered, start).pooled
        start = np.vstack([near.location, near.covariance])
    trusted = share >= 1 or wide or shows_spectrum(len(rows), found.rows.whitener.rank)
    usual = rows[: max(NORM_VALUES // d, pilot_rows(d)) if options.batch_size else 0].copy()
    is_faint = fair and setting.n_gathered < len(rows) < n_rows / 2 and rests_on_few(found)
    size, finished = rows.nbytes, True
    del rows, pilot
    release(size)
    with data.prepared(Thinning(plan.weighing.unit) if data.weights else None, filling(cell_fit)):
        if over_source or not trusted:
            found, finished = second_phase(data, found, setting)
        elif is_faint and data.remaining > 1:
            found = among_all_rows(data, found, setting)

    scored, sample = (
        decide_wide(found, limits) if wide else decide(found, limits, options.model),
        found.rows.sample,
    )
    scorer = Scorer(scored.rule, scored.ranking, cells or Imputer())
    if cells is None and options.uses_gaps:  # new rows may have some
        scorer = replace(scorer, imputer=GaussianImputer(Conditional.of(scored.rule.whitener), None, True))
    elif cells is not None and scored.gaussian:
        scorer = lower_cuts(scorer, cells.law, stand_in)
    needs_target = few or options.shrinkage == "auto" or plan.ages_to_few
    return Lesson(
        scorer,
        scored,
        start,
        Reference.of(found, round(n_rows * min(share, 1))),
        Target.of(sample.rows[sample.typical(found.rows.kept)]) if needs_target else None,
        _baseline(scorer, usual, options.batch_size) if options.batch_size else None,
        _scores(scorer, found, data.remaining < 2),
        share,
        found.settled,
        finished,
        setting.history,
        about_rows(sample, n_counted, plan.n_rows, plan.labels),
    )


def summing_of(lesson: Lesson, plan: Plan) -> KeptMoments:
    return KeptMoments(lesson.scorer, first_law(lesson.scorer, lesson.start), plan.weighing, plan.n_rows)


def _stand_in(rows: np.ndarray, setting: Setting) -> np.ndarray:
    """The sample's first rows, as many as it takes for each column to have enough values."""
    d = rows.shape[1]
    size = int(np.clip(setting.limits.n_rows // SAMPLE_ONE_IN, pilot_rows(d), setting.n_gathered))
    while size < len(rows) and np.isfinite(rows[:size]).sum(0).min() < ROWS_PER_COLUMN * d // 2:
        size *= 2
    return rows[:size].copy()


def _baseline(scorer: Scorer, rows: np.ndarray, size: int) -> Baseline:
    rows = scorer.imputer.drawn(as_floats(rows), 0)
    is_noisy = scorer.rule.wide or len(rows) < ROWS_PER_COLUMN * rows.shape[1]
    scales = np.hypot.reduce(scorer.rule.whitener.root, axis=0) if is_noisy else np.empty(0)
    return Baseline.of(Scorer(scorer.rule)(rows), size, scales)


def _scores(scorer: Scorer, found: Partition, needed: bool) -> np.ndarray:
    """Only wide rows need them, and a fit that has no pass to spare."""
    rule, rows = scorer.rule, found.rows
    if not (needed or rule.wide):
        return np.empty(0)
    abnormality = np.maximum(rule.abnormality(rows.sample.rows), rule.wide * rows.distances / rule.radius2)
    return histogram(abnormality, rows.sample.weights)
