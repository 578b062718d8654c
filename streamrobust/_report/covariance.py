"""The page about a covariance model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import chdtri

from streamrobust._engine.passes import Passes
from streamrobust._fit.model import Model
from streamrobust._fit.status import Status
from streamrobust._report import page, plots
from streamrobust._report.page import Html
from streamrobust._report.survey import LARGEST, SCORE_EDGES, Survey, Surveying
from streamrobust._stats.rule import QuadraticDiscriminant, Rule
from streamrobust._stats.whitener import Whitener

NAMED_COLUMNS = 4  # for each direction or row
FARTHEST = 1e12  # distances are drawn no farther out


def covariance_page(
    model: Model, law: str, reason: str, status: Status, data: Passes, names: Sequence[str]
) -> page.Page:
    return page.Page("Robust covariance report", _parts(model, law, reason, status, data, names))


def _parts(
    model: Model, law: str, reason: str, status: Status, data: Passes, names: Sequence[str]
) -> Iterator[Html]:
    found = data.reduce(Surveying(model.rule, data.source.n_rows))
    n_rows, n_dropped, n_missing = found.stretches.sum(1).astype(int)
    yield page.facts(
        {
            "model": law,
            "rows": f"{n_rows:,}",
            "dropped": f"{n_dropped:,} ({n_dropped / n_rows:.2%})",
            "incomplete": f"{n_missing:,}",
            "columns": f"{len(names):,}",
            "rank": f"{model.whitener.rank:,}",
            "passes": str(status.n_passes),
        }
    )
    yield page.paragraph(reason)
    if n_rows != status.n_samples:
        yield page.paragraph(f"The model was fitted to other data, of {status.n_samples:,} rows.")
    yield from (page.paragraph(message, warning=True) for message in status.warnings)
    yield page.figures(*_distance_plots(model, found), *_filter_plots(model.rule, found, status.history))

    yield page.heading("Directions found")
    rows = [
        (str(i + 1), f"{count:,}", _behind(probe, model, names))
        for i, (probe, count) in enumerate(zip(model.rule.discriminants, found.by_probe, strict=True))
    ]
    if rows:
        yield page.paragraph(
            "Each is a weighted sum of standardized columns, along which a group of rows stands out."
        )
        yield page.table(("direction", "rows beyond its cut", "largest weights"), rows)
    else:
        yield page.paragraph("None: rows were dropped for their distance alone.")

    yield page.heading("Worst rows")
    yield page.paragraph(
        "Rows count from 0. In brackets is how many deviations a value lies from its column's mean."
    )
    worst, shape = found.worst, data.source.image_shape
    places = [str(divmod(number, shape[1])) if shape else f"{number:,}" for number in worst.numbers.tolist()]
    numbers = (
        [f"{x:,.4g}" for x in values] for values in (worst.abnormality, np.sqrt(model.distances(worst.rows)))
    )
    cells = (_oddest(row, model, names) for row in worst.rows)
    header = "pixel" if shape else "row", "abnormality", "distance", "most unusual values"
    yield page.table(header, zip(places, *numbers, cells, strict=True))


def _distance_plots(model: Model, found: Survey) -> Iterator[tuple[bytes, str, str]]:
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


def _filter_plots(
    rule: Rule, found: Survey, history: list[dict[str, Any]]
) -> Iterator[tuple[bytes, str, str]]:
    yield (
        plots.score_histogram(SCORE_EDGES * rule.level, found.scores, rule.level),
        "Scores",
        "Rows to the right of the cut are dropped. A valley there means that they stand well apart.",
    )
    sizes, dropped, missing = found.stretches
    yield (
        plots.positions(np.append(0, np.cumsum(sizes)), dropped / sizes, missing / sizes),
        "Where the outliers lie",
        "Their share along the file. A block is a bad batch.",
    )
    yield (
        plots.spectra([entry["spectrum"] for entry in history], [entry["edge"] for entry in history]),
        "Spectrum by round",
        "Eigenvalues of the kept rows' fourth moments, which are near 1 for Gaussian rows. The first phase's "
        "rounds come first, with their looser threshold.",
    )


def _deviations(model: Model) -> np.ndarray:
    return np.sqrt(np.maximum(np.diag(model.covariance), 0))


def _behind(probe: QuadraticDiscriminant, model: Model, names: Sequence[str]) -> str:
    if not len(probe.axes):
        return f"All columns alike: the rows lie too {'far from' if probe.radial > 0 else 'near'} the centre."
    axis = probe.axes[np.argmax(2 * probe.curvature**2 + probe.slope**2)]
    weights = model.rule.whitener.whitening @ axis * _deviations(model)
    weights /= np.linalg.norm(weights) or 1.0
    top = [
        j for j in np.argsort(-abs(weights))[:NAMED_COLUMNS] if abs(weights[j]) >= 0.1 * abs(weights).max()
    ]
    return ", ".join(f"{names[j]} ({weights[j]:+.2f})" for j in top)


@np.errstate(all="ignore")
def _oddest(row: np.ndarray, model: Model, names: Sequence[str]) -> str:
    scores = np.where(row == model.location, 0, (row - model.location) / _deviations(model))
    top = np.argsort(-abs(scores))[:NAMED_COLUMNS]
    return ", ".join(f"{names[j]} = {row[j]:.6g} ({scores[j]:+,.3g})" for j in top)
