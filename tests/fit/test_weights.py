"""`sample_weight`."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from planted import holed, planted

from streamrobust import RobustCovariance, load

CASE = planted("shift 9", n=6000, d=4)
COUNTS = np.random.default_rng(0).integers(4, size=6000)


@pytest.mark.parametrize("share", [0, 0.05])
def test_counts_are_repeats(share):
    X, model = holed(CASE.X, share), RobustCovariance(nan_policy="use")
    weighted = model.fit(X, sample_weight=COUNTS).covariance_
    assert_allclose(
        weighted, model.fit(X.repeat(COUNTS, 0)).covariance_, rtol=share / 10 + 1e-9, atol=share * 20
    )


def test_survey_weights_give_the_weighted_honest_rows_at_any_scale():
    weights = np.random.default_rng(0).lognormal(size=6000)
    small, large = (
        RobustCovariance(model="heavy-tailed").fit(CASE.X, None, k * weights) for k in (1e-9, 1e9)
    )
    assert_array_equal(small.support_, ~CASE.bad)
    assert_allclose(small.covariance_, np.cov(CASE.X[~CASE.bad].T, aweights=weights[~CASE.bad]))
    assert_allclose(small.covariance_, large.covariance_)


def test_the_majority_is_by_weight():
    X = np.random.default_rng(0).standard_normal((4000, 3))
    X[1000:, 0] += 20
    model = RobustCovariance().fit(X, sample_weight=np.where(np.arange(4000) < 1000, 30.0, 1))
    assert_allclose(model.location_, X[:1000].mean(0), atol=0.01)


def test_weights_may_be_lazy_or_a_column(tmp_path):
    frame = pd.DataFrame(CASE.X, columns=list("abcd")).assign(w=COUNTS)
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=1100)
    frame.to_csv(tmp_path / "x.csv", index=False)
    zarr.create_array(
        tmp_path / "x.zarr", data=frame.to_numpy(), chunks=(700, 5), attributes={"columns": list(frame)}
    )
    expected = RobustCovariance(sample_size=2000).fit(CASE.X, sample_weight=COUNTS).covariance_
    for X, weights in [
        (CASE.X, da.from_array(COUNTS, 999)),
        (da.from_array(CASE.X, (800, 4)), zarr.create_array({}, data=COUNTS, chunks=(555,))),
        *((tmp_path / f"x.{suffix}", "w") for suffix in ("parquet", "csv", "zarr")),
        (frame, "w"),
    ]:
        model = RobustCovariance(sample_size=2000).fit(X, sample_weight=weights)
        assert_allclose(model.covariance_, expected)
    model.save(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(frame), model.predict(frame[list("abcd")]))


def test_weights_carry_over_from_part_to_part():
    rng, model = np.random.default_rng(0), RobustCovariance(model="heavy-tailed")
    frame = pd.DataFrame(rng.uniform(size=(900, 2)), columns=["a", "b"]).assign(w=rng.uniform(size=900))
    frame.loc[300:599, "w"] *= 100
    for start in 0, 300, 600:
        model.partial_fit(frame[start : start + 300], sample_weight="w")
    assert_allclose(model.covariance_, np.cov(frame[["a", "b"]].T, aweights=frame["w"]))


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (np.r_[1, 1, -1, np.ones(5997)], "not negative.*in row 2"),
        (np.r_[np.ones(5999), np.nan], "finite.*in row 5,999"),
        (np.full(6000, np.inf), "finite"),
        (np.zeros(6000), "zero for all rows"),
        (np.ones(5999), "6,000 rows and sample_weight has 5,999"),
        (np.ones((6000, 2)), "one number for each row"),
        ("w", "no column 'w'"),
    ],
)
def test_wrong_weights_are_refused(weights, words):
    with pytest.raises(ValueError, match=words):
        RobustCovariance().fit(CASE.X, sample_weight=weights)
