"""The one test, on scores of known laws."""

import numpy as np
import pytest

from streamrobust._core.sample import WeightedSample, canonical_order, median_of, upper_spread
from streamrobust._search.valley import EVIDENCE, find_valley

TAILS = {
    "gaussian": lambda rng, n: rng.standard_normal(n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "log-normal": lambda rng, n: rng.lognormal(size=n),
    "t3": lambda rng, n: rng.standard_t(3, n),
    "t2": lambda rng, n: rng.standard_t(2, n),
}


def valley(scores, share=0.05, chances=1.0, dither=0.0):
    """With the top `share` of the rows as the guess."""
    sample = WeightedSample.of(scores[:, None], chances)
    group = scores >= np.quantile(scores, 1 - share)
    return find_valley(sample, scores, np.ones(len(scores), bool), group, dither)


@pytest.mark.parametrize("law", TAILS)
@pytest.mark.parametrize("n", [200, 20_000])
def test_a_smooth_tail_has_no_evident_valley(law, n):
    found = [valley(TAILS[law](np.random.default_rng(seed), n)) for seed in range(20)]
    assert sum(one is not None and one.evidence > EVIDENCE for one in found) <= 1


@pytest.mark.parametrize("law", ["gaussian", "exponential", "t3"])
def test_a_group_beyond_a_tail_is_cut_off_in_the_valley(law):
    rng = np.random.default_rng(0)
    scores = np.append(TAILS[law](rng, 4750), rng.normal(14, 1, 250))
    found = valley(scores)
    assert found.evidence > 100
    assert (scores[-250:] > found.cut).all()
    assert (scores[:-250] > found.cut).mean() < 0.005


def test_evidence_counts_the_rows_that_were_seen_and_not_those_that_they_stand_for():
    rng = np.random.default_rng(0)
    scores = np.append(rng.standard_normal(5000), rng.normal(8, 0.3, 200))
    thinned = valley(scores, 0.04, chances=np.full(5200, 0.001))
    assert thinned.evidence == pytest.approx(valley(scores, 0.04).evidence)


def test_the_space_between_two_levels_is_no_valley_once_they_are_dithered():
    rng = np.random.default_rng(0)
    scores = (rng.random(5000) < 0.1) + 0.01 * rng.standard_normal(5000)
    assert valley(scores, 0.1).evidence > 100
    assert valley(scores, 0.1, dither=0.5) is None


@pytest.mark.parametrize("n", [1, 2, 7, 100])
def test_the_median_matches_numpys(n):
    values = np.random.default_rng(n).standard_normal(n)
    assert median_of(values) == np.median(values)


def test_the_upper_spread_matches_numpys_quantiles():
    values = np.random.default_rng(0).normal(-3, 2, 10_001)
    median, decile = np.quantile(values, [0.5, 0.9])
    assert upper_spread(values) == pytest.approx((median, (decile - median) / 1.28155), rel=1e-5)


def test_the_canonical_order_ignores_positions_and_scatters_duplicates():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.standard_normal((5000, 2)), np.ones((5000, 2))])
    shuffled = rng.permutation(rows)
    assert np.array_equal(rows[canonical_order(rows)], shuffled[canonical_order(shuffled)])
    assert (canonical_order(rows)[:1000] >= 5000).mean() == pytest.approx(0.5, abs=0.05)
