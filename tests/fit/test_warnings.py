"""A fit that cannot be trusted says why, and still flags the far rows."""

import numpy as np
import pandas as pd
import pytest
from planted import planted
from sklearn.exceptions import ConvergenceWarning

from streamrobust import RobustCovariance
from streamrobust._fit import phases


def warned(X, match, **options):
    with pytest.warns(ConvergenceWarning, match=match):
        model = RobustCovariance(**options).fit(X)
    assert not model.converged_
    return model


@pytest.mark.parametrize("kind", ["shift 20", "cluster 8", "scatter 10"])
def test_more_bad_rows_than_the_bound(kind):
    model = warned(planted(kind, 0.35).X, r"max_contamination=0.25: 3[45]\.\d+% of the rows stand apart")
    assert model.n_outliers_ <= 2500


@pytest.mark.parametrize("sample_size", ["auto", 0])
def test_a_code_for_no_data_in_a_third_of_the_rows(sample_size):
    X = np.random.default_rng(0).normal(2000, 100, (3600, 12))
    X[:1200], X[-20:] = -9999, X[-20:] + 3000
    model = warned(X, "code for no data", sample_size=sample_size)
    assert not model.support_[-20:].any()
    assert model.clusters_[0].n_rows == 1200


def test_bad_cells_in_most_rows_are_named_by_their_columns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 8))
    X[:, :5] += 20 * (rng.random((5000, 5)) < 0.15)
    warned(pd.DataFrame(X, columns=list("abcdefgh")), "columns 'a', 'b', 'c', 'd', 'e' hold far values")


def test_a_search_that_runs_out_of_rounds(monkeypatch):
    monkeypatch.setattr(phases, "MAX_ROUNDS", 1)
    warned(planted("mixed", 0.18, n=5000).X, "still finding groups")


@pytest.mark.filterwarnings("ignore:The covariance has rank")
@pytest.mark.parametrize(("usual", "huge"), [(0, 65535), (1, 1e30), (7.5, -9999)])
def test_one_huge_value_in_a_constant_column_is_flagged(usual, huge):
    X = np.c_[np.random.default_rng(0).normal(2000, 100, (1600, 5)), np.full(1600, float(usual))]
    X[7, 5] = huge
    model = RobustCovariance().fit(X)
    assert not model.support_[7]
    assert model.covariance_[5, 5] == 0


def test_a_batch_of_values_too_large_to_square_is_listed():
    X = np.random.default_rng(0).standard_normal((5000, 4))
    X[:300, 2] = 1e200
    (cluster,) = RobustCovariance().fit(X).clusters_
    assert (cluster.n_rows, cluster.columns[0], cluster.dropped) == (300, 2, True)
