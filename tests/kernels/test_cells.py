"""The kernels for single cells, against their slow twins."""

import numpy as np
import twins
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from planted import holed, planted

from streamrobust._core.conditional import Conditional
from streamrobust._core.whitener import Whitener

TABLES = st.integers(1, 13), st.sampled_from([0, 0.1, 0.5, 0.9]), st.integers(0, 99)


def table(d, share, seed):
    case = planted("scatter 3", 0.5, 12, d, seed)
    covariance = case.root.T @ case.root
    return (
        holed(case.X, share, seed),
        case.mean,
        covariance,
        Conditional.of(Whitener.of(case.mean, covariance)),
    )


@given(*TABLES)
def test_gaps_get_their_conditional_law(d, share, seed):
    X, mean, covariance, law = table(d, share, seed)
    filled, unseen, volume = X.copy(), np.zeros((d, d)), 0
    for row, out in zip(filled, np.isnan(X), strict=True):
        row[out], spread = twins.conditional(row, out, mean, covariance)
        unseen[np.ix_(out, out)] += spread
        volume += np.linalg.slogdet(2 * np.pi * spread)[1]
    assert_allclose(law.filled(X)[0], filled, atol=1e-7)
    assert_array_equal(law.filled(np.where(np.isnan(X), -np.inf, X))[1], np.isnan(X).sum(1))
    assert_allclose(law.expectation(X).moments.scatter, 12 * np.cov(filled.T, bias=True) + unseen, atol=1e-5)
    assert_allclose(law.log_volume_of_gaps(X), volume, atol=1e-7)


@given(*TABLES)
def test_cells_are_flagged_and_expected_as_the_twin_does(d, share, seed):
    (X, mean, covariance, law), cuts = table(d, share, seed), np.linspace(2, 3, d)
    examined = law.examined(X, cuts)
    for i, row in enumerate(X):
        assert_array_equal(examined.flagged[i], flags := twins.flagged_cells(row, mean, covariance, cuts))
        for j in range(d):
            out = flags | np.isnan(row) | (np.arange(d) == j)
            (expected, spread), k = twins.conditional(row, out, mean, covariance), out[:j].sum()
            found = examined.expected[i, j], examined.spreads[i, j] ** 2
            assert_allclose(found, (expected[k], spread[k, k]), 1e-6, 1e-6)


def test_a_huge_cell_costs_the_others_no_precision():
    X, _, _, law = table(6, 0, 0)
    huge, absent = X.copy(), X.copy()
    huge[:, 2], absent[:, 2] = 1e300, np.nan
    first, second = (law.examined(rows, np.full(6, 3.0)) for rows in (huge, absent))
    assert first.flagged[:, 2].all()
    assert_allclose(first.expected, second.expected, 1e-12)


def test_draws_have_the_whole_law_and_keep_a_dependence():
    case = planted("mean", 0, 40_000, 4)
    X, root = (np.column_stack([part, part[:, 0] - part[:, 1]]) for part in (case.X, case.root))
    mean = np.append(case.mean, case.mean[0] - case.mean[1])
    law, gappy = Conditional.of(Whitener.of(mean, root.T @ root)), holed(X, 0.4)
    drawn = law.drawn(gappy, 0, 1)
    assert case.excess(np.cov(drawn[:, :4].T)) < 1.5
    assert_allclose(drawn[:, 4], drawn[:, 0] - drawn[:, 1], atol=1e-5)
    assert_array_equal(drawn[np.isfinite(gappy)], X[np.isfinite(gappy)])
    assert_allclose(law.drawn(gappy[700:900], 700, 1), drawn[700:900], atol=1e-9)
