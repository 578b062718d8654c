"""Line plots for the docs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Plot:
    x: str
    y: str
    lines: Mapping[str, Mapping[float, float]]
    scales: tuple[str, str] = ("log", "log")

    def draw(self, path: Path) -> None:
        from matplotlib.figure import Figure  # only those who draw need it

        figure = Figure(figsize=(6, 3), layout="constrained")
        axes = figure.add_subplot(xlabel=self.x, ylabel=self.y, xscale=self.scales[0], yscale=self.scales[1])
        for label, points in self.lines.items():
            axes.plot(
                list(points), list(points.values()), marker="o" if len(points) < 15 else "", label=label
            )
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        axes.spines[["top", "right"]].set_visible(False)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=100)
