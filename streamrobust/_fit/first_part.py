"""The rule for the first rows, which have only each other to be compared with."""

import numpy as np

from streamrobust._core.extent import Extent
from streamrobust._core.ranking import histogram
from streamrobust._core.scorer import Scorer
from streamrobust._core.shrinkage import Target
from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.cells import CompleteCells, GappyCells
from streamrobust._fit.columns import about_rows, check_coverage, check_sampled, gappy_columns
from streamrobust._fit.estimate import raise_level
from streamrobust._fit.left_out import needs_folds
from streamrobust._fit.plan import Plan
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.sample import Sample
from streamrobust._fit.screening import Findings, Screening
from streamrobust._fit.searches import Search, TallSearch, WideSearch
from streamrobust._fit.sizes import ROWS_PER_COLUMN, pilot_rows
from streamrobust._fit.state import Group, State, fixed_options
from streamrobust._kernels.floats import as_floats
from streamrobust._monitor.baseline import Baseline
from streamrobust._search.decision import Decision
from streamrobust._search.partition import Limits, Partition
from streamrobust._search.reference import Reference

BASELINE_VALUES = 2**21  # of the sample tell what a usual batch is like


class NoPast:
    """Before the first rows. With this past, an update is a fit."""

    def screening(self, sample: Sample, data: Passes, plan: Plan) -> Screening:
        _check(sample, plan)
        options = plan.options
        search = _choose_search(sample, data, plan)
        cells = _choose_cells(sample, search, plan)

        found, cells = cells.search(search)
        start = cells.start(found, search, options)
        finished = True
        if plan.searches_source and sample.n_rows == plan.n_rows:  # a preview is not worth a pass
            found, finished = search.on_source(found, cells.imputer, plan.weighing.unit)
        decision = search.decide(found, options.model)
        scorer = cells.scorer(decision, options)

        if data.remaining < 2 and not plan.sample_is_source(
            sample
        ):  # no pass will tell whether it drops too many
            scorer = raise_level(scorer, search.scores(scorer.rule, found), options.max_contamination)
        findings = Findings(
            history=search.history,
            remarks=about_rows(found.rows.sample, plan.n_counted(sample), plan.n_rows, plan.labels),
            settled=found.settled,
            finished=finished,
            plausible=decision.plausible,
            apart=decision.apart,
            wild_columns=decision.wild_columns,
        )
        has_scores = scorer.rule.wide and not needs_folds(sample.rows)  # as if each row were left out
        return Screening(
            state=_empty_state(scorer, decision, found, search, plan),
            findings=findings,
            start=start,
            most_dropped=options.max_contamination,
            scores=search.scores(scorer.rule, found) if search.overfits and has_scores else None,
            rows=sample.rows if search.overfits and not has_scores else None,
        )


def _check(sample: Sample, plan: Plan) -> None:
    """Refuse what cannot be fitted."""
    d = len(plan.labels)
    n_counted = plan.n_counted(sample)
    few = plan.are_few(n_counted)
    if plan.options.flag_cells and n_counted > 1 and few:
        raise BadValueError(
            f"flag_cells cannot tell a bad cell with only {n_counted:,} rows of {d:,} columns. Add rows, "
            "choose fewer columns, or leave flag_cells out."
        )
    if sample.together is not None:
        check_coverage(sample.together, plan.labels, few)
    elif n_counted <= min(d, plan.n_rows // 2):
        raise BadValueError(
            f"Only {n_counted} of {plan.n_rows:,} rows are free of NaN and infinity, too few for {d} "
            f"columns. {gappy_columns(sample.gaps, plan.labels)}. Leave out the worst, or let incomplete "
            "rows count with nan_policy='use'."
        )
    if len(sample.rows) < 2:
        raise BadValueError(
            "Only one sample, or none, has both values and a weight above zero. Give more rows a weight."
        )
    if sample.together is not None and not sample.is_whole and not few:
        check_sampled(sample.rows, plan.labels)


def _choose_search(sample: Sample, data: Passes, plan: Plan) -> Search:
    options = plan.options
    n_rows = max(round(plan.n_counted(sample) * plan.weighing.copies), len(sample.rows))
    limits = Limits(n_rows, options.max_contamination, options.least_separation)
    if plan.is_wide(n_rows):
        return WideSearch(data, sample.rows, limits)
    return TallSearch(data, sample.rows, limits, skips_sample=options.sample_size == 0)


def _choose_cells(sample: Sample, search: Search, plan: Plan) -> CompleteCells | GappyCells:
    if not plan.needs_filling(sample):
        return CompleteCells()
    return GappyCells.of(search, plan.options, ridged=plan.are_few(search.limits.n_rows))


def _empty_state(scorer: Scorer, decision: Decision, found: Partition, search: Search, plan: Plan) -> State:
    """It has the rule, and counts no row yet."""
    options = plan.options
    searched = found.rows.sample
    may_shrink = plan.are_few(search.limits.n_rows) or options.shrinkage == "auto" or plan.ages_to_few
    return State(
        scorer=scorer,
        gaussian=decision.gaussian,
        pooled=Pooled.empty(len(plan.labels)),
        extent=Extent.empty(len(plan.labels)),
        scale=plan.weighing.scale,
        n_counted=0,
        scores=histogram(np.empty(0)),
        groups=tuple(Group(about, 0, 0, 0.0) for about in decision.descriptions),
        reference=Reference.of(found, len(search.rows)),
        target=Target.of(searched.rows[searched.typical(found.rows.kept)]) if may_shrink else None,
        baseline=_baseline(scorer, search.rows, options.batch_size) if options.batch_size else None,
        fixed=fixed_options(options),
    )


def _baseline(scorer: Scorer, rows: np.ndarray, batch_size: int) -> Baseline:
    d = rows.shape[1]
    rows = scorer.imputer.drawn(as_floats(rows[: max(BASELINE_VALUES // d, pilot_rows(d))]), 0)
    is_noisy = scorer.rule.wide or len(rows) < ROWS_PER_COLUMN * d
    scales = np.hypot.reduce(scorer.rule.whitener.root, axis=0) if is_noisy else np.empty(0)
    return Baseline.of(Scorer(scorer.rule)(rows), batch_size, scales)
