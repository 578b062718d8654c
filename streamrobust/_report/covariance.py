"""The page about a covariance model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from streamrobust._core.principal import Components
from streamrobust._engine.memory import require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Both
from streamrobust._fit.status import Status
from streamrobust._io.kept import Kept
from streamrobust._model.model import Model
from streamrobust._monitor.baseline import Baseline
from streamrobust._monitor.batches import Batches, Watching, check_batches
from streamrobust._report import page
from streamrobust._report.causes import cause_counts
from streamrobust._report.columns import Comparison, by_column
from streamrobust._report.diagnostics import diagnostics, principal_plots
from streamrobust._report.findings import findings, key_words
from streamrobust._report.groups import by_batch, by_cluster
from streamrobust._report.page import Html
from streamrobust._report.profiles import profiles_of
from streamrobust._report.rows import by_row
from streamrobust._report.scene import Tiling, scene_maps
from streamrobust._report.survey import Survey, SurveyRows
from streamrobust._report.terms import IMAGE, Terms

MATRICES = 24  # d×d arrays of a survey: its sums, as they wait to be merged, and what is worked out from them
MAPS = 8  # copies of an image's tiles, for the same reasons


@dataclass(frozen=True)
class About:
    """What the page needs beside the model."""

    law: str
    reason: str
    status: Status
    offset: float  # below which `predict` flags a score
    names: Sequence[str]
    baseline: Baseline | None  # if the model was fitted with a batch_size
    components: Components | None = None


def covariance_page(model: Model, about: About, data: Passes, kept: Kept | None) -> page.Page:
    d = len(model.location)
    tiling = _tiling(data)
    n_bytes = 8 * MATRICES * d * d + (MAPS * tiling.n_bytes if tiling else 0)
    require_memory(n_bytes, data.memory_limit, f"a report on {d:,} columns", "use fewer columns")
    batch_size = about.baseline.size if about.baseline else None
    check_batches(data.source.n_rows, data.source.n_columns, batch_size, data.memory_limit)
    return page.Page("Robust covariance report", _parts(model, about, data, kept))


def _tiling(data: Passes) -> Tiling | None:
    return Tiling(data.source.image_shape) if data.source.image_shape else None


def _survey(model: Model, about: About, data: Passes) -> tuple[Survey, Batches | None]:
    """In one pass."""
    n_rows = data.source.n_rows
    survey_rows = SurveyRows(model, about.offset, n_rows, _tiling(data))
    if about.baseline is None:
        return data.reduce(survey_rows), None
    both = data.reduce(Both(survey_rows, Watching(model.scorer, about.baseline, n_rows)))
    return both.first, Batches.of(both.second.lines, about.baseline, n_rows)


def _counts(model: Model, survey: Survey, offset: float, terms: Terms) -> dict[str, str]:
    """The figures at the top of the page."""
    counts = {"dropped": survey.n_dropped, **cause_counts(survey.causes)}
    if -offset != model.rule.level:
        counts["flagged"] = survey.worst.n_flagged
    facts = {f"{terms.row}s": f"{survey.n_rows:,}", f"{terms.column}s examined": f"{len(model.location):,}"}
    for name, count in counts.items():
        facts[name] = f"{count:,} ({page.share(count, survey.n_rows)})"
    facts[f"incomplete {terms.row}s"] = f"{survey.n_incomplete:,}"
    if model.flags_cells:
        facts[f"bad {terms.cell}s"] = f"{survey.bad_cells.sum():,}"
    return facts


def _parts(model: Model, about: About, data: Passes, kept: Kept | None) -> Iterator[Html]:
    survey, batches = _survey(model, about, data)
    status = about.status
    names = [page.shorten(name) for name in about.names]
    comparison = Comparison.of(model, survey)
    profiles = profiles_of(model, survey.members, survey.sample)
    terms = Terms.of(data.source.image_shape)
    tiling = _tiling(data)
    for text in findings(model, survey, comparison, profiles, names, batches, terms):
        yield page.paragraph(text, "lead")
    if survey.n_rows != status.n_samples:
        yield page.paragraph(f"The model was fitted to other data, of {terms.rows(status.n_samples)}.")
    words = " (where rows are pixels, and columns are bands)" if terms == IMAGE else ""
    for message in status.warnings:
        yield page.paragraph(f"From the fit{words}: {message}", "warning")
    yield page.facts(_counts(model, survey, about.offset, terms))
    yield page.paragraph(key_words(terms), "note")
    if tiling is not None:
        yield from scene_maps(tiling, survey.tiles, model.rule.level, survey.worst)
    if about.components is not None:
        yield page.heading("Principal components")
        yield page.figures(*principal_plots(model, survey, about.components, about.offset, terms))
    if batches is not None:
        yield from by_batch(batches, names, terms)
    yield from by_cluster(model, survey, profiles, names, data.source.image_shape, kept)
    yield from by_row(model, about.offset, survey, names, data.source.image_shape, kept)
    yield from by_column(model, survey, comparison, names, terms)
    yield page.heading("How the model fits")
    yield page.paragraph("This part is for a statistician who wants to check the work.", "note")
    yield page.facts({"model": about.law, "rank": f"{model.whitener.rank:,}", "passes": str(status.n_passes)})
    yield page.paragraph(
        about.reason.replace(" rows", f" {terms.row}s").replace(" columns", f" {terms.column}s")
    )
    yield page.figures(*diagnostics(model, survey, about.offset, status.history, terms))
