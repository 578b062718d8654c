"""The command `update`: further rows for a saved model."""

import math
import sys
import time
from typing import Annotated, Any

import typer

from streamrobust._errors import BadValueError
from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_limit, check_model
from streamrobust.cli.estimates import estimates
from streamrobust.cli.facts import fit_facts, monitor_facts
from streamrobust.cli.parts import Part
from streamrobust.cli.steps import (
    importing,
    open_for_model,
    open_source,
    quote,
    reading_of,
    run_options,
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
    check_model(model)
    check_inputs(data)

    with importing():
        from streamrobust import Monitor, load
        from streamrobust._io.output import check_target
        from streamrobust._store.revisions import ModelChangedError

    started = time.perf_counter()
    while True:
        fitted = _as_updatable(load(model))
        check_target(model, fitted.KIND, True, [data])
        update_model = _update_monitor if isinstance(fitted, Monitor) else _update_covariance
        with run_options(fitted, memory_limit, scheduler, progress):
            facts, answer = update_model(fitted, data, columns, sample_weight, given, again)
        is_unchanged = facts["repeated"] and not again
        if is_unchanged:
            _tell("These rows were already counted, so the model is unchanged. --again counts them anew.")
            break
        try:
            fitted.save(model, overwrite=True)
            break
        except ModelChangedError:
            _tell("Another writer has replaced the model meanwhile. The update begins again from that one.")
    summarize(facts, started, None if is_unchanged else model, as_json, answer)


def _as_updatable(fitted: Any) -> Any:
    from streamrobust import Monitor, RobustCovariance, RobustLinearRegression

    if isinstance(fitted, RobustCovariance):
        fitted._current("take more rows")  # refuse at once
    elif isinstance(fitted, RobustLinearRegression):
        raise BadValueError(
            "A regression cannot be updated: new rows move the line, which changes every earlier row's "
            "weight, and the model does not hold those rows. Run `streamrobust regression` on all rows, "
            "as on a folder of the parts."
        )
    elif not isinstance(fitted, Monitor):
        raise BadValueError(
            f"A {fitted.KIND} cannot be updated. Pass a model that `streamrobust monitor` wrote, or "
            "`streamrobust covariance` without --by."
        )
    return fitted


def _update_monitor(
    fitted: Any, data: str, columns: str | None, sample_weight: str | None, given: Any, again: bool
) -> tuple[dict[str, Any], Answer | None]:
    """Returns the summary. The times are part of what makes two parts the same."""
    if sample_weight:
        raise BadValueError("A monitor takes no weights. Leave --sample-weight out.")
    fitted._options()  # a wrong option is refused before a text file is parsed
    source = open_for_model(fitted, data, columns, given, fitted._aside)
    fitted._records_parts = True
    is_repeated = fitted._update(source, again)
    return monitor_facts(fitted) | {"repeated": is_repeated}, None


def _update_covariance(
    fitted: Any, data: str, columns: str | None, sample_weight: str | None, given: Any, again: bool
) -> tuple[dict[str, Any], Answer | None]:
    """Returns the summary."""
    if fitted._weight_column is None and _has_weights(fitted):
        if sample_weight is None:
            raise BadValueError(
                "The model was fitted with weights, but does not know the name of their column. Name it with "
                "--sample-weight, or give each row the weight 1 with --sample-weight ''."
            )
        fitted._weight_column = sample_weight or None
    source, weights = _open_part(fitted, data, columns, sample_weight, given)
    part = Part.of(fitted, source, weights)
    is_repeated = part.is_in(fitted)
    if again or not is_repeated:
        fitted.partial_fit(source, sample_weight=weights)
        part.record_in(fitted)
    else:
        fitted._note_passes(part.n_reads)
    return fit_facts(fitted, source.labels) | {"repeated": is_repeated}, estimates(fitted, source.labels)


def _has_weights(fitted: Any) -> bool:
    """Whether any rows so far had weights. Fractions leave a unit other than 1, and counts another sum."""
    state = fitted._current("take more rows")
    if fitted._by_name or state.scale != 1:
        return True
    if fitted.half_life is None:
        n_kept = fitted.n_samples_ - fitted.n_outliers_ - fitted.n_missing_
        return not math.isclose(state.pooled.weight, n_kept, rel_tol=ROUNDING)
    log_q = -math.log(2) / fitted.half_life  # age alone gives the weights 1, q, q², and so on
    sum_by_age = math.expm1(log_q * fitted.n_samples_) / math.expm1(log_q)
    return state.pooled.weight > sum_by_age * (1 + ROUNDING)


def _open_part(
    fitted: Any, data: str, columns: str | None, sample_weight: str | None, given: Any
) -> tuple[Any, Any]:
    """The rows and their weights. The fit's column of weights holds unless another is named."""
    reading = given.over(fitted._columns.reading)
    weight_column = fitted._weight_column if sample_weight is None else sample_weight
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
