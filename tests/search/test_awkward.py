"""Tables that are not Gaussian, are tiny, or have degenerate columns."""

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from planted import planted
from sklearn.metrics import roc_auc_score

from streamrobust import RobustCovariance
from streamrobust.datasets import make_corrupted


def student(freedom):
    return lambda rng, shape: (
        rng.standard_normal(shape) / np.sqrt(rng.chisquare(freedom, (shape[0], 1)) / (freedom - 2))
    )


LAWS = {
    "t5": student(5),
    "laplace": lambda rng, shape: rng.laplace(size=shape) / np.sqrt(2),
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
}


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("kind", "fraction"), [("cluster 12", 0.1), ("cluster 8", 0.2), ("spike 9", 0.05)])
def test_groups_are_found_among_rows_of_any_shape(law, kind, fraction):
    case = planted(kind, fraction, d=16, law=LAWS[law])
    model = RobustCovariance(random_state=0).fit(case.X)
    assert model.support_[case.bad].mean() < 0.01
    assert model.support_[~case.bad].mean() > 0.99


@pytest.mark.parametrize(
    ("n", "d", "freedom"), [(2000, 10, 20), (5000, 32, 20), (5000, 32, 50), (8000, 60, 50)]
)
@pytest.mark.parametrize("seed", range(2))
def test_nearly_gaussian_rows_are_kept(n, d, freedom, seed):
    case = planted("mean", 0, n, d, seed, law=student(freedom))
    model = RobustCovariance(random_state=0).fit(case.X)
    assert model.n_outliers_ < 0.004 * n
    assert np.trace(model.precision_ @ np.cov(case.X.T)) < 1.005 * d


COLUMNS = {
    "0/1": lambda rng, shape: rng.random(shape) < 0.02,
    "counts": lambda rng, shape: rng.poisson(0.1, shape),
    "larger counts": lambda rng, shape: rng.poisson(3, shape),
    "rounded": lambda rng, shape: rng.normal(0, 0.4, shape).round(),
    "mostly zero": lambda rng, shape: (rng.random(shape) < 0.1) * rng.lognormal(size=shape),
}


@pytest.mark.filterwarnings("ignore:.*duplicates")
@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("n_tied", "n_plain"), [(2, 6), (10, 0)])
def test_tied_columns_keep_their_variance_and_their_rows(kind, n_tied, n_plain):
    rng = np.random.default_rng(0)
    X = np.hstack([COLUMNS[kind](rng, (5000, n_tied)), rng.standard_normal((5000, n_plain))])
    X[:250] += 1000
    model = RobustCovariance(random_state=0).fit(X)
    assert not model.support_[:250].any()
    # A mostly-zero column has half of its variance in a dozen rows, which the bound may take.
    least_kept, rtol = (0.995, 0.55) if kind == "mostly zero" else (0.998, 0.05)
    assert model.support_[250:].mean() > least_kept
    assert_allclose(np.diag(model.covariance_), X[250:].var(0), rtol=rtol)


@pytest.mark.filterwarnings("ignore:The covariance has rank")
@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_total_of_tied_and_plain_columns_costs_no_rows(kind, dtype):
    rng = np.random.default_rng(0)
    parts = np.hstack([5 * COLUMNS[kind](rng, (20_000, 1)), rng.gamma(4, 2, (20_000, 2))])
    parts[:1000, 1] += 100
    X = np.column_stack([parts, parts.sum(1), np.eye(3)[rng.integers(3, size=20_000)]]).astype(dtype)
    X[-1, 3] += 5  # a wrong total
    model = RobustCovariance().fit(X)
    assert not model.support_[:1000].any() and not model.support_[-1]
    assert model.support_[1000:].mean() > (0.995 if kind == "mostly zero" else 0.998)


@pytest.mark.filterwarnings("ignore:The covariance has rank")
@pytest.mark.parametrize("kind", ["counts", "rounded"])
@pytest.mark.parametrize("n_wrong", [1, 20])
def test_wrong_totals_do_not_cost_a_tied_column_its_rarer_levels(kind, n_wrong):
    rng = np.random.default_rng(1)
    parts = np.hstack([5 * COLUMNS[kind](rng, (2000, 1)), rng.gamma(4, 2, (2000, 2))])
    X = np.column_stack([parts, parts.sum(1)])
    X[:n_wrong, 3] += rng.normal(0, 5, n_wrong)
    assert np.flatnonzero(~RobustCovariance().fit(X).support_).tolist() == list(range(n_wrong))


