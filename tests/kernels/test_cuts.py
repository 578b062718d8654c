import numpy as np
import pytest
import twins
from numpy.testing import assert_allclose

from streamrobust._kernels.cuts import (
    log_histogram,
    minimum_error_cuts,
    scan_windows,
    sparsest_window,
)


@pytest.mark.parametrize(("size", "offset", "width"), [(200, 4, 0.3), (600, 5, 1), (100, 7, 2)])
def test_minimum_error_cuts_match_a_trial_of_every_cut(size, offset, width):
    scores = np.random.default_rng(0).standard_normal(2000).astype(np.float32)
    scores[:size] = offset + width * scores[:size]
    members, one = np.zeros((1, 2000), np.float32), np.ones(1, np.float32)
    minimum_error_cuts(scores[None], np.ones(2000, np.float32), scores**2, one, 0 * one, members)
    assert ((members[0] > 0) != twins.minimum_error_cut(scores)).sum() <= 3  # the kernel cuts between bins


def test_a_log_histogram_matches_numpy():
    rng = np.random.default_rng(0)
    scores, weights, among = rng.standard_cauchy(5000), rng.random(5000), rng.random(5000) < 0.8
    edges = np.append(0.3 + 2 * np.exp(0.1 * np.arange(30)), np.inf)
    sums = log_histogram(scores, weights, among, 0.3, 2.0, 0.1, 30)
    for power in 1, 2:
        assert_allclose(
            np.diff(sums[power - 1]), np.histogram(scores, edges, weights=among * weights**power)[0]
        )


@pytest.mark.parametrize("weight", [1, 0.01])
def test_the_scan_finds_a_planted_valley_whatever_a_row_weighs(weight):
    counts, null = np.array([30.0] * 8 + [1] * 4 + [60] * 4 + [30] * 8), np.ones(24)
    sums = np.cumsum(np.append(0, counts)) * np.array([[weight], [weight**2]])
    evidence, start, peak = scan_windows(sums, np.arange(25.0), 2.0)
    assert (start, peak) == (8, 12)
    assert evidence == pytest.approx(twins.window_evidence(counts, null, slice(8, 12), slice(12, 16)))
    assert sparsest_window(sums, np.arange(25.0), 4, 14) == 10


def test_the_scan_finds_nothing_in_falling_counts():
    sums = np.cumsum(np.append(0, np.linspace(500, 5, 24))) * np.ones((2, 1))
    assert scan_windows(sums, np.arange(25.0), 2.0)[0] == 0
