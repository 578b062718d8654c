"""The command `update`: further rows for a saved model."""

import math
import sys
import time
from dataclasses import replace
from typing import Annotated, Any

import typer

from streamrobust._errors import BadValueError
from streamrobust._fitted.kinds import COVARIANCE, MONITOR, REGRESSION
from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_limit, check_model
from streamrobust.cli.estimates import estimates
from streamrobust.cli.facts import fit_facts, monitor_facts
from streamrobust.cli.steps import (
    for_this_run,
    importing,
    load_model,
    open_for_model,
    open_source,
    quote,
    reading_of,
    show_warnings,
)
from streamrobust.cli.terminal import Answer, summarize

ROUNDING = 1e-5  # of a sum of weights, which may have been taken in single precision


def update(
    model: flags.SavedModel,
    data: flags.Data,
    sample_weight: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of weights. By default the fit's; '' for none."),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Count the rows even if the model has had the same ones.")
    ] = False,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    memory_limit: flags.ModelsLimit = None,
    scheduler: flags.Scheduler = None,
    progress: flags.ShowProgress = None,
    as_json: flags.AsJson = False,
) -> None:
    """Let further rows count, once. The model is replaced whole, or not at all."""
    check_limit(memory_limit)
    given = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_model(model, _check_kind)
    check_inputs(data)

    started = time.perf_counter()
    with importing():
        from streamrobust._engine.scheduling import connected
        from streamrobust._io.output import check_target
        from streamrobust._store.files import write_model
        from streamrobust._store.revisions import ModelChangedError

    while True:
        stored, revision = load_model(model, _check_kind)
        check_target(model, stored.KIND, True, [data])
        update_model = _update_monitor if stored.KIND == MONITOR else _update_covariance
        fitted = for_this_run(stored, memory_limit, progress)
        with connected(scheduler):
            result, facts, answer = update_model(fitted, data, columns, sample_weight, given, again)
        if result.has_counted:
            show_warnings(result.fitted)
        is_unchanged = result.is_repeated and not again
        if is_unchanged:
            _tell("These rows were already counted, so the model is unchanged. --again counts them anew.")
            break
        try:
            write_model(model, result.fitted.with_params(**stored.params), True, revision)
            break
        except ModelChangedError:
            _tell("Another writer has replaced the model meanwhile. The update begins again from that one.")
    facts["repeated"] = result.is_repeated
    summarize(facts, started, None if is_unchanged else model, as_json, answer)


def _check_kind(kind: str) -> None:
    if kind == REGRESSION:
        raise BadValueError(
            "A regression cannot be updated: new rows move the line, which changes every earlier row's "
            "weight, and the model does not hold those rows. Run `streamrobust regression` on all rows, "
            "as on a folder of the parts."
        )
    if kind not in (COVARIANCE, MONITOR):
        raise BadValueError(
            f"A {kind} cannot be updated. Pass a model that `streamrobust monitor` wrote, or "
            "`streamrobust covariance` without --by."
        )


def _update_monitor(
    fitted: Any, data: str, columns: str | None, sample_weight: str | None, given: Any, again: bool
) -> tuple[Any, dict[str, Any], Answer | None]:
    """Returns the `Update` and its summary. The times are part of what makes two parts the same."""
    from streamrobust._fitted.fit_monitor import update_monitor

    if sample_weight:
        raise BadValueError("A monitor takes no weights. Leave --sample-weight out.")
    options = fitted.options
    source = open_for_model(fitted, data, columns, given, options.aside)
    result = update_monitor(fitted, source, options, records_part=True, again=again)
    return result, monitor_facts(result.fitted), None


def _update_covariance(
    fitted: Any, data: str, columns: str | None, sample_weight: str | None, given: Any, again: bool
) -> tuple[Any, dict[str, Any], Answer | None]:
    """Returns the `Update` and its summary."""
    from streamrobust._fitted.fit_covariance import update_covariance_once
    from streamrobust._fitted.weights import Weights

    fitted.updatable_state()  # refuse at once
    if fitted.weight_column is None and _has_weights(fitted):
        if sample_weight is None:
            raise BadValueError(
                "The model was fitted with weights, but does not know the name of their column. Name it with "
                "--sample-weight, or give each row the weight 1 with --sample-weight ''."
            )
        fitted = replace(fitted, weight_column=sample_weight or None)
    source, weights = _open_part(fitted, data, columns, sample_weight, given)
    result = update_covariance_once(fitted, source, Weights(weights), again)
    return result, fit_facts(result.fitted, source.labels), estimates(result.fitted, source.labels)


def _has_weights(fitted: Any) -> bool:
    """Whether any rows so far had weights. Fractions leave a unit other than 1, and counts another sum."""
    state = fitted.updatable_state()
    status = fitted.status
    half_life = fitted.options.half_life
    if fitted.by_name or state.scale != 1:
        return True
    if half_life is None:
        n_kept = status.n_samples - status.n_outliers - status.n_missing
        return not math.isclose(state.pooled.weight, n_kept, rel_tol=ROUNDING)
    log_q = -math.log(2) / half_life  # age alone gives the weights 1, q, q², and so on
    sum_by_age = math.expm1(log_q * status.n_samples) / math.expm1(log_q)
    return state.pooled.weight > sum_by_age * (1 + ROUNDING)


def _open_part(
    fitted: Any, data: str, columns: str | None, sample_weight: str | None, given: Any
) -> tuple[Any, Any]:
    """The rows and their weights. The fit's column of weights holds unless another is named."""
    reading = given.over(fitted.columns.reading)
    weight_column = fitted.weight_column if sample_weight is None else sample_weight
    if not weight_column:
        return open_for_model(fitted, data, columns, reading, ()), None
    try:
        weights = open_source(data, quote(weight_column), reading)
    except BadValueError as error:
        if sample_weight is not None:
            raise
        raise BadValueError(
            f"{error} The model was fitted with the weights in {weight_column!r}. Name another column with "
            "--sample-weight, or give each row the weight 1 with --sample-weight ''."
        ) from error
    return open_for_model(fitted, data, columns, reading, [weight_column]), weights


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
