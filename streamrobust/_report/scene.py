"""The report's maps of an image: its pixels' scores, summed over a bounded number of tiles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamrobust._model.worst import Worst
from streamrobust._report import page, plots
from streamrobust._report.page import Html

MOST_TILES = 400  # along a side; a map in half the page's width can show no more


@dataclass(frozen=True)
class Tiling:
    """Equal tiles that cover an image. Those at the bottom and at the right may reach beyond it."""

    image_shape: tuple[int, ...]

    @property
    def tile_shape(self) -> np.ndarray:
        return -(-np.array(self.image_shape) // MOST_TILES)

    @property
    def shape(self) -> np.ndarray:
        return -(-np.array(self.image_shape) // self.tile_shape)

    @property
    def n_bytes(self) -> int:
        """Of the whole image's `Tiles`."""
        return 3 * 8 * int(self.shape.prod())

    def sums(self, numbers: np.ndarray, abnormality: np.ndarray, level: float) -> "Tiles":
        """Of the pixels with these numbers, in order. One with NaN does not count."""
        if not len(numbers):
            return NO_TILES
        y, x = np.divmod(numbers, self.image_shape[1])
        lines = y // self.tile_shape[0]
        tiles = (lines - lines[0]) * self.shape[1] + x // self.tile_shape[1]
        n_tiles = (lines[-1] - lines[0] + 1) * self.shape[1]
        counted = ~np.isnan(abnormality)
        # Cut off at the level, or one wild pixel would colour its whole tile.
        summands = counted, np.where(counted, np.minimum(abnormality, level), 0), abnormality > level
        sums = np.array([np.bincount(tiles, summand, n_tiles) for summand in summands])
        return Tiles(int(lines[0]), sums.reshape(3, -1, self.shape[1]))


@dataclass(frozen=True)
class Tiles:
    """Sums over some lines of tiles."""

    first_line: int
    sums: np.ndarray  # (3, lines, tiles in a line): the pixels with a score, their abnormality, the dropped

    def __add__(self, other: "Tiles") -> "Tiles":
        if not self.sums.size or not other.sums.size:
            return self if self.sums.size else other
        first = min(self.first_line, other.first_line)
        stop = max(part.first_line + part.sums.shape[1] for part in (self, other))
        sums = np.zeros((3, stop - first, self.sums.shape[2]))
        for part in self, other:
            start = part.first_line - first
            sums[:, start : start + part.sums.shape[1]] += part.sums
        return Tiles(first, sums)

    @np.errstate(invalid="ignore")
    def means(self) -> np.ndarray:
        """Each tile's mean abnormality, and its share of dropped pixels; NaN if no pixel has a score."""
        return self.sums[1:] / self.sums[0]


NO_TILES = Tiles(0, np.empty((3, 0, 0)))


def scene_maps(tiling: Tiling, tiles: Tiles, level: float, worst: Worst) -> Iterator[Html]:
    abnormality, dropped = tiles.means()
    height, width = tiling.tile_shape.tolist()
    is_reduced = height * width > 1
    layout = tiling.image_shape, (height, width)
    of_scores = (
        "The darker, the more unusual. Abnormality is the score without its minus sign, and a pixel above "
        f"{level:,.4g} is dropped."
    )
    of_dropped = "Dropped pixels are orange, and kept ones pale blue."
    if is_reduced:
        of_scores += f" Each point is the mean of a tile, {height:,} high and {width:,} wide."
        of_dropped = "A tile with any dropped pixel is orange: the darker, the more it has."
    ringed = np.divmod(worst.numbers[worst.scores < -level], tiling.image_shape[1])  # or a lone one is missed
    if len(ringed[0]):
        of_dropped += " Rings mark the most abnormal ones, which are listed below."
    if np.isnan(abnormality).any():
        of_scores += " Grey areas have no score, as values are missing."
    yield page.heading("Where the unusual pixels lie")
    yield page.figures(
        (plots.score_map(abnormality, level, *layout), "Map of scores", of_scores),
        (plots.dropped_map(dropped, ringed, *layout), "Map of dropped pixels", of_dropped),
    )
