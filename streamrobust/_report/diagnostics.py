"""The plots by which a statistician checks a covariance model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtri

from streamrobust._fit.model import Model
from streamrobust._kernels.floats import as_floats
from streamrobust._report import plots
from streamrobust._report.page import Figure
from streamrobust._report.survey import SCORE_EDGES, Survey, plain_rows
from streamrobust._stats.whitener import Whitener

FARTHEST = 1e12  # distances are drawn no farther out


def diagnostics(
    model: Model, found: Survey, offset: float, history: list[dict[str, Any]]
) -> Iterator[Figure]:
    yield from _distance_plots(model, found)
    yield from _score_plots(model, found, offset)
    yield _spectrum_plot(history, model.clusters is None)


def _distance_plots(model: Model, found: Survey) -> Iterator[Figure]:
    rows = as_floats(np.concatenate(found.sample))
    judged = model.judge(rows)
    dropped, whole = ~judged.kept, plain_rows(rows, judged.rows.filled)
    filled, n_gaps = model.law.filled(judged.rows.trusted)[0], (~np.isfinite(rows)).sum(1)
    frame = Whitener.of(found.plain.mean, found.plain.scatter / max(found.plain.count - 1, 1))
    plain, robust = (
        np.minimum(np.sqrt(d2), FARTHEST)
        for d2 in (frame.whiten(whole, n_gaps)[1], model.whitener.whiten(filled, judged.rows.n_gaps)[1])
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
        if model.judge.ranking is None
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
