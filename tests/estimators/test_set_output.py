"""`transform` follows `set_output`, and options that are set after the fit take effect."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from streamrobust import PerCategory, RobustCovariance, RobustPCA, load

X = np.column_stack([np.random.default_rng(0).standard_normal((600, 3)), np.arange(600) % 2])
FRAME = pd.DataFrame(X, np.arange(600) + 7, ["a", "b", "c", "site"])
CONTAINERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame}
ESTIMATORS = {
    "covariance": (RobustCovariance(), list(FRAME)),
    "pca": (RobustPCA(2), ["robustpca0", "robustpca1"]),
    "categories": (PerCategory(RobustCovariance(), by="site"), ["a", "b", "c"]),
}


@pytest.mark.parametrize("library", CONTAINERS)
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_any_input_gives_the_frame_that_was_asked_for(kind, library, tmp_path):
    estimator, names = ESTIMATORS[kind]
    expected = clone(estimator).fit(FRAME).transform(FRAME)
    assert isinstance(expected, np.ndarray)
    FRAME.to_parquet(tmp_path / "x.parquet")
    model = clone(clone(estimator).set_output(transform=library))
    results = [model.fit_transform(FRAME)]
    results += [model.transform(data) for data in (FRAME, pl.from_pandas(FRAME), tmp_path / "x.parquet")]
    with config_context(transform_output=library):
        results.append(clone(estimator).fit(FRAME).transform(FRAME))
    for result in results:
        assert isinstance(result, CONTAINERS[library])
        assert list(result.columns) == names
        assert_allclose(result.to_numpy(), expected)
    if library == "pandas":
        assert results[1].index.equals(FRAME.index)


@pytest.mark.parametrize("library", CONTAINERS)
def test_arrays_and_images_give_frames(library):
    sites = PerCategory(RobustCovariance(), by=3).set_output(transform=library).fit(X)
    assert list(sites.transform(X).columns) == ["x0", "x1", "x2"]
    model = RobustCovariance().fit(X[:, :3])
    expected = model.transform(X[:, :3])
    assert isinstance(model.transform(da.from_array(X[:, :3])), da.Array)
    model.set_output(transform=library)
    for data in X[:, :3], da.from_array(X[:, :3]), X[:, :3].reshape(20, 30, 3):
        assert_allclose(model.transform(data).to_numpy(), expected)


def test_a_pipeline_names_the_columns_without_the_category():
    steps = make_pipeline(StandardScaler(), PerCategory(RobustCovariance(), by="site"))
    result = steps.set_output(transform="pandas").fit_transform(FRAME)
    assert list(result) == list(steps.get_feature_names_out()) == ["a", "b", "c"]


def test_a_rate_that_is_set_after_the_fit_reaches_every_category(tmp_path):
    expected = PerCategory(RobustCovariance(false_alarm_rate=0.2), by="site").fit(FRAME).predict(FRAME)
    assert 0.1 < (expected == -1).mean() < 0.3
    sites = PerCategory(RobustCovariance(), by="site")
    with pytest.raises(NotFittedError):
        sites.predict(FRAME)
    sites.fit(FRAME).set_params(estimator__false_alarm_rate=0.2).save(tmp_path / "m")
    for model in sites, load(tmp_path / "m"):
        assert_array_equal(model.predict(FRAME), expected)
        assert_array_equal(model.decision_function(FRAME) < 0, expected == -1)
        model.estimator.false_alarm_rate = None
        assert (model.predict(FRAME) == -1).sum() == model.n_outliers_


def test_a_rate_that_is_set_after_the_fit_reaches_the_detector_of_a_pca():
    model = RobustPCA(2).fit(X[:, :3]).set_params(false_alarm_rate=0.2)
    assert 0.1 < (model.detector_.predict(X[:, :3]) == -1).mean() < 0.3
