"""Line plots for the docs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MARKERS = "os^xD"  # hollow and different, so that a line shows where another lies on it


@dataclass(frozen=True)
class Plot:
    x: str
    y: str
    lines: Mapping[str, Mapping[float, float]]
    scales: tuple[str, str] = ("log", "log")
    title: str = ""

    @property
    def description(self) -> str:
        return f"{self.y} by {self.x}"

    def draw(self, path: Path) -> None:
        figure = _figure(6, 3)
        axes = figure.add_subplot()
        self.draw_on(axes)
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        _save(figure, path)

    def draw_on(self, axes: Any) -> None:
        axes.set(xlabel=self.x, ylabel=self.y, xscale=self.scales[0], yscale=self.scales[1], title=self.title)
        for label, points in self.lines.items():
            axes.plot(
                list(points), list(points.values()), marker="o" if len(points) < 15 else "", label=label
            )
        axes.spines[["top", "right"]].set_visible(False)


@dataclass(frozen=True)
class Panels:
    """Rows of plots that have the same lines, under one legend."""

    description: str
    rows: Sequence[Sequence[Plot]]

    def draw(self, path: Path) -> None:
        height, width = len(self.rows), len(self.rows[0])
        figure = _figure(4.5 * width, 3.2 * height)
        grid = figure.subplots(height, width, sharey=True, squeeze=False)
        for plots, cells in zip(self.rows, grid, strict=True):
            for plot, axes in zip(plots, cells, strict=True):
                plot.draw_on(axes)
                for line, marker in zip(axes.lines, MARKERS, strict=False):
                    line.set(marker=marker, markersize=8, fillstyle="none", linewidth=1)
        handles, labels = grid[0, 0].get_legend_handles_labels()
        figure.legend(handles, labels, frameon=False, loc="outside upper center", ncols=len(labels))
        _save(figure, path)


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure  # only those who draw need it

    return Figure(figsize=(width, height), layout="constrained")


def _save(figure: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
