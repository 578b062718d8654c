import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted, planted
from scipy.linalg import sqrtm
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamrobust import RobustCovariance

ROW_METHODS = "mahalanobis", "score_samples", "decision_function", "predict", "transform", "p_values"


def test_the_methods_agree_with_their_formulas(spike, fitted):
    centred, precision = spike.X - fitted.location_, np.linalg.inv(fitted.covariance_)
    assert_allclose(fitted.get_precision(), precision, atol=1e-10)
    assert_allclose(fitted.mahalanobis(spike.X), np.einsum("ni,ij,nj->n", centred, precision, centred))
    assert_allclose(fitted.transform(spike.X), centred @ sqrtm(precision), atol=1e-9)
    density = multivariate_normal(fitted.location_, fitted.covariance_)
    assert fitted.score(spike.X) == pytest.approx(density.logpdf(spike.X).mean())
    assert fitted.error_norm(fitted.covariance_ + 2 * np.eye(20)) == pytest.approx(4)


def test_the_correlation_is_that_of_the_honest_rows(spike, fitted):
    deviations = np.sqrt(np.diag(fitted.covariance_))
    assert_allclose(fitted.correlation_ * np.outer(deviations, deviations), fitted.covariance_)
    assert_allclose(fitted.correlation_, np.corrcoef(spike.X[~spike.bad].T), atol=0.01)


def test_a_constant_column_is_correlated_with_no_other():
    x = np.random.default_rng(0).standard_normal(500)
    with pytest.warns(UserWarning, match="has rank 1 of 3"):
        model = RobustCovariance().fit(np.column_stack([x, np.full(500, 0.1), -3 * x]))
    assert_allclose(model.correlation_, [[1, 0, -1], [0, 1, 0], [-1, 0, 1]], atol=1e-12)


def test_flags_scores_and_counts_agree(spike, fitted):
    decision = fitted.decision_function(spike.X)
    assert_array_equal(decision, fitted.score_samples(spike.X) - fitted.offset_)
    assert_array_equal(fitted.predict(spike.X), np.where(decision < 0, -1, 1))
    assert_array_equal(RobustCovariance(random_state=0).fit_predict(spike.X), fitted.predict(spike.X))
    assert_array_equal(fitted.support_, decision >= 0)
    assert_array_equal(fitted.dist_, fitted.mahalanobis(spike.X))
    assert (fitted.n_samples_, fitted.n_outliers_, fitted.n_missing_) == (10_000, (decision < 0).sum(), 0)


@pytest.mark.parametrize("method", ROW_METHODS)
def test_results_are_lazy_for_data_on_disk(method, spike, fitted, tmp_path):
    array, passes = counted(spike.X, (999, 7))
    np.save(tmp_path / "x.npy", spike.X)
    expected = getattr(fitted, method)(spike.X)
    assert isinstance(expected, np.ndarray)
    for data in (
        array,
        tmp_path / "x.npy",
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        da.from_array(spike.X, 3000),
    ):
        result = getattr(fitted, method)(data)
        assert isinstance(result, da.Array)
        assert data is not array or passes() == 0
        assert_allclose(result.compute(), expected, atol=1e-9)
    assert getattr(fitted, method)(spike.X[:0]).shape == (0, *expected.shape[1:])


def test_a_refit_from_disk_keeps_nothing_for_each_row(spike):
    frame = pd.DataFrame(spike.X).add_prefix("c")
    model = RobustCovariance(random_state=0).fit(frame).fit(counted(spike.X, (999, 20))[0])
    assert not {"support_", "dist_", "feature_names_in_"} & set(vars(model))
    fewer = RobustCovariance(random_state=0).fit(counted(spike.X[::4], (999, 20))[0])
    assert len(pickle.dumps(model)) - len(pickle.dumps(fewer)) < len(spike.X)  # not a byte for each row


def test_columns_must_match_the_fit(spike):
    frame = pd.DataFrame(spike.X[:500, :3], columns=["a", "b", "c"])
    model = RobustCovariance(random_state=0).fit(frame)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a", "c"]])
    with pytest.raises(ValueError, match=r"X has 20 features, but .* expecting 3"):
        model.predict(spike.X)


@pytest.mark.parametrize("sample_size", ["auto", 2000, 0])
def test_incomplete_rows_are_left_out_counted_and_score_nan(sample_size, spike):
    X = spike.X.copy()
    X[:9000:30, 3], X[1, 0], X[2] = np.nan, np.inf, -np.inf
    gaps = ~np.isfinite(X).all(1)
    with pytest.warns(UserWarning, match="302 of 10,000 rows hold NaN") as caught:
        model = RobustCovariance(sample_size=sample_size, random_state=0).fit(X)
    assert len(caught) == 1
    assert (model.n_samples_, model.n_missing_) == (10_000, 302)
    assert model.n_outliers_ == (~model.support_ & ~gaps).sum()
    assert spike.excess(model.covariance_) < 1.08
    assert (model.predict(X)[gaps] == -1).all()
    for method in "mahalanobis", "score_samples", "decision_function", "transform", "p_values":
        assert (gaps == np.isnan(getattr(model, method)(X)).T).all()
    assert model.score(X) == pytest.approx(model.score(X[~gaps]))
    with pytest.raises(ValueError, match="302 of 10,000 rows hold NaN"):
        RobustCovariance(nan_policy="raise").fit(X)


