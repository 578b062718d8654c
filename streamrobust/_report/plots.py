"""The report's plots, as PNG images. A user's text goes into them only through `_name_ticks`."""

import io
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrobust._errors import require
from streamrobust._report.terms import Terms

KEPT = "#2f6db0"
DROPPED = "#d9541e"
GUIDE = "#566170"
PALE = "#dfeaf6"
NO_DATA = "#b8c0ca"
NAMED_TICKS = 25  # fit along an axis
LONGEST_TICK = 20  # characters of a name
MOST_OBLONG = 4  # an image with more unequal sides is stretched, or it would be a mere line


def figure_module() -> Any:
    return require("matplotlib.figure", "plot", "A report")


def _axes(x: str, y: str, height: float = 3.2, **options: Any) -> Any:
    figure = figure_module().Figure(figsize=(5, height), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y, **options)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _png(axes: Any) -> bytes:
    for axis in axes.xaxis, axes.yaxis:
        if axis.get_scale() == "log":
            plain_log_ticks(axis)
    if axes.get_legend_handles_labels()[0]:
        above = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3, "borderaxespad": 0}
        axes.legend(frameon=False, fontsize="small", **above)
    return as_png(axes.figure)


def as_png(figure: Any) -> bytes:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    image = io.BytesIO()
    figure.set_dpi(160)
    FigureCanvasAgg(figure).print_png(image, metadata={"Software": None})  # `savefig` would draw it twice
    return image.getvalue()


def plain_log_ticks(axis: Any) -> None:
    """Plain numbers on a logarithmic axis, with 2 and 5 too if its range is short."""
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:,.7g}")
    axis.set_minor_formatter(NullFormatter())


