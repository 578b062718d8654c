"""The plots by which a statistician checks a covariance model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtri

from streamrobust._core.principal import Components
from streamrobust._core.shrinkage import shrunk
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.floats import as_floats
from streamrobust._model.model import Model
from streamrobust._report import plots
from streamrobust._report.page import Figure
from streamrobust._report.survey import SCORE_EDGES, Survey, plain_rows
from streamrobust._report.terms import TABLE, Terms

FARTHEST = 1e12  # distances are drawn no farther out
USUAL = 0.975  # the lines of Hubert, Rousseeuw and Vanden Branden's map


def diagnostics(
    model: Model, survey: Survey, offset: float, history: list[dict[str, Any]], terms: Terms
) -> Iterator[Figure]:
    yield from _distance_plots(model, survey, terms)
    yield from _score_plots(model, survey, offset, terms)
    rounds = [entry for entry in history if "spectrum" in entry]
    if rounds:
        yield _spectrum_plot(rounds, model.clusters is None, terms)


def principal_plots(
    model: Model, survey: Survey, components: Components, offset: float, terms: Terms
) -> Iterator[Figure]:
    rows = as_floats(np.concatenate([*survey.sample, survey.worst.rows]))
    filled = model.on_filled(as_floats, rows)
    flagged = model.scores(rows) < offset
    within = np.minimum(components.score_distances(filled), FARTHEST)
    across = np.minimum(components.orthogonal_distances(filled), FARTHEST)
    within_cut = np.sqrt(chdtri(len(components.axes), 1 - USUAL))
    across_cut = np.quantile(np.append(across[~flagged], 0), USUAL)
    yield (
        plots.outlier_map(within, across, flagged, (within_cut, across_cut)),
        "Outlier map",
        f"For {terms.row}s drawn at random, and the most abnormal ones. "
        f"About {USUAL:.1%} of ordinary {terms.row}s lie within each "
        "line. Those to the right lie far along the components, and those above lie off their subspace.",
    )
    yield (
        plots.scree(components.variances / (components.total or 1)),
        "Explained variance",
        f"The components hold {components.variances.sum() / (components.total or 1):.1%} of the kept "
        f"{terms.row}s' variance.",
    )


def _distance_plots(model: Model, survey: Survey, terms: Terms) -> Iterator[Figure]:
    rows = as_floats(np.concatenate(survey.sample))
    scored = model.scorer(rows)
    dropped = ~scored.kept
    filled, _ = model.law.filled(scored.rows.trusted)
    robust = np.minimum(np.sqrt(model.whitener.distances(filled, scored.rows.n_gaps)), FARTHEST)

    count = survey.plain.count
    d = len(model.location)
    shrinkage = d / (d + count) if model.rule.wide else 0.0
    covariance = shrunk(survey.plain.scatter / max(count - 1, 1), shrinkage)
    whitener = Whitener.of(survey.plain.mean, covariance)
    n_gaps = (~np.isfinite(rows)).sum(1)
    whole = plain_rows(model.transform(rows), scored.rows.filled)
    plain = np.minimum(np.sqrt(whitener.distances(whole, n_gaps)), FARTHEST)
    yield (
        plots.scatter(plain, robust, dropped, ("plain distance", "robust distance")),
        "Distance against distance",
        f"For {terms.rows(len(rows))} drawn at random. Those above the dashed line look less unusual by the "
        "plain figures than by the robust ones.",
    )
    if model.rule.wide:  # such distances follow no known law
        return
    order = np.argsort(robust)
    tail_shares = (np.arange(len(rows), 0, -1) - 0.5) / max(len(rows), 1)
    expected = np.sqrt(chdtri(max(model.whitener.rank, 1), tail_shares))
    yield (
        plots.scatter(
            expected, robust[order], dropped[order], ("root of the χ² quantile", "robust distance")
        ),
        "χ² quantiles",
        f"Gaussian {terms.row}s follow the dashed line. A smooth rise above it is a heavy tail, and a "
        "jump is a group.",
    )


def _score_plots(model: Model, survey: Survey, offset: float, terms: Terms) -> Iterator[Figure]:
    level = model.rule.level
    caption = f"{terms.row.title()}s to the right of the cut are dropped. "
    if model.scorer.ranking is None:
        caption += "A valley there means that they stand well apart."
    else:
        caption += "Those below 1 are ranked on a scale of their own, so a gap just before 1 means nothing."
    if -offset != level:
        caption += " Those to the right of the alarm are flagged."
    yield plots.score_histogram(SCORE_EDGES * level, survey.scores, level, -offset, terms), "Scores", caption
    if terms != TABLE:  # an image has its maps instead
        return
    sizes, dropped, missing = survey.stretches
    yield (
        plots.positions(np.append(0, np.cumsum(sizes)), dropped / sizes, missing / sizes),
        "Where the outliers lie",
        "Their share along the file. A solid block points to a bad batch.",
    )


def _spectrum_plot(history: list[dict[str, Any]], is_format_1: bool, terms: Terms) -> Figure:
    caption = f"Eigenvalues of the fourth moments of the {terms.row}s that were kept when each round began. "
    if is_format_1:
        caption += "The first phase's rounds come first, with their looser threshold."
    else:
        caption += (
            f"Those of Gaussian {terms.row}s stay below the noise edge, which falls as a round has more. "
            "Groups raise some above it, and so do skewed or heavy tails, which are kept."
        )
    values = [entry["spectrum"] for entry in history]
    edges = [entry["edge"] for entry in history]
    return (
        plots.spectra(values, edges, "threshold" if is_format_1 else "noise edge"),
        "Spectrum by round",
        caption,
    )