def test_a_few_complete_rows_among_many_are_enough():
    X = np.full((300_000, 4), np.nan)
    X[::1000] = np.random.default_rng(0).standard_normal((300, 4))
    with pytest.warns(UserWarning, match="299,700 of"):
        model = RobustCovariance(sample_size=1000, random_state=0).fit(X)
    assert_allclose(model.covariance_, np.cov(X[model.support_].T), atol=1e-9)
    assert model.support_.sum() >= 297
    with pytest.raises(ValueError, match="Only 0 of 999 rows are free"):
        model.fit(X[1:1000])


@pytest.mark.parametrize("sample_size", ["auto", 3000, 0])
@pytest.mark.parametrize("model", ["auto", "gaussian"])
@pytest.mark.parametrize("kind", ["scatter 20", "spike 4", "mean"])
def test_reaching_max_contamination_is_told_and_obeyed(kind, model, sample_size):
    case = planted(kind)
    with pytest.warns(
        ConvergenceWarning, match=r"max_contamination=0\.05: (9|10)\.\d+% of the rows stand apart"
    ):
        fit = RobustCovariance(
            max_contamination=0.05, model=model, sample_size=sample_size, random_state=0
        ).fit(case.X)
    assert not fit.converged_
    assert fit.n_outliers_ == (fit.predict(case.X) == -1).sum() <= 500
    assert fit.n_outliers_ > 450 or kind != "scatter 20"


def test_a_bound_equal_to_the_true_share_still_gives_a_good_fit(spike):
    with pytest.warns(ConvergenceWarning, match="max_contamination"):
        model = RobustCovariance(max_contamination=0.1, random_state=0).fit(spike.X)
    assert model.n_outliers_ <= 1000
    assert spike.excess(model.covariance_) < 1.1


@pytest.mark.parametrize("sample_size", [0, 500])
@pytest.mark.parametrize("max_passes", [2, 3, 5, 9])
def test_reaching_max_passes_is_told_and_obeyed(max_passes, sample_size, spike):
    array, passes = counted(spike.X, (2500, 20))
    with pytest.warns(ConvergenceWarning, match=f"max_passes={max_passes}"):
        model = RobustCovariance(max_passes=max_passes, sample_size=sample_size, random_state=0).fit(array)
    assert not model.converged_
    assert model.n_passes_ == passes() <= max_passes
    assert spike.excess(model.covariance_) < 1.05 * spike.excess(np.cov(spike.X.T))


def test_a_wrongly_assumed_gaussian_is_told():
    X = np.random.default_rng(0).lognormal(size=(5000, 10))
    with pytest.warns(ConvergenceWarning) as caught:
        model = RobustCovariance(model="gaussian", random_state=0).fit(X)
    assert any("not Gaussian" in str(warning.message) for warning in caught)
    assert not model.converged_


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "max_contamination": [0, 0.5, -1, "auto", np.nan, None],
        "model": ["normal", None, np.zeros(2)],
        "min_separation": [0, -1, np.inf, np.nan, None, "far", "3", True],
        "false_alarm_rate": [0, 1, -0.1, 5, np.nan, "auto", True, [0.1]],
        "assume_centered": ["yes", None],
        "sample_size": [-1, 0.5, "all", True],
        "max_passes": [0, 1, 2.5, None],
        "nan_policy": ["propagate"],
        "memory_limit": ["much", 0, "1kB"],
        "progress": ["yes"],
        "random_state": [-1, 0.5, "seed"],
    }.items(),
)
def test_bad_options_are_refused_before_any_pass(name, values, spike):
    array, passes = counted(spike.X, (2500, 20))
    for value in values:
        for data in array, (lazy := da.from_zarr(array))[lazy[:, 0] > 0]:
            with pytest.raises(ValueError, match=name):
                RobustCovariance(**{name: value}).fit(data)
    assert passes() == 0


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((0, 3), {}, "0 sample"),
        ((1, 5), {}, "two rows or more"),
        ((10**6, 3000), {}, r"too little for 3,000 columns\. Set it to '\d+MB'"),
        ((10**9, 50), {"sample_size": 10**8}, "too little for sample_size"),
    ],
)
def test_impossible_sizes_are_refused(shape, options, words):
    array = zarr.create_array({}, shape=shape, chunks=(1000, shape[1]), dtype="f4")
    with pytest.raises(ValueError, match=words):
        RobustCovariance(**options).fit(array)


@pytest.mark.parametrize("method", [*ROW_METHODS, "score", "save", "error_norm"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(RobustCovariance(), method)(np.eye(2))


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), ("auto", False)])
def test_the_bar_goes_to_standard_error_when_asked_for(progress, shown, spike, capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    RobustCovariance(progress=progress).fit(spike.X[:500])
    out, err = capsys.readouterr()
    assert (out, "100%" in err, bool(err)) == ("", shown, shown)


DEMAND_FLAGS_ON_CLEAN_DATA = dict.fromkeys(
    ["check_outliers_train", "check_outliers_fit_predict"], "clean data gets no flags"
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([RobustCovariance()], expected_failed_checks=lambda _: DEMAND_FLAGS_ON_CLEAN_DATA)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
