"""The `regression` command."""

import math
import time
from functools import partial
from typing import Annotated, Any

import typer

from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_outputs, check_plots
from streamrobust.cli.facts import regressor_facts
from streamrobust.cli.steps import fit_and_save, importing, names_in, reading_of
from streamrobust.cli.terminal import print_coefficients, summarize


def regression(
    data: flags.Data,
    target: Annotated[str, typer.Option(metavar="NAME", help="The column to explain by the others.")],
    out: flags.ModelOut,
    categorical: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Columns of any type whose values are levels.")
    ] = None,
    fit_intercept: Annotated[bool, typer.Option(help="Fit an intercept, or fix it at zero.")] = True,
    max_contamination: flags.MaxContamination = 0.25,
    sample_weight: flags.SampleWeight = None,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    report: flags.Report = None,
    keep: flags.Shown = None,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    random_state: flags.Seed = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Fit a linear regression that survives bad rows, print its coefficients, and save the model."""
    from streamrobust._fitted.kinds import REGRESSION
    from streamrobust._regression.options import Options

    categories = names_in(categorical)
    options = Options(
        max_contamination=max_contamination,
        categorical=categories or None,
        fit_intercept=fit_intercept,
        memory_limit=memory_limit,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    )
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_outputs(out, REGRESSION, report, overwrite, data)
    check_inputs(data)
    check_plots(report)

    started = time.perf_counter()
    with importing():
        from streamrobust._io.opening import open_typed

    own = [target] if sample_weight is None else [target, sample_weight]
    kept = names_in(keep)
    chosen = None
    if columns is not None:
        chosen = [name for name in dict.fromkeys([*names_in(columns), *own]) if name not in categories]
    aside = [name for name in [*kept, *categories] if name not in own]
    source = open_typed(data, chosen, reading, aside, "To fit their levels, list them in --categorical.")
    with importing():
        from streamrobust._fitted.fit_regression import fit_regression

    fit = partial(fit_regression, source, target, options, sample_weight)
    fitted = fit_and_save(fit, source, out, report, overwrite, scheduler, kept)
    facts = regressor_facts(fitted) | {"n_passes": fitted.status.n_passes}
    coefficients = _coefficients(fitted)
    if as_json:
        summarize(facts | {"scale": fitted.line.scale, "coefficients": coefficients}, started, out, as_json)
    else:
        summarize(facts | {"scale": f"{fitted.line.scale:.6g}"}, started, out, as_json)
        print_coefficients(coefficients)


def _coefficients(fitted: Any) -> list[dict[str, Any]]:
    """The lines of the summary. JSON has no NaN."""
    return [
        {"term": term, **{name: None if math.isnan(value) else value for name, value in line.items()}}
        for term, line in fitted.summary().iterrows()
    ]
