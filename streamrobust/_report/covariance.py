"""The page about a covariance model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from streamrobust._engine.passes import Passes
from streamrobust._fit.model import Model
from streamrobust._fit.status import Status
from streamrobust._io.kept import Kept
from streamrobust._report import page
from streamrobust._report.columns import Comparison, by_column
from streamrobust._report.diagnostics import diagnostics
from streamrobust._report.findings import findings
from streamrobust._report.page import Html, named
from streamrobust._report.rows import listed_rows
from streamrobust._report.survey import Survey, Surveying

NAMED_COLUMNS = 8  # of a cluster


@dataclass(frozen=True)
class About:
    """What the page needs beside the model."""

    law: str
    reason: str
    status: Status
    offset: float  # below which `predict` flags a score
    names: Sequence[str]


def covariance_page(model: Model, about: About, data: Passes, kept: Kept | None) -> page.Page:
    return page.Page("Robust covariance report", _parts(model, about, data, kept))


def _parts(model: Model, about: About, data: Passes, kept: Kept | None) -> Iterator[Html]:
    found, status = data.reduce(Surveying(model, about.offset, data.source.n_rows)), about.status
    names, compared = [page.shortened(name) for name in about.names], Comparison.of(model, found)
    n_rows, n_dropped, n_missing = found.stretches.sum(1).astype(int)
    yield from (page.paragraph(text, "lead") for text in findings(model, found, compared, names))
    if n_rows != status.n_samples:
        yield page.paragraph(f"The model was fitted to other data, of {status.n_samples:,} rows.")
    yield from (page.paragraph(message, "warning") for message in status.warnings)
    alarms = {"flagged": found.worst.n_flagged} if -about.offset != model.rule.level else {}
    counts = {"dropped": n_dropped, **alarms}
    yield page.facts(
        {
            "rows": f"{n_rows:,}",
            "columns": f"{len(names):,}",
            **{name: f"{n:,} ({n / max(n_rows - n_missing, 1):.2%})" for name, n in counts.items()},
            "incomplete": f"{found.n_incomplete:,}",
            **({"bad cells": f"{found.bad_cells.sum():,}"} if model.flags_cells else {}),
        }
    )
    yield page.heading("Clusters")
    yield from _clusters(model, found, names)
    yield from listed_rows(model, found, names, data.source.image_shape, kept)
    yield from by_column(model, found, compared, names)
    yield page.heading("How the model fits")
    yield page.facts({"model": about.law, "rank": f"{model.whitener.rank:,}", "passes": str(status.n_passes)})
    yield page.paragraph(about.reason)
    yield page.figures(*diagnostics(model, found, about.offset, status.history))


def _clusters(model: Model, found: Survey, names: Sequence[str]) -> Iterator[Html]:
    if model.clusters is None:
        yield page.paragraph(
            "This model was stored by an earlier release, and needs a refit to list clusters."
        )
        return
    sizes, losses = found.members[:, 1:].tolist()
    if model.clusters:
        yield page.paragraph(
            "Each is a group of rows that stands apart. Its separation is how far its median lies from that "
            "of the rest, in the rest's deviations."
        )
        table = {
            "cluster": [str(number) for number in range(len(sizes))],
            "rows": [f"{cluster.n_rows:,} ({cluster.share:.2%})" for cluster in model.clusters],
            "in this data": [f"{size:,}" for size in sizes],
            "separation": [f"{cluster.separation:,.4g}" for cluster in model.clusters],
            "outcome": ["dropped" if cluster.dropped else "kept" for cluster in model.clusters],
            "columns that set it apart": [
                named(cluster.columns, names, NAMED_COLUMNS) for cluster in model.clusters
            ],
        }
        if sizes == [cluster.n_rows for cluster in model.clusters]:
            del table["in this data"]
        yield page.table_of(table)
    else:
        yield page.paragraph("None: no group of rows stands apart.")
    grouped = sum(lost for lost, cluster in zip(losses, model.clusters, strict=True) if cluster.dropped)
    if others := found.members[1].sum() - grouped:
        yield page.paragraph(f"Far rows that were dropped one by one: {others:,}.")
