"""`power_transform=True`. The slow twin is an ordinary fit of the logarithms."""

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from streamrobust import PerCategory, RobustCovariance, load
from streamrobust._core.power import Power
from streamrobust._search.normalizing import fit_transform


def lognormal(n=4000, d=4, seed=0, common=1.0):
    rng = np.random.default_rng(seed)
    return np.exp(common * rng.standard_normal((n, 1)) + 0.3 * rng.standard_normal((n, d)))


def with_typos(X):
    X = X.copy()
    X[:40, 0] /= 30
    X[40:80, 1] *= -1
    X[80:120, 2] *= 30
    return X


def fit(X, sample_weight=None, **options):
    return RobustCovariance(power_transform=True, **options).fit(X, sample_weight=sample_weight)


CLEAN = lognormal()
X = with_typos(CLEAN)


@pytest.fixture(scope="module")
def model():
    return fit(X)


@pytest.mark.parametrize("exponent", [0, 0.25, 0.75])
@pytest.mark.parametrize("knee", [0.5, -0.5])
def test_a_power_is_box_and_coxs_beyond_its_knee(exponent, knee):
    power = Power(exponent, knee)
    values = np.sign(knee) * np.array([-1e300, -3, 0, 0.5, 0.6, 40, 1e300])
    expected = np.append(values[:4], knee * (1 + stats.boxcox(values[4:] / knee, exponent)))
    assert_allclose(power(values), expected)
    assert_allclose(power.inverse(expected), values)
    slopes = (power(values[4:] * (1 + 1e-6)) - expected[4:]) / (1e-6 * values[4:])
    assert_allclose(power.log_slopes(values), np.append(np.zeros(4), np.log(slopes)), atol=1e-5)
    assert not np.isfinite(power(np.array([np.nan, np.inf, -np.inf]))).any()


@pytest.mark.parametrize("share, value", [(0, 0), (0.2, 1e4), (0.2, -999), (0.2, 0), (0.1, 40)])
def test_no_minority_chooses_the_powers(share, value):
    rng = np.random.default_rng(0)
    z = rng.standard_normal(8000)
    rows = np.column_stack([np.exp(z), -np.exp(z), (3 + 0.8 * z) ** 2, z, 10 + z, rng.standard_t(3, 8000)])
    rows[: int(share * 8000)] = value * rng.uniform(1, 1.2, (int(share * 8000), 1))
    exponents = fit_transform(rows).exponents(6).tolist()
    assert exponents.pop(2) == pytest.approx(0.5, abs=0.25 * (share > 0.1))  # at most to the next step
    assert exponents == [0, 0, 1, 1, 1]


def test_typos_are_found_as_among_logarithms(model):
    assert (model.predict(X)[:120] == -1).all()
    assert model.n_outliers_ <= 125
    assert (RobustCovariance().fit(X).predict(X)[:40] == -1).mean() < 0.2
    twin = RobustCovariance().fit(np.log(CLEAN))
    ours = fit(CLEAN)
    assert_allclose(ours.dist_, twin.dist_, rtol=1e-6)
    assert_allclose(ours.mahalanobis(CLEAN), (ours.transform(CLEAN) ** 2).sum(1))
    assert ours.score(CLEAN) == pytest.approx(twin.score(np.log(CLEAN)) - np.log(CLEAN).sum(1).mean())
    assert np.mean(ours.p_values(lognormal(seed=1)) < 0.05) == pytest.approx(0.05, abs=0.015)


def test_what_users_read_is_in_their_units(model):
    kept = X[model.support_]
    assert_allclose(model.location_, kept.mean(0))
    assert_allclose(model.covariance_, np.cov(kept.T))
    assert_allclose(model.precision_, np.linalg.inv(np.cov(kept.T)))
    assert_allclose(model.correlation_, np.corrcoef(kept.T))
    worst = model.explain(X[:120]).groupby("row").first()
    cells = np.arange(120), np.arange(120) // 40
    assert_array_equal(worst["column"], cells[1])
    assert_array_equal(worst["value"], X[cells])
    assert np.median(abs(np.log(worst["expected"] / CLEAN[cells]))) < 0.3


def test_units_change_no_flag(model):
    units = np.array([1e-30, 1, -1e3, 1e40])
    scaled = fit(X * units)
    assert_array_equal(scaled.support_, model.support_)
    assert_allclose(scaled.location_, model.location_ * units)
    assert_array_equal(fit(X.astype("f4")).support_, model.support_)


def test_a_table_without_skew_gets_the_ordinary_fit():
    rows = np.log(CLEAN)
    assert_array_equal(fit(rows).score_samples(rows), RobustCovariance().fit(rows).score_samples(rows))


def test_honest_zeros_counts_and_flags_are_kept():
    rng = np.random.default_rng(0)
    amounts = [rng.lognormal(2, 1, 4000) * (rng.random(4000) < share) for share in (0.99, 0.9, 0.5, 0.05)]
    counts = [rng.poisson(1, 4000), rng.negative_binomial(1, 0.05, 4000), rng.random(4000) < 0.1]
    rows = np.column_stack([*amounts, *counts, CLEAN[:, 0] - 0.5, np.full(4000, 7.0)])
    with pytest.warns(UserWarning, match="are constant"):
        fitted = fit(rows)
    assert (fitted.powers_ < 1).tolist() == [True, True, True, True, False, True, False, True, False]
    assert fitted.n_outliers_ <= 10


