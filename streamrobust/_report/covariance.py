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
from streamrobust._report.findings import findings
from streamrobust._report.groups import by_batch, by_cluster
from streamrobust._report.page import Html
from streamrobust._report.rows import listed_rows
from streamrobust._report.survey import Surveying

MATRICES = 24  # d×d arrays of a survey: its sums, as they wait to be merged, and what is worked out from them


@dataclass(frozen=True)
class About:
    """What the page needs beside the model."""

    law: str
    reason: str
    status: Status
    offset: float  # below which `predict` flags a score
    names: Sequence[str]
    baseline: Baseline | None  # if the model judges batches
    components: Components | None = None


def covariance_page(model: Model, about: About, data: Passes, kept: Kept | None) -> page.Page:
    d = len(model.location)
    require_memory(8 * MATRICES * d * d, data.memory_limit, f"a report on {d:,} columns", "use fewer columns")
    check_batches(data.source.n_rows, about.baseline.size if about.baseline else None, data.memory_limit)
    return page.Page("Robust covariance report", _parts(model, about, data, kept))


def _parts(model: Model, about: About, data: Passes, kept: Kept | None) -> Iterator[Html]:
    surveying, status, batches = Surveying(model, about.offset, data.source.n_rows), about.status, None
    if about.baseline is None:
        found = data.reduce(surveying)
    else:
        both = data.reduce(Both(surveying, Watching(model.scorer, about.baseline, surveying.n_rows)))
        found, batches = both.first, Batches.of(both.second.lines, about.baseline, surveying.n_rows)
    names, compared = [page.shortened(name) for name in about.names], Comparison.of(model, found)
    n_rows, n_dropped, n_missing = found.stretches.sum(1).astype(int)
    yield from (page.paragraph(text, "lead") for text in findings(model, found, compared, names, batches))
    if n_rows != status.n_samples:
        yield page.paragraph(f"The model was fitted to other data, of {status.n_samples:,} rows.")
    yield from (page.paragraph(message, "warning") for message in status.warnings)
    alarms = {"flagged": found.worst.n_flagged} if -about.offset != model.rule.level else {}
    counts = {"dropped": n_dropped, **cause_counts(found.causes), **alarms}
    yield page.facts(
        {
            "rows": f"{n_rows:,}",
            "columns": f"{len(names):,}",
            **{name: f"{n:,} ({n / max(n_rows - n_missing, 1):.2%})" for name, n in counts.items()},
            "incomplete": f"{found.n_incomplete:,}",
            **({"bad cells": f"{found.bad_cells.sum():,}"} if model.flags_cells else {}),
        }
    )
    if about.components is not None:
        yield page.heading("Principal components")
        yield page.figures(*principal_plots(model, found, about.components, about.offset))
    if batches is not None:
        yield from by_batch(batches, names)
    yield from by_cluster(model, found, names, data.source.image_shape, kept)
    yield from listed_rows(model, about.offset, found, names, data.source.image_shape, kept)
    yield from by_column(model, found, compared, names)
    yield page.heading("How the model fits")
    yield page.facts({"model": about.law, "rank": f"{model.whitener.rank:,}", "passes": str(status.n_passes)})
    yield page.paragraph(about.reason)
    yield page.figures(*diagnostics(model, found, about.offset, status.history))