@pytest.mark.parametrize("d", [1, 2, 7, 14, 40])
def test_one_row_more_than_columns_gives_the_plain_covariance_unless_it_is_shrunk(d):
    for seed in range(10):
        X = np.random.default_rng(seed).standard_normal((d + 1, d))
        assert_allclose(
            RobustCovariance(shrinkage=0).fit(X).covariance_, np.atleast_2d(np.cov(X.T)), atol=1e-12
        )


def test_a_value_too_rare_for_the_pilot_is_kept():
    X = np.random.default_rng(0).standard_normal((90_000, 3))
    X[:, 0] = np.arange(len(X)) < 2
    model = RobustCovariance(random_state=1).fit(X)
    assert (model.rank_, model.support_[:2].all()) == (3, True)


def test_degenerate_columns_are_named_in_one_warning():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4)), columns=list("abcd"))
    frame = frame.assign(one=1.0, total=frame.a + frame.b)
    with pytest.warns(
        UserWarning, match="rank 4 of 6.*'one' are constant.*'a', 'b', 'total' are dup"
    ) as caught:
        model = RobustCovariance(random_state=0).fit(frame)
    assert len(caught) == 1
    assert model.predict([[1, 1, 0, 0, 1, 2], [1, 1, 0, 0, 1, 2.1], [1, 1, 0, 0, 1.1, 2]]).tolist() == [
        1,
        -1,
        -1,
    ]


def test_mostly_duplicate_rows_are_named_as_the_cause():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    X[:1400] = X[0]
    with pytest.warns(UserWarning, match="70% of the rows are duplicates"):
        model = RobustCovariance(random_state=0).fit(X)
    assert_allclose(model.covariance_, np.cov(X.T))


def test_too_many_columns_are_refused_with_the_memory_that_they_need():
    with pytest.raises(ValueError, match=r"limit is 4,096. It would need 2.5 GB"):
        RobustCovariance(memory_limit="1TB").fit(zarr.create_array({}, shape=(10**6, 5000), dtype="f4"))


@pytest.mark.filterwarnings("ignore:The fit reached")
@pytest.mark.parametrize(("n", "d"), [(20, 2), (30, 5), (100, 3), (1000, 2)])
@pytest.mark.parametrize(("kind", "fraction"), [("shift 20", 0.4), ("cluster 12", 0.2), ("cluster 12", 0.4)])
def test_small_tables_rank_a_large_group_last(n, d, kind, fraction):
    model = RobustCovariance(max_contamination=0.45, random_state=0)
    cases = (planted(kind, fraction, n, d, seed) for seed in range(3))
    assert min(roc_auc_score(c.bad, -model.fit(c.X).score_samples(c.X)) for c in cases) > 0.98


@pytest.mark.parametrize("start", [154, 223, 273, 357, 739])
def test_a_cut_into_few_gaussian_rows_does_not_deepen_itself(start):
    X = make_corrupted(500_000, 5, corruption="scatter", fraction=0.1, random_state=0).X[start::1000]
    assert RobustCovariance().fit(X).n_outliers_ < 90  # about 50 are bad, and a runaway takes 125


@pytest.mark.parametrize("seed", [17, 45, 67])
def test_groups_just_beyond_the_radius_cost_few_honest_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((500, 1))
    X[:100] += rng.choice([-5, 5], (100, 1))
    support = RobustCovariance().fit(X).support_
    assert support[:100].mean() < 0.05
    assert support[100:].mean() > 0.95


@pytest.mark.filterwarnings("ignore:The fit reached")
@pytest.mark.parametrize(("n", "seed"), [(20, 3), (24, 58)])
def test_a_tight_group_in_a_tiny_table_does_not_turn_the_other_rows_into_outliers(n, seed):
    case = planted("cluster 12", 0.4, n, 2, seed)
    model = RobustCovariance(max_contamination=0.45, random_state=0).fit(case.X)
    assert model.support_[~case.bad].all()
