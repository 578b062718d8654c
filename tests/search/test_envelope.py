"""The first phase's parts, on scores of known laws."""

import numpy as np
import pytest
import twins
from numpy.testing import assert_allclose

from streamrobust._core.fence import Fence
from streamrobust._core.rule import QuadraticDiscriminant
from streamrobust._core.whitener import Whitener
from streamrobust._search import envelope
from streamrobust._search.envelope import bulk_skew, log_envelope, tail_cut, upper_skew

HONEST = {
    "gaussian": lambda rng, n: rng.standard_normal(n),
    "t5": lambda rng, n: rng.standard_t(5, n),
    "exponential": lambda rng, n: rng.exponential(size=n) - 0.7,
    "log-normal": lambda rng, n: rng.lognormal(size=n) - 1,
}


def cut_of(scores, room=None, margin=3.0):
    n = len(scores)
    cut = tail_cut(scores[:, None], 3 * n // 4, room or n // 4, margin, 0.0)
    return cut and cut.square


def spoiled(law, seed, n=2000, n_bad=200):
    rng = np.random.default_rng(seed)
    scores = HONEST[law](rng, n)
    scores[:n_bad] *= 10 ** rng.uniform(0, 3, n_bad)
    return scores


@pytest.mark.parametrize("law", HONEST)
def test_an_honest_tail_is_seldom_cut(law):
    cuts = [cut_of(HONEST[law](np.random.default_rng(seed), 5000)) for seed in range(20)]
    assert sum(cut is not None for cut in cuts) <= 2


@pytest.mark.parametrize("law", HONEST)
def test_a_tail_of_all_sizes_is_cut_as_the_slow_search_cuts_it(law):
    scores = spoiled(law, 0)
    skew = bulk_skew(scores)
    expected = twins.tail_rows(
        scores**2, lambda share: log_envelope(share, skew), envelope.NEAREST, envelope.SLACK
    )
    kept = scores**2 <= cut_of(scores)
    assert np.count_nonzero(~kept) == expected
    assert np.mean(scores[kept] ** 2) < 2 * np.mean(scores[200:] ** 2)
    assert kept[200:].mean() > 0.97


def test_the_rows_that_go_grow_steadily_as_a_class_moves_out():
    rng = np.random.default_rng(0)
    bulk = rng.standard_normal(9000)
    others = rng.uniform(1, 1.5, 1000) * rng.choice([-1, 1], 1000)
    lost = []
    for distance in np.arange(4, 12, 0.1):
        scores = np.r_[bulk, distance * others]
        lost.append(np.mean(scores**2 > (cut_of(scores) or np.inf)))
    assert lost[0] == 0
    assert lost[-1] > 0.09
    assert np.diff(lost).max() < lost[-1] / 3


def test_no_more_rows_go_than_there_is_room_for():
    scores = spoiled("gaussian", 0)
    assert 0 < np.count_nonzero(scores**2 > cut_of(scores, room=30)) <= 30


def test_no_row_within_the_margin_goes():
    assert cut_of(spoiled("gaussian", 0)) < 20**2 < cut_of(spoiled("gaussian", 0), margin=30)


@pytest.mark.parametrize("sigma", [0.3, 0.6, 1.0])
def test_the_skew_of_log_normal_values_is_about_their_sigma(sigma):
    values = np.random.default_rng(0).lognormal(0, sigma, 100_000)
    assert bulk_skew(values) == pytest.approx(sigma, rel=0.2)
    assert bulk_skew(-values) == pytest.approx(sigma, rel=0.2)
    assert upper_skew(values) == bulk_skew(values)
    assert upper_skew(-values) == 0


def test_a_long_tail_alone_is_no_skew():
    values = np.random.default_rng(0).standard_normal(100_000)
    values[:3000] = 1e6 * abs(values[:3000])
    assert bulk_skew(values) < 0.1


def test_a_fence_scores_whitened_rows_as_it_scores_the_rows():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((50, 5)) @ rng.standard_normal((5, 5)) + 7
    fence = Fence(rng.standard_normal(5), rng.standard_normal((5, 2)))
    whitener = Whitener.of(rows.mean(0), np.cov(rows.T))
    expected = np.square((rows - fence.centre) @ fence.matrix).sum(1)
    assert_allclose(fence.scores(rows), expected)
    assert_allclose(QuadraticDiscriminant.of_fence(fence, whitener).scores(*whitener.whiten(rows)), expected)
