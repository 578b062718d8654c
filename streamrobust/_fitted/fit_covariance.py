"""Fit a covariance model, or let further rows count in one."""

from dataclasses import dataclass, field, replace

import numpy as np

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import Reporter
from streamrobust._engine.steps import run
from streamrobust._fit.driver import Fit, update
from streamrobust._fit.options import Options
from streamrobust._fit.parts import fingerprint, record_part, with_fingerprint
from streamrobust._fit.plain import Plain, with_plain
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import check_size
from streamrobust._fit.state import check_update
from streamrobust._fit.status import NO_ROWS, Status
from streamrobust._fit.transformed import NotingSkew, past_of
from streamrobust._fit.weights import Weighing, weighed
from streamrobust._fitted import messages
from streamrobust._fitted.base import Header, Update, working
from streamrobust._fitted.covariance import FittedCovariance
from streamrobust._fitted.weights import NO_WEIGHTS, Weights
from streamrobust._io.sources import Source
from streamrobust._model.causes import Dropped
from streamrobust._model.model import Model
from streamrobust._monitor.batches import check_batches
from streamrobust._options import draw_seed, plain_options


@dataclass(frozen=True)
class Earlier:
    """What a model carries over an update: how it reads its columns, and its counts so far."""

    header: Header
    by_name: bool = False
    weight_column: str | None = None
    parts: tuple[str, ...] = ()
    dropped: Dropped | None = field(default_factory=Dropped)  # None if a stored model lacked these counts
    n_bad_cells: int = 0

    @classmethod
    def of(cls, fitted: FittedCovariance, options: Options) -> "Earlier":
        return cls(
            header=replace(fitted.header, params=plain_options(vars(options))),
            by_name=fitted.by_name,
            weight_column=fitted.weight_column,
            parts=fitted.parts,
            dropped=fitted.dropped,
            n_bad_cells=fitted.n_bad_cells or 0,
        )


def fit_covariance(
    source: Source, options: Options, weights: Weights = NO_WEIGHTS, for_command: bool = False
) -> FittedCovariance:
    """The command also gets the plain estimates, the skewed columns, and a fingerprint for `update`."""
    with working(options.progress) as report:
        data, weighing = _open_passes(source, weights, options, report)
        check_size(data.source.n_rows, source.n_columns, options, data.memory_limit)
        rng = data.begin(vars(options), data.weights)
        plan = Plan.of(data, options, rng, weighing)
        past = past_of(None, options)
        earlier = Earlier(Header.of(options, NO_ROWS, data.source), bool(weights.aside), weights.column)
        if not for_command:
            return after_part(earlier, run(update(past, data, plan)), None, data, plan)
        steps = with_plain(update(NotingSkew(past), data, plan), plan, Plain.empty(len(plan.labels)))
        (fit, plain), part = run(with_fingerprint(steps))
        return replace(after_part(earlier, fit, plain, data, plan), parts=(part,), skewed=fit.findings.skewed)


def update_covariance(
    fitted: FittedCovariance, source: Source, options: Options, weights: Weights
) -> Update[FittedCovariance]:
    state = fitted.updatable_state()
    check_update(state, options)
    with working(options.progress) as report:
        data, weighing = _open_passes(source, weights, options, report)
        if not data.source.n_rows:
            return Update(fitted, has_counted=False)
        rng = np.random.default_rng([draw_seed(options.random_state), fitted.status.n_samples])
        plan = Plan.of(data, options, rng, weighing)
        fit, plain = run(with_plain(update(past_of(state, options), data, plan), plan, fitted.plain))
        return Update(after_part(Earlier.of(fitted, options), fit, plain, data, plan), has_counted=True)


def update_covariance_once(
    fitted: FittedCovariance, source: Source, weights: Weights, again: bool
) -> Update[FittedCovariance]:
    """Record the rows' fingerprint. Rows that were recorded before count only if they are wanted `again`."""
    with fitted.passes(source) as data:
        weights.attach_to(data)
        if not data.source.n_rows:
            return Update(fitted, has_counted=False)
        part = fingerprint(data)
    is_repeated = part in fitted.parts
    if is_repeated and not again:
        unchanged = fitted.with_status(n_passes=data.n_passes, n_reads=data.n_passes)
        return Update(unchanged, has_counted=False, is_repeated=True)
    updated = update_covariance(fitted, source, fitted.options, weights).fitted
    updated = updated.with_status(n_reads=updated.status.n_reads + data.n_passes)
    return Update(replace(updated, parts=record_part(fitted.parts, part)), True, is_repeated)


def after_part(earlier: Earlier, fit: Fit, plain: Plain | None, data: Passes, plan: Plan) -> FittedCovariance:
    """The model, once the driver has given the `fit` of a part."""
    options = plan.options
    state = fit.state
    tally = fit.estimate.tally
    covariance, shrinkage = state.covariance(options)
    model = Model.of(state, covariance, options)
    problems = messages.problems(fit, plan)
    before = earlier.header.status
    status = Status(
        converged=not problems,
        n_samples=before.n_samples + plan.n_rows,
        n_outliers=before.n_outliers + int(tally.n_dropped),
        n_missing=before.n_missing + plan.n_rows - int(tally.n_counted),
        n_passes=data.n_passes,
        history=fit.findings.history,
        warnings=messages.remarks(fit, model, plan) + problems,
        problems=problems,
        n_reads=data.n_passes + data.previewed,
    )
    return FittedCovariance(
        header=replace(earlier.header, status=status),
        by_name=earlier.by_name,
        weight_column=earlier.weight_column,
        parts=earlier.parts,
        model=model,
        law="gaussian" if state.gaussian else "heavy-tailed",
        reason=messages.reason(state, options),
        shrinkage=shrinkage,
        n_bad_cells=earlier.n_bad_cells + int(tally.n_bad_cells) if options.flag_cells else None,
        batches=fit.estimate.batches,
        dropped=None if earlier.dropped is None else earlier.dropped + Dropped.of(model, tally),
        plain=plain,
        state=state,
    )


def _open_passes(
    source: Source, weights: Weights, options: Options, report: Reporter
) -> tuple[Passes, Weighing]:
    if options.batch_size is not None:
        source.require_order("each pass would find other rows in a batch")
    limit = parse_memory(options.memory_limit)
    data = Passes(source, limit, options.max_passes, report, is_lean=True)
    check_batches(data.source.n_rows, source.n_columns, options.batch_size, limit)
    weights.attach_to(data)
    return data, weighed(data.weights, options.half_life, limit)
