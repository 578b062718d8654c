"""The page about a covariance model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri

from streamrobust._engine.passes import Passes
from streamrobust._fit.model import Model
from streamrobust._fit.status import Status
from streamrobust._report import page, plots
from streamrobust._report.page import Figure, Html
from streamrobust._report.survey import LARGEST, SCORE_EDGES, Survey, Surveying, Worst
from streamrobust._stats.whitener import Whitener

NAMED_VALUES, NAMED_COLUMNS = 4, 8  # of a row, and of a cluster
FARTHEST = 1e12  # distances are drawn no farther out


@dataclass(frozen=True)
class About:
    """What the page needs beside the model."""

    law: str
    reason: str
    status: Status
    offset: float  # below which `predict` flags a score
    names: Sequence[str]


def covariance_page(model: Model, about: About, data: Passes) -> page.Page:
    return page.Page("Robust covariance report", _parts(model, about, data))


def _parts(model: Model, about: About, data: Passes) -> Iterator[Html]:
    found, status = data.reduce(Surveying(model, about.offset, data.source.n_rows)), about.status
    n_rows, n_dropped, n_missing = found.stretches.sum(1).astype(int)
    counts = {"dropped": n_dropped} | (
        {"flagged": found.n_flagged} if -about.offset != model.rule.level else {}
    )
    yield page.facts(
        {
            "model": about.law,
            "rows": f"{n_rows:,}",
            **{name: f"{n:,} ({n / max(n_rows - n_missing, 1):.2%})" for name, n in counts.items()},
            "incomplete": f"{n_missing:,}",
            "columns": f"{len(about.names):,}",
            "rank": f"{model.whitener.rank:,}",
            "passes": str(status.n_passes),
        }
    )
    yield page.paragraph(about.reason)
    if n_rows != status.n_samples:
        yield page.paragraph(f"The model was fitted to other data, of {status.n_samples:,} rows.")
    yield from (page.paragraph(message, warning=True) for message in status.warnings)
    yield page.heading("Clusters")
    yield from _clusters(model, found, about.names)
    yield page.heading("Plots")
    yield page.figures(
        *_distance_plots(model, found),
        *_score_plots(model, found, about.offset),
        _spectrum_plot(status.history, model.clusters is None),
    )
    yield page.heading("Worst rows")
    yield from _worst_rows(model, found.worst, about.names, data.source.image_shape)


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
            "columns that set it apart": [_named(cluster.columns, names) for cluster in model.clusters],
        }
        if sizes == [cluster.n_rows for cluster in model.clusters]:
            del table["in this data"]
        yield page.table(list(table), zip(*table.values(), strict=True))
    else:
        yield page.paragraph("None: no group of rows stands apart.")
    grouped = sum(lost for lost, cluster in zip(losses, model.clusters, strict=True) if cluster.dropped)
    if others := found.members[1].sum() - grouped:
        yield page.paragraph(f"Far rows that were dropped one by one: {others:,}.")


def _named(columns: Sequence[int], names: Sequence[str]) -> str:
    more = len(columns) - NAMED_COLUMNS
    return ", ".join(names[j] for j in columns[:NAMED_COLUMNS]) + f" and {more:,} more" * (more > 0)


def _worst_rows(
    model: Model, worst: Worst, names: Sequence[str], image_shape: tuple[int, ...] | None
) -> Iterator[Html]:
    yield page.paragraph(
        f"Rows count from 0, and those that score below {-model.rule.level:,.4g} are dropped. In brackets is "
        "how many deviations a value lies from its column's mean."
    )
    places = [str(divmod(n, image_shape[1])) if image_shape else f"{n:,}" for n in worst.numbers.tolist()]
    table = {
        "pixel" if image_shape else "row": places,
        "score": [f"{score:,.4g}" for score in worst.scores],
        "distance": [f"{distance:,.4g}" for distance in np.sqrt(model.distances(worst.rows))],
        "cluster": [str(n) if n >= 0 else "" for n in model.cluster_numbers(worst.rows)],
        "most unusual values": [_oddest(row, model, names) for row in worst.rows],
    }
    if not any(table["cluster"]):
        del table["cluster"]
    yield page.table(list(table), zip(*table.values(), strict=True))


def _distance_plots(model: Model, found: Survey) -> Iterator[Figure]:
    rows = np.clip(np.concatenate(found.sample), -LARGEST, LARGEST, dtype=float)
    dropped = model.rule.abnormality(rows) > model.rule.level
    frame = Whitener.of(found.plain.mean, found.plain.scatter / max(found.plain.count - 1, 1))
    plain, robust = (
        np.minimum(np.sqrt(d2), FARTHEST) for d2 in (frame.whiten(rows)[1], model.distances(rows))
    )
    yield (
        plots.scatter(plain, robust, dropped, ("plain distance", "robust distance")),
        "Distance against distance",
        f"For {len(rows):,} rows drawn at random. Those above the diagonal were masked in the plain "
        "covariance.",
    )
    order = np.argsort(robust)
    expected = np.sqrt(
        chdtri(max(model.whitener.rank, 1), (np.arange(len(rows), 0, -1) - 0.5) / max(len(rows), 1))
    )
    yield (
        plots.scatter(
            expected, robust[order], dropped[order], ("root of the χ² quantile", "robust distance")
        ),
        "χ² quantiles",
        "Gaussian rows follow the diagonal. A smooth rise above it is a heavy tail, and a jump is a group.",
    )


def _score_plots(model: Model, found: Survey, offset: float) -> Iterator[Figure]:
    level = model.rule.level
    caption = "Rows to the right of the cut are dropped. " + (
        "A valley there means that they stand well apart."
        if model.ranking is None
        else "Those below 1 are ranked on a scale of their own, so a gap just before 1 means nothing."
    )
    if -offset != level:
        caption += " Those to the right of the alarm are flagged."
    yield plots.score_histogram(SCORE_EDGES * level, found.scores, level, -offset), "Scores", caption
    sizes, dropped, missing = found.stretches
    yield (
        plots.positions(np.append(0, np.cumsum(sizes)), dropped / sizes, missing / sizes),
        "Where the outliers lie",
        "Their share along the file. A block is a bad batch.",
    )


def _spectrum_plot(history: list[dict[str, Any]], is_format_1: bool) -> Figure:
    caption = "Eigenvalues of the fourth moments of the rows that were still kept when each round began. "
    if is_format_1:
        caption += "The first phase's rounds come first, with their looser threshold."
    else:
        caption += (
            "Those of Gaussian rows stay below the noise edge, which falls as a round has more rows. Groups "
            "raise some above it, and so do skewed or heavy tails, which are kept."
        )
    values, edges = ([entry[key] for entry in history] for key in ("spectrum", "edge"))
    return (
        plots.spectra(values, edges, "threshold" if is_format_1 else "noise edge"),
        "Spectrum by round",
        caption,
    )


@np.errstate(all="ignore")
def _oddest(row: np.ndarray, model: Model, names: Sequence[str]) -> str:
    deviations = np.sqrt(np.maximum(np.diag(model.covariance), 0))
    scores = np.where(row == model.location, 0, (row - model.location) / deviations)
    top = np.argsort(-abs(scores))[:NAMED_VALUES]
    return ", ".join(f"{names[j]} = {row[j]:.6g} ({scores[j]:+,.3g})" for j in top)
