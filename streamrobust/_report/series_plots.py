"""The plots of rows in time order. No user's text goes into them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrobust._monitor.pace import longest_step
from streamrobust._report.plots import DROPPED, GUIDE, KEPT, as_png, figure_module, plain_log_ticks
from streamrobust._report.timeline import Timeline
from streamrobust._report.traces import Trace

KIND_COLOURS = {"shift": DROPPED, "stuck": "#7b4fb5", "silent": "#0f8b7d"}
RANGE = "#9dbde0"  # of the values in a bucket
HEALTHY = "#e8ebef"
SHADE_CELLS = 800  # across a plot. An episode shades at least one, so that the shortest can be seen.
DIGIT_WIDTH = 0.012  # of the wide plot, with some space
HIGHEST = 1e6  # times the threshold. Higher scores are drawn here, or they would flatten all others.

# The layout of a plot of columns, in inches. The page writes each column's name above its panel.
PANEL_WIDTH = 5.0
NAME_HEIGHT = 0.24
PANEL_HEIGHT = 1.0
AXIS_HEIGHT = 0.45
AXIS_WIDTH = 0.7

Spans = Mapping[str, np.ndarray]  # for each kind, its episodes' first and last places: (episodes, 2, place)


def score_over_time(
    trace: Trace, threshold: float, spans: Spans, numbered: Mapping[int, np.ndarray], timeline: Timeline
) -> bytes:
    """`trace` is of the levels. `numbered` has the first and last places of the episodes to label."""
    figure = figure_module().Figure(figsize=(10.4, 3.4), layout="constrained")
    axes = figure.add_subplot(ylabel="score ÷ threshold", yscale="log")
    axes.spines[["top", "right"]].set_visible(False)
    x = timeline.positions(trace.places)
    highs = np.clip(np.expm1(trace.highs[:, 0]) / np.expm1(threshold), 1 / HIGHEST, HIGHEST)
    means = np.clip(np.expm1(trace.means[:, 0]) / np.expm1(threshold), 1 / HIGHEST, HIGHEST)
    if trace.counts.max() > 1:
        _draw_line(axes, x, highs, color=RANGE, label="highest score")
        _draw_line(axes, x, means, color=KEPT, label="typical score")
    else:
        _draw_line(axes, x, highs, color=KEPT, label="score")
    axes.axhline(1, color=GUIDE, linestyle="--", linewidth=1, label="threshold")
    axes.set_ylim(min(means.min(), 0.5) / 1.2, max(highs.max(), 2) * 1.5)
    plain_log_ticks(axes.yaxis)
    _shade(axes, x, spans, timeline)
    _number_episodes(axes, numbered, timeline)
    timeline.mark(axes.xaxis, trace.places, 9)
    figure.legend(loc="outside upper right", ncols=6, frameon=False, fontsize="small")
    return as_png(figure)


def columns_around(
    trace: Trace, healthy: np.ndarray, spans: Spans, timeline: Timeline
) -> tuple[bytes, list[float]]:
    """A panel for each column, with the two ends of its `healthy` range.

    Also returns where each column's name belongs, as a share of the height from the top.
    """
    n_panels = len(healthy)
    step = NAME_HEIGHT + PANEL_HEIGHT
    height = n_panels * step + AXIS_HEIGHT
    figure = figure_module().Figure(figsize=(PANEL_WIDTH, height))
    layout = {
        "left": AXIS_WIDTH / PANEL_WIDTH,
        "right": 0.97,
        "top": 1 - NAME_HEIGHT / height,
        "bottom": AXIS_HEIGHT / height,
        "hspace": NAME_HEIGHT / PANEL_HEIGHT,
    }
    panels = figure.subplots(n_panels, sharex=True, squeeze=False, gridspec_kw=layout)[:, 0]
    x = timeline.positions(trace.places)
    for j, axes in enumerate(panels):
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.locator_params("y", nbins=3)
        axes.yaxis.set_major_formatter("{x:.6g}")
        axes.axhspan(*healthy[j], color=HEALTHY, linewidth=0)
        axes.vlines(x, trace.lows[:, j], trace.highs[:, j], color=RANGE, linewidth=0.8)
        _draw_line(axes, x, trace.means[:, j], color=KEPT)
        _shade(axes, x, spans, timeline)
    timeline.mark(panels[-1].xaxis, trace.places, 5)
    panels[-1].xaxis.label.set_fontsize(8)
    panels[-1].xaxis.get_offset_text().set_fontsize(8)
    return as_png(figure), [j * step / height for j in range(n_panels)]


def _draw_line(axes: Any, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """The line breaks off at a long gap in time. A point with no neighbour gets a dot."""
    steps = np.diff(x)
    gaps = np.flatnonzero(steps > longest_step(steps)) + 1
    x = np.insert(x, gaps, x[gaps])
    y = np.insert(y, gaps, np.nan)
    is_drawn = np.pad(np.isfinite(y), 1)
    is_alone = is_drawn[1:-1] & ~is_drawn[:-2] & ~is_drawn[2:]
    axes.plot(x, y, linewidth=0.8, marker=".", markersize=2, markevery=is_alone, **style)


def _number_episodes(axes: Any, numbered: Mapping[int, np.ndarray], timeline: Timeline) -> None:
    """A number that would cover the one before it is left out."""
    above = {"xycoords": axes.get_xaxis_transform(), "xytext": (0, 2), "textcoords": "offset points"}
    digit_width = DIGIT_WIDTH * np.ptp(axes.get_xlim())
    free_from = -np.inf
    for number, span in numbered.items():
        middle = timeline.positions(span).mean()
        half_width = len(str(number)) * digit_width / 2
        if middle - half_width >= free_from:
            axes.annotate(str(number), (middle, 1), ha="center", va="bottom", fontsize="small", **above)
            free_from = middle + half_width


def _shade(axes: Any, x: np.ndarray, spans: Spans, timeline: Timeline) -> None:
    """Tint the episodes, and mark each with a bar at the top. The axis comes to span them and `x`."""
    ends = {kind: timeline.positions(np.concatenate(pairs)).reshape(-1, 2) for kind, pairs in spans.items()}
    every = np.concatenate([x, *(pairs.ravel() for pairs in ends.values())])
    edges = np.linspace(every.min(), every.max(), SHADE_CELLS + 1)
    for kind, pairs in ends.items():
        cells = np.clip(np.searchsorted(edges, pairs, side="right") - 1, 0, SHADE_CELLS - 1)
        n_begun = np.bincount(cells[:, 0], minlength=SHADE_CELLS + 1).cumsum()
        n_ended = np.bincount(cells[:, 1] + 1, minlength=SHADE_CELLS + 1).cumsum()
        bounds = edges[np.flatnonzero(np.diff(n_begun > n_ended, prepend=False))].reshape(-1, 2)
        bars = [(start, stop - start) for start, stop in bounds]
        style = {"transform": axes.get_xaxis_transform(), "facecolor": KIND_COLOURS[kind], "linewidth": 0}
        limits = axes.get_ylim()
        axes.broken_barh(bars, (0, 1), alpha=0.15, **style)
        axes.broken_barh(bars, (0.97, 0.03), label=kind, **style)
        axes.set_ylim(limits)
    if edges[-1] > edges[0]:
        margin = (edges[-1] - edges[0]) / 200
        axes.set_xlim(edges[0] - margin, edges[-1] + margin)
