"""Under flag_cells, a bad cell costs one cell and not its row."""

import numpy as np
import pytest
import realistic
from numpy.testing import assert_allclose, assert_array_equal
from planted import chained, counted, holed, planted, with_bad_cells

from streamrobust import RobustCovariance


def fit(X, **options):
    return RobustCovariance(flag_cells=True, **options).fit(X)


def student(freedom):
    return lambda rng, shape: (
        rng.standard_normal(shape) / np.sqrt(rng.chisquare(freedom, (shape[0], 1)) / (freedom - 2))
    )


@pytest.mark.parametrize(
    ("n", "share", "deviations", "law", "least"),
    [
        (4000, 0.05, 3, None, 0.93),
        (500, 0.05, 3, None, 0.9),
        (4000, 0.2, 5, None, 0.98),
        (4000, 0.1, -1e200, None, 0.995),
        (4000, 0.002, 8, None, 0.95),
        (4000, 0.05, 8, student(5), 0.95),
    ],
)
def test_bad_cells_are_found_and_their_rows_kept(n, share, deviations, law, least):
    case = chained(n, 12, law=law)
    X, wrong = with_bad_cells(case, share, deviations)
    model = fit(X)
    found = model.bad_cells(X)
    oracle = RobustCovariance(nan_policy="use").fit(np.where(wrong, np.nan, X))
    assert (found & wrong).sum() >= least * max(found.sum(), wrong.sum())
    assert case.error(model.covariance_) < 1.3 * case.error(oracle.covariance_)
    assert model.n_bad_cells_ == found.sum()
    assert model.n_outliers_ < 0.01 * n
    filled = model.impute(X)
    assert_array_equal(filled[~found], X[~found])
    assert np.median(abs(filled - case.X)[found] / case.X.std(0)[found.nonzero()[1]]) < 0.3


def test_one_column_of_bad_cells_in_a_store():
    case = chained(30_000, 6)
    X, wrong = with_bad_cells(case, np.eye(6)[2] / 10, 3)
    array, reads = counted(X, (4000, 6))
    model = fit(array, sample_size=5000)
    assert reads() == model.n_passes_ <= 4
    assert (model.bad_cells(array).compute() != wrong).sum() < 0.08 * wrong.sum()
    assert case.excess(model.covariance_) < 2


@pytest.mark.parametrize(
    "X",
    [
        chained(5000, 8).X,
        chained(5000, 8, law=student(5)).X,
        chained(5000, 8, law=student(10)).X,
        chained(5000, 8, law=lambda rng, shape: rng.lognormal(0, 0.5, shape)).X,
        realistic.ledger(np.random.default_rng(0), 5000),
        realistic.survey(np.random.default_rng(0), 5000),
    ],
)
def test_clean_tables_are_left_alone(X):
    model = fit(X)
    assert model.n_bad_cells_ < 0.001 * X.size
    assert_allclose(np.diag(model.covariance_), X.var(0), rtol=0.15)


@pytest.mark.parametrize("kind", ["spike 5", "scatter 8"])
def test_bad_rows_gaps_and_bad_cells_together(kind):
    case = planted(kind, n=6000, d=24)
    X, wrong = with_bad_cells(case, 0.03, 8)
    X = holed(X, 0.05)
    model = fit(X, nan_policy="use")
    assert (model.support_ != case.bad).mean() > 0.98
    assert (model.bad_cells(X) != (wrong & np.isfinite(X)))[~case.bad].mean() < 0.001


def test_a_column_with_a_low_cut_does_not_take_the_blame_for_its_neighbour():
    case = chained(6000, 2)
    X, wrong = with_bad_cells(case, [0.05, 0], 4)
    X[:5] = case.mean + [0, 4.5] * case.X.std(0)
    wrong[:5] = [False, True]
    assert_array_equal(fit(X).bad_cells(X[:5]), wrong[:5])


def test_incomplete_rows_are_still_left_out_by_default():
    X, _ = with_bad_cells(chained(2000, 5), 0.05, 9)
    X[:50, 0] = np.nan
    with pytest.warns(UserWarning, match="50 of 2,000 rows hold NaN"):
        model = fit(X)
    assert np.isnan(model.score_samples(X)).sum() == model.n_missing_ == 50
    assert np.isfinite(model.impute(X)).all()


def test_with_one_column_a_bad_cell_is_a_bad_row():
    X, wrong = with_bad_cells(chained(1000, 1), 0.05, 20)
    model = fit(X)
    assert model.n_bad_cells_ == 0
    assert model.n_outliers_ == pytest.approx(wrong.sum(), abs=2)


def test_a_model_that_flags_no_cells_says_so(fitted, spike):
    with pytest.raises(ValueError, match="without flag_cells=True"):
        fitted.bad_cells(spike.X)
