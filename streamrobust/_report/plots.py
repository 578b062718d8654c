"""The report's plots, as PNG images. No user's text goes into them."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrobust._errors import require

KEPT = "#2f6db0"
DROPPED = "#d9541e"
GUIDE = "#566170"


def figure_module() -> Any:
    return require("matplotlib.figure", "plot", "A report")


def _axes(x: str, y: str, **options: Any) -> Any:
    figure = figure_module().Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y, **options)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _png(axes: Any) -> bytes:
    if axes.get_legend_handles_labels()[0]:
        above = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3, "borderaxespad": 0}
        axes.legend(frameon=False, fontsize="small", **above)
    return as_png(axes.figure)


def as_png(figure: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return image.getvalue()


def _integer_ticks(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def scatter(x: np.ndarray, y: np.ndarray, dropped: np.ndarray | None, labels: tuple[str, str]) -> bytes:
    """With the diagonal, and on logarithmic axes if the values range widely."""
    axes = _axes(*labels)
    kinds = (
        [(slice(None), KEPT, "")]
        if dropped is None
        else [(~dropped, KEPT, "kept"), (dropped, DROPPED, "dropped")]
    )
    for rows, colour, label in kinds:
        axes.plot(x[rows], y[rows], ".", color=colour, markersize=3, alpha=0.5, label=label)
    if len(x):
        ends = [max(x.min(), y.min()), min(x.max(), y.max())]
        axes.plot(ends, ends, "--", color=GUIDE, linewidth=1)
        for values, rescale in (x, axes.set_xscale), (y, axes.set_yscale):
            if values.min() > 0 and values.max() > 20 * np.median(values):
                rescale("log")
    return _png(axes)


def outlier_map(
    within: np.ndarray, across: np.ndarray, flagged: np.ndarray, cuts: tuple[float, float]
) -> bytes:
    axes = _axes("score distance", "orthogonal distance")
    for rows, colour, label in (~flagged, KEPT, "ordinary"), (flagged, DROPPED, "flagged"):
        axes.plot(
            within[rows], across[rows], ".", color=colour, markersize=3 if len(rows) > 200 else 7, label=label
        )
    for values, cut, line, rescale in (
        (within, cuts[0], axes.axvline, axes.set_xscale),
        (across, cuts[1], axes.axhline, axes.set_yscale),
    ):
        line(cut, color=GUIDE, linestyle="--", linewidth=1)
        if len(values) and values.min() > 0 and values.max() > 20 * cut:
            rescale("log")
    return _png(axes)


def scree(shares: np.ndarray) -> bytes:
    axes = _axes("component", "% of the variance")
    axes.stairs(100 * shares, np.arange(len(shares) + 1) + 0.5, fill=True, color=KEPT)
    _integer_ticks(axes.xaxis)
    return _png(axes)


def shares(sizes: np.ndarray, flagged: np.ndarray) -> bytes:
    axes = _axes("rows", "% flagged", xscale="symlog" if sizes.max() > 20 * max(sizes.min(), 1) else "linear")
    axes.plot(sizes, 100 * flagged, "o", color=KEPT, markersize=4, alpha=0.6)
    return _png(axes)


def batch_scores(bounds: np.ndarray, scores: np.ndarray, cut: float) -> bytes:
    middles = (bounds[:-1] + bounds[1:]) / 2
    odd = scores > cut
    axes = _axes("row", "score")
    axes.locator_params("x", nbins=4)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    for chosen, colour, label in (~odd, KEPT, "usual"), (odd, DROPPED, "odd"):
        axes.plot(middles[chosen], scores[chosen], ".", color=colour, markersize=5, label=label)
    axes.axhline(cut, color=GUIDE, linestyle="--", linewidth=1)
    return _png(axes)


def score_histogram(edges: np.ndarray, counts: np.ndarray, cut: float, alarm: float) -> bytes:
    used = np.flatnonzero(counts)
    axes = _axes("abnormality (−score)", "rows", xscale="log", yscale="log" if len(used) else "linear")
    colours = np.where(edges[used] < cut, KEPT, DROPPED)
    axes.bar(edges[used], counts[used], np.diff(edges)[used], align="edge", color=colours)
    axes.axvline(cut, color=GUIDE, linestyle="--", label="cut")
    if 0 < alarm != cut:
        axes.axvline(alarm, color=GUIDE, linestyle=":", label="alarm")
    return _png(axes)


def positions(edges: np.ndarray, dropped: np.ndarray, missing: np.ndarray) -> bytes:
    axes = _axes("row", "% of the rows")
    axes.locator_params("x", nbins=4)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.stairs(100 * dropped, edges, fill=True, color=DROPPED, label="dropped")
    if missing.any():
        axes.stairs(100 * missing, edges, color=GUIDE, label="left out for gaps")
    return _png(axes)


def spectra(rounds: Sequence[Sequence[float]], edges: Sequence[float], label: str) -> bytes:
    axes = _axes("round", "eigenvalue", yscale="log")
    for number, (values, edge) in enumerate(zip(rounds, edges, strict=True), 1):
        colours = [DROPPED if value > edge else KEPT for value in values]
        axes.scatter([number] * len(values), np.maximum(values, 1e-3), c=colours, s=14)
        axes.hlines(edge, number - 0.3, number + 0.3, GUIDE, label=label if number == 1 else None)
    _integer_ticks(axes.xaxis)
    return _png(axes)


def spectrum(values: np.ndarray, edge: float) -> bytes:
    axes = _axes("rank", "eigenvalue of M2")
    axes.bar(np.arange(1, len(values) + 1), values, color=np.where(abs(values) > edge, KEPT, "#b8c0ca"))
    axes.axhline(edge, color=GUIDE, linestyle="--", linewidth=1, label="noise edge")
    axes.axhline(-edge, color=GUIDE, linestyle="--", linewidth=1)
    _integer_ticks(axes.xaxis)
    return _png(axes)


def losses(stages: dict[str, list[float]]) -> bytes:
    axes = _axes("pass of the solver", "loss, with y in units of its spread")
    first = 1
    for stage, values in stages.items():
        axes.plot(np.arange(len(values)) + first, values, "o-", markersize=3, label=stage)
        first += len(values)
    values = [value for stage in stages.values() for value in stage]
    if 0 < 10 * min(values) < max(values):
        axes.set_yscale("log")
    _integer_ticks(axes.xaxis)
    return _png(axes)


def correlations(values: np.ndarray) -> bytes:
    axes = _axes("column", "column")
    axes.figure.colorbar(axes.imshow(values, interpolation="nearest", cmap="RdBu_r", vmin=-1, vmax=1))
    _integer_ticks(axes.xaxis)
    _integer_ticks(axes.yaxis)
    return _png(axes)


def matrix(values: np.ndarray) -> bytes:
    """Weights in colour, or a mask in black and white."""
    axes = _axes("column", "neuron")
    top = float(abs(values).max()) or 1.0
    colours = {"cmap": "Greys", "vmin": 0} if values.dtype == bool else {"cmap": "RdBu_r", "vmin": -top}
    image = axes.imshow(values, aspect="auto", interpolation="nearest", vmax=top, **colours)
    if values.dtype != bool:
        axes.figure.colorbar(image)
    _integer_ticks(axes.xaxis)
    _integer_ticks(axes.yaxis)
    return _png(axes)