@pytest.mark.parametrize("flag_cells", [False, True])
def test_gaps_and_bad_cells(flag_cells):
    rows = X if flag_cells else CLEAN
    gaps = np.random.default_rng(1).random(rows.shape) < 0.3 * (rows[:, [3]] > 1)  # more among large values
    gaps[:120] = gaps[:, 3] = False
    gappy = np.where(gaps, np.nan, rows)
    fitted = fit(gappy, nan_policy="use", flag_cells=flag_cells)
    assert_allclose(fitted.location_, CLEAN.mean(0), rtol=0.03)
    assert_allclose(fitted.covariance_, np.cov(CLEAN.T), rtol=0.15)
    filled = fitted.impute(gappy)
    if flag_cells:
        gaps |= fitted.bad_cells(gappy)
        assert gaps[rows != CLEAN].all()
    assert_array_equal(filled[~gaps], rows[~gaps])
    assert np.median(abs(np.log(filled / CLEAN))[gaps]) < 0.3


def test_weights_count_in_the_estimates():
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    fitted = fit(X, weights)
    assert (fitted.predict(X)[:120] == -1).all()
    assert_allclose(fitted.location_, np.average(X, 0, weights * fitted.support_))


def test_a_saved_model_goes_on_with_the_first_parts_transform(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    for method in "score_samples", "transform", "p_values":
        assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    later = with_typos(lognormal(seed=1))
    loaded.partial_fit(later)
    assert loaded._fitted.model.transform == model._fitted.model.transform
    kept = np.vstack([X[model.support_], later[120:]])
    assert loaded.n_outliers_ == 8000 - len(kept)
    assert_allclose(loaded.covariance_, np.cov(kept.T))
    with pytest.warns(match="stand apart from the earlier"):
        loaded.partial_fit(-later)
    assert_allclose(loaded.location_, kept.mean(0))
    with pytest.raises(ValueError, match="cannot change power_transform"):
        loaded.set_params(power_transform=False).partial_fit(later)


def test_odd_batches_are_found_on_the_transformed_scale():
    rows = CLEAN.copy()
    rows[400:500, 0] /= 2
    fitted = fit(rows, batch_size=100)
    assert np.flatnonzero(fitted.batches_["odd"]).tolist() == [4]
    assert_allclose(fitted.location_, rows[fitted.support_].mean(0))
    assert fitted.compare(rows[300:600])["odd"].tolist() == [False, True, False]


def test_each_category_has_its_own_transform():
    frame = pd.DataFrame(np.vstack([X, np.log(CLEAN)]), columns=list("abcd")).assign(
        site=np.repeat([0, 1], 4000)
    )
    fitted = PerCategory(RobustCovariance(power_transform=True), by="site").fit(frame)
    assert [one.powers_.tolist() for one in fitted.models_.values()] == [[0] * 4, [1] * 4]
    assert (fitted.predict(frame)[:120] == -1).all()


def test_a_wide_table_is_shrunk_in_its_own_units(tmp_path):
    rows = lognormal(200, 250, common=0.8) * np.geomspace(1e-3, 1e3, 250)
    rows[:5, :50] /= 30
    fitted = fit(rows)
    assert np.flatnonzero(~fitted.support_).tolist() == [0, 1, 2, 3, 4]
    assert_allclose(fitted.location_, rows[fitted.support_].mean(0))
    assert_allclose(fitted.covariance_.diagonal(), rows[fitted.support_].var(0, ddof=1), rtol=0.05)
    fitted.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.mahalanobis(rows), fitted.mahalanobis(rows))
    assert_array_equal(loaded.partial_fit(rows).covariance_, fitted.partial_fit(rows).covariance_)


@pytest.mark.parametrize("sample_size", [2000, 0])
def test_a_store_is_fitted_and_resumed(sample_size, tmp_path):
    rows = with_typos(lognormal(20_000))
    store = zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=(2500, 4))
    first, resumed = (fit(store, sample_size=sample_size, checkpoint=tmp_path / "kept") for _ in range(2))
    kept = first.predict(rows) == 1
    assert not kept[:120].any()
    assert kept[120:].mean() > 0.999
    assert_allclose(first.covariance_, np.cov(rows[kept].T))
    assert_array_equal(resumed.covariance_, first.covariance_)
    assert first.n_passes_ == 2 or sample_size == 0


def test_the_report_suggests_the_transform_and_tells_of_it(model, tmp_path):
    pages = []
    for number, (fitted, rows) in enumerate(
        [(model, X), (RobustCovariance().fit(X), X), (RobustCovariance().fit(np.log(CLEAN)), np.log(CLEAN))]
    ):
        fitted.report(rows, tmp_path / f"{number}.html")
        pages.append((tmp_path / f"{number}.html").read_text())
    assert ["power_transform=True" in page for page in pages] == [False, True, False]
    assert ["by a power or a logarithm" in page for page in pages] == [True, False, False]


def test_a_mean_of_zero_is_refused():
    with pytest.raises(ValueError, match="Leave out one of the two"):
        fit(X, assume_centered=True)
