"""Fit a covariance model for each category of a table. The fits share their passes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.sharing import Share, run_together
from streamrobust._engine.steps import Steps
from streamrobust._errors import BadValueError, listed
from streamrobust._fit.driver import update
from streamrobust._fit.options import Options, by_columns
from streamrobust._fit.plain import Plain, with_plain
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import check_size
from streamrobust._fit.status import NO_ROWS, Status
from streamrobust._fit.transformed import past_of
from streamrobust._fit.weights import Weighing
from streamrobust._fitted.base import Header, working
from streamrobust._fitted.categories import FittedCategories, Label, left_out_warnings, open_categories
from streamrobust._fitted.covariance import FittedCovariance
from streamrobust._fitted.fit_covariance import Earlier, after_part
from streamrobust._io.opening import open_table
from streamrobust._model.categories import FEWEST_MEMBERS, Census, census, fittable, sampled_rows
from streamrobust._options import draw_seed

QUOTED = 3  # categories' own warnings are given, and the others counted

Outcome = FittedCovariance | BadValueError  # of one category's fit


def fit_categories(
    X: Any, by: str | list[str], options: Options, for_command: bool = False
) -> FittedCategories:
    """The command also gets the plain estimates."""
    limit = parse_memory(options.memory_limit)
    names = by_columns(by)
    table = open_categories(open_table(X, kept=names), by, limit)
    with working(options.progress) as report:
        found, n_passes = census(table, partial(Passes, memory_limit=limit, report=report))
        keys = fittable(found, *names)
        sizes = [found[key] for key in keys]
        check_size(max(sizes), table.source.n_columns, options, limit)
        most_rows = sampled_rows(sizes, table.source.n_columns, limit)
        seed = draw_seed(options.random_state)
        data = Passes(table.labelled(keys), limit, options.max_passes + n_passes, report)
        data.n_passes += n_passes
        header = Header.of(options, NO_ROWS, data.source)
        fits = [
            _fit_one(key, Share(data, found[key]), header, options, seed, most_rows, for_command)
            for key in keys
        ]
        outcomes = dict(zip(keys, run_together(data, fits), strict=True))
    models, errors = _models_and_errors(outcomes)
    status = _status(models, errors, found, names, data)
    params = {"estimator": header.params, "by": by}
    return FittedCategories(replace(header, params=params, status=status), models)


def _fit_one(
    key: Label, data: Share, header: Header, options: Options, seed: int, most_rows: int, sums_plain: bool
) -> Steps[Outcome]:
    """The ordinary fit. Its rule is learnt on its sample, as passes of its own would not be shared."""
    if options.sample_size == 0:
        options = replace(options, sample_size="auto")
    plan = Plan.of(data, options, np.random.default_rng(seed), Weighing())
    plan = replace(plan, most_rows=most_rows, searches_source=False)
    no_sums = Plain.empty(len(plan.labels)) if sums_plain else None
    try:
        fit, plain = yield from with_plain(update(past_of(None, options), data, plan), plan, no_sums)
    except BadValueError as error:
        if options.nan_policy == "raise":
            raise BadValueError(f"In the category {key!r}: {error}") from None
        return error.with_traceback(None)
    return after_part(Earlier(header), fit, plain, data, plan)


def _models_and_errors(
    outcomes: Mapping[Label, Outcome],
) -> tuple[dict[Label, FittedCovariance], dict[Label, list[str]]]:
    """A category with too few rows that count is in neither."""
    models = {}
    errors = {}
    for key, outcome in outcomes.items():
        if isinstance(outcome, BadValueError):
            errors[key] = [str(outcome)]
        elif _n_counted(outcome) >= FEWEST_MEMBERS:
            models[key] = outcome
    if not models:
        first_error = _quoted_warnings(errors)[:1]
        raise BadValueError(" ".join(["No category has enough rows with values.", *first_error]))
    return models, errors


def _status(
    models: Mapping[Label, FittedCovariance],
    errors: Mapping[Label, list[str]],
    found: Census,
    by: Sequence[str],
    data: Passes,
) -> Status:
    small = [key for key in found if key not in models and key not in errors]
    remarks = [
        *left_out_warnings(found, small, f"have fewer than {FEWEST_MEMBERS} rows that count", by),
        *left_out_warnings(found, list(errors), "could not be fitted", by),
        *_quoted_warnings(errors),
        *_quoted_warnings({key: one.status.warnings for key, one in models.items()}),
    ]
    problems = []
    unsettled = [key for key, one in models.items() if not one.status.converged]
    if unsettled:
        problems.append(f"The fits of {listed(unsettled)} did not converge. The report tells why.")
    return Status(
        converged=not problems,
        n_samples=data.source.n_rows,
        n_outliers=sum(one.status.n_outliers for one in models.values()),
        n_missing=data.source.n_rows - sum(map(_n_counted, models.values())),
        n_passes=data.n_passes,
        history=[],
        warnings=remarks + problems,
        problems=problems,
        n_reads=data.n_passes,
    )


def _n_counted(fitted: FittedCovariance) -> int:
    return fitted.status.n_samples - fitted.status.n_missing


def _quoted_warnings(by_category: Mapping[Label, Sequence[str]]) -> list[str]:
    """The first few categories' own messages, and one more that names the other categories with any."""
    keys = [key for key, texts in by_category.items() if texts]
    messages = [f"In the category {key!r}: {text}" for key in keys[:QUOTED] for text in by_category[key]]
    if len(keys) > QUOTED:
        messages.append(f"The categories {listed(keys[QUOTED:])} have warnings too. The report lists them.")
    return messages