def _name_ticks(axis: Any, names: Sequence[str]) -> None:
    """Names, never read as formulas. One that cannot be drawn, or told from another, gives its number."""
    from matplotlib.font_manager import FontProperties, findfont, get_font

    glyphs = get_font(findfont(FontProperties())).get_charmap()

    def can_draw(character: str) -> bool:
        return ord(character) in glyphs and unicodedata.bidirectional(character) not in ("R", "AL")

    ticks = range(0, len(names), -(-len(names) // NAMED_TICKS))
    short = [names[j] if len(names[j]) <= LONGEST_TICK else f"{names[j][: LONGEST_TICK - 1]}…" for j in ticks]
    labels = []
    for j, name in zip(ticks, short, strict=True):
        is_clear = all(map(can_draw, name)) and short.count(name) == 1
        labels.append(name if is_clear else f"number {j}")
    slant = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if axis.axis_name == "x" else {}
    axis.set_ticks(ticks, labels, parse_math=False, usetex=False, fontsize=7.5, **slant)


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
        # Many points, since the diagonal is a curve if only one axis is logarithmic.
        diagonal = np.linspace(max(x.min(), y.min()), min(x.max(), y.max()), 200)
        axes.plot(diagonal, diagonal, "--", color=GUIDE, linewidth=1)
        for values, rescale in (x, axes.set_xscale), (y, axes.set_yscale):
            if values.min() > 0 and values.max() > 20 * np.median(values):
                rescale("log")
    return _png(axes)


def residuals(predictions: np.ndarray, values: np.ndarray, cut: float) -> bytes:
    axes = _axes("prediction", "residual")
    flagged = abs(values) > cut
    for rows, colour, label in (~flagged, KEPT, "kept"), (flagged, DROPPED, "dropped"):
        axes.plot(predictions[rows], values[rows], ".", color=colour, markersize=3, alpha=0.5, label=label)
    for height in -cut, cut:
        axes.axhline(height, color=GUIDE, linestyle="--", linewidth=1)
    return _png(axes)


def outlier_map(
    within: np.ndarray, across: np.ndarray, flagged: np.ndarray, cuts: tuple[float, float]
) -> bytes:
    axes = _axes("score distance, along the components", "orthogonal distance, off them")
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
    axes = _axes(
        "rows in the category",
        "% flagged",
        xscale="symlog" if sizes.max() > 20 * max(sizes.min(), 1) else "linear",
    )
    axes.plot(sizes, 100 * flagged, "o", color=KEPT, markersize=4, alpha=0.6)
    return _png(axes)


def named_shares(flagged: np.ndarray, names: Sequence[str]) -> bytes:
    """A bar for each of a few categories."""
    axes = _axes("% flagged", "category")
    axes.barh(np.arange(len(names)), 100 * flagged, color=DROPPED)
    axes.set_xlim(left=0)
    axes.invert_yaxis()
    _name_ticks(axes.yaxis, names)
    return _png(axes)


def batch_scores(bounds: np.ndarray, scores: np.ndarray, cut: float, terms: Terms) -> bytes:
    middles = (bounds[:-1] + bounds[1:]) / 2
    odd = scores > cut
    axes = _axes(terms.row, "score of the batch")
    axes.locator_params("x", nbins=4)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    for chosen, colour, label in (~odd, KEPT, "usual"), (odd, DROPPED, "odd"):
        axes.plot(middles[chosen], scores[chosen], ".", color=colour, markersize=5, label=label)
    axes.axhline(cut, color=GUIDE, linestyle="--", linewidth=1)
    return _png(axes)


def score_histogram(edges: np.ndarray, counts: np.ndarray, cut: float, alarm: float, terms: Terms) -> bytes:
    used = np.flatnonzero(counts)
    axes = _axes(
        "abnormality (−score)", f"{terms.row}s", xscale="log", yscale="log" if len(used) else "linear"
    )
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
    axes.bar(np.arange(1, len(values) + 1), values, color=np.where(abs(values) > edge, KEPT, NO_DATA))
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


def correlations(values: np.ndarray, names: Sequence[str], terms: Terms) -> bytes:
    axes = _axes(terms.column, terms.column, height=4.2)
    image = axes.imshow(values, interpolation="nearest", aspect="auto", cmap="RdBu_r", vmin=-1, vmax=1)
    axes.figure.colorbar(image, label="correlation")
    _name_ticks(axes.xaxis, names)
    _name_ticks(axes.yaxis, names)
    return _png(axes)


def matrix(values: np.ndarray, names: Sequence[str]) -> bytes:
    """Weights in colour, or a mask in black and white."""
    axes = _axes("column", "neuron")
    top = float(abs(values).max()) or 1.0
    colours = {"cmap": "Greys", "vmin": 0} if values.dtype == bool else {"cmap": "RdBu_r", "vmin": -top}
    image = axes.imshow(values, aspect="auto", interpolation="nearest", vmax=top, **colours)
    if values.dtype != bool:
        axes.figure.colorbar(image, label="weight × spread")
    _name_ticks(axes.xaxis, names)
    _integer_ticks(axes.yaxis)
    return _png(axes)


def score_map(
    abnormality: np.ndarray, cut: float, image_shape: tuple[int, ...], tile_shape: tuple[int, int]
) -> bytes:
    """The colours go by the root, or the many low scores would look all alike."""
    from matplotlib import colormaps
    from matplotlib.colors import PowerNorm

    palest = np.min(abnormality, initial=cut / 2, where=~np.isnan(abnormality))
    colours = colormaps["Blues"].with_extremes(bad=NO_DATA)
    image = _tiles(abnormality, image_shape, tile_shape, cmap=colours, norm=PowerNorm(0.5, palest, cut))
    _colour_bar(image, "abnormality (−score)")
    return _png(image.axes)


def dropped_map(
    shares: np.ndarray,
    ringed: tuple[np.ndarray, np.ndarray],
    image_shape: tuple[int, ...],
    tile_shape: tuple[int, int],
) -> bytes:
    """`ringed` has the y and the x of the pixels to mark."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    oranges = LinearSegmentedColormap.from_list("dropped", ["#f5a97f", "#a8330a"])
    colours = oranges.with_extremes(bad=NO_DATA, under=PALE)
    least = 100 / max(tile_shape[0] * tile_shape[1], 2)  # one pixel of a tile
    percent = np.maximum(100 * shares, least / 2)  # a logarithm has no place for zero
    image = _tiles(percent, image_shape, tile_shape, cmap=colours, norm=LogNorm(0.99 * least, 100))
    y, x = ringed
    image.axes.plot(x, y, "o", markersize=8, fillstyle="none", color=GUIDE, markeredgewidth=0.7)
    if tile_shape != (1, 1):
        plain_log_ticks(_colour_bar(image, "% of the tile's pixels").ax.yaxis)
    return _png(image.axes)


def _tiles(
    values: np.ndarray, image_shape: tuple[int, ...], tile_shape: tuple[int, int], **style: Any
) -> Any:
    """An image of the tiles' values, on axes that count pixels."""
    height, width = image_shape
    axes = _axes("x, in pixels from the left", "y, in pixels from the top", height=4.2)
    bottom, right = np.multiply(values.shape, tile_shape) - 0.5
    aspect = "equal" if max(image_shape) <= MOST_OBLONG * min(image_shape) else "auto"
    image = axes.imshow(
        values, interpolation="nearest", aspect=aspect, extent=(-0.5, right, bottom, -0.5), **style
    )
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    for axis in axes.xaxis, axes.yaxis:
        _integer_ticks(axis)
        axis.set_major_formatter("{x:,.0f}")
    axes.locator_params(nbins=6)
    return image


def _colour_bar(image: Any, label: str) -> Any:
    return image.axes.figure.colorbar(image, label=label, shrink=0.8)
