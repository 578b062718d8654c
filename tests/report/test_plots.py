"""An image's tiles, and the names on the plots' axes."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamrobust._report import plots, scene
from streamrobust._report.terms import TABLE


@pytest.fixture
def drawn(monkeypatch):
    """The figures that were drawn."""
    figures = []
    as_png = plots.as_png
    monkeypatch.setattr(plots, "as_png", lambda figure: figures.append(figure) or as_png(figure))
    return figures


@pytest.mark.parametrize("n_blocks", [1, 7, 100])
def test_tiles_hold_their_pixels_means_however_the_image_is_cut(n_blocks, monkeypatch):
    monkeypatch.setattr(scene, "MOST_TILES", 10)
    image = np.random.default_rng(0).exponential(size=(23, 37))
    image[:4, :5] = np.nan
    tiling = scene.Tiling(image.shape)
    blocks = np.array_split(np.arange(image.size), n_blocks)
    abnormality, dropped = reduce(add, (tiling.sums(b, image.ravel()[b], 2.0) for b in blocks)).means()
    assert abnormality.shape == (8, 10)
    for i, j in np.ndindex(8, 10):
        tile = image[3 * i : 3 * i + 3, 4 * j : 4 * j + 4]
        tile = tile[~np.isnan(tile)]
        expected = [tile.clip(max=2).mean(), (tile > 2).mean()] if tile.size else np.nan
        assert_allclose([abnormality[i, j], dropped[i, j]], expected)


def test_the_tiles_of_a_huge_image_are_few():
    assert scene.Tiling((10**6, 10**5 + 1)).n_bytes < 4e6


def test_a_map_has_its_first_line_at_the_top_and_counts_pixels(drawn):
    plots.dropped_map(np.eye(3, 4), (np.array([1]), np.array([9])), (5, 12), (2, 3))
    axes = drawn[0].axes[0]
    assert axes.images[0].get_extent() == [-0.5, 11.5, 5.5, -0.5]
    assert axes.get_ylim() == (4.5, -0.5)
    assert axes.lines[0].get_xydata().tolist() == [[9, 1]]


def test_names_on_axes_stay_text_or_give_way_to_numbers(drawn):
    plots.correlations(np.eye(6), ["fare", "$\\frac$", "重さ", "a\nb", "x" * 30, "x" * 31], TABLE)
    axes = drawn[0].axes[0]
    for labels in axes.get_xticklabels(), axes.get_yticklabels():
        assert [label.get_text() for label in labels] == [
            "fare",
            "$\\frac$",
            *(f"number {j}" for j in range(2, 6)),
        ]


def test_the_diagonal_is_true_where_only_one_axis_is_logarithmic(drawn):
    plots.scatter(np.array([1.0, 2, 5]), np.array([1.0, 2, 900]), None, ("x", "y"))
    axes = drawn[0].axes[0]
    x, y = axes.lines[-1].get_data()
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "log")
    assert_allclose(x, y)
    assert np.diff(x).max() < 0.1
