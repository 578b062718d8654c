"""The regression against planted lines, least squares and slow twins."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamrobust import RobustLinearRegression
from streamrobust._regression import bisquare, fit
from streamrobust._regression.design import Slots, Units


def planted(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, X.sum(1) + 3 + rng.standard_normal(n), rng


def least_squares(X, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]


def estimates(X, y, sample_weight=None, **options):
    return RobustLinearRegression(**options).fit(X, y, sample_weight).summary()["estimate"].to_numpy()


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([RobustLinearRegression()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["y", "x", "graded x", "x and y", "tight group", "huge", "another line"])
def test_a_fifth_of_bad_rows_moves_nothing(kind):
    X, y, rng = planted(2000, 6)
    bad = slice(400)
    if kind in ("y", "x and y"):
        y[bad] += 40
    if kind in ("x", "x and y"):
        X[bad, 0] -= 25
    if kind == "graded x":
        X[bad, 0] += 8 * 100 ** rng.random(400)
    if kind == "tight group":
        X[bad] = 1 + 0.1 * X[bad]
        y[bad] = 20
    if kind == "huge":
        X[bad, :2] = 1e300
    if kind == "another line":
        y[bad] = 30 - X[bad].sum(1)
    model = RobustLinearRegression().fit(X, y)
    assert_allclose(model.summary()["estimate"], least_squares(X[400:], y[400:]), atol=0.04)
    assert model.n_outliers_ == 400
    assert model.scale_ == pytest.approx(1, abs=0.05)


def test_wild_rows_that_lie_on_the_line_by_chance_do_not_shrink_the_errors():
    X, y, _ = planted(4000, 3)
    X[:400] *= 50
    errors = RobustLinearRegression().fit(X, y).summary()["std_error"]
    assert_allclose(errors, 1 / np.sqrt(0.95 * 3600), rtol=0.3)


def test_good_rows_of_high_leverage_count_and_are_no_outliers():
    X, y, _ = planted(1000, 1)
    X[:50] += 20
    y[:50] += 20
    model = RobustLinearRegression().fit(X, y)
    assert model.n_outliers_ == 0
    assert model.summary()["std_error"]["0"] < 0.7 / np.sqrt(950)


@pytest.mark.parametrize("law", ["standard_normal", "lognormal"])
def test_clean_rows_keep_the_efficiency_of_least_squares(law):
    """Least squares is efficient, so the variance of the difference is all that the fit loses."""
    losses = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = getattr(rng, law)(size=(500, 9))
        y = X.sum(1) + rng.standard_normal(500)
        gap = estimates(X, y) - least_squares(X, y)
        losses.append(np.sum((gap[0] + X @ gap[1:]) ** 2) / 10)
    assert 1 / (1 + np.mean(losses)) > 0.93


def test_the_errors_are_the_sandwich_of_the_bisquare_under_uneven_noise():
    X, _, rng = planted(5000, 2)
    y = X.sum(1) + rng.standard_normal(5000) * np.exp(X[:, 0] / 3)
    model = RobustLinearRegression().fit(X, y)
    terms = np.column_stack([np.ones(5000), X])
    residuals = y - model.predict(X)
    u = np.minimum(abs(residuals) / (4.685 * model.scale_), 1)
    psi = residuals * (1 - u**2) ** 2
    bread = np.linalg.inv(terms.T * ((1 - u**2) * (1 - 5 * u**2)) @ terms)
    errors = np.sqrt(np.diag(bread @ (terms.T * psi**2 @ terms) @ bread))
    table = model.summary()
    assert_allclose(table["std_error"], errors, rtol=0.01)
    assert_allclose(table["upper"] - table["estimate"], 1.96 * errors, rtol=0.01)
    assert (abs(bread @ (psi @ terms)) < 0.1 * errors).all()


def test_whole_weights_are_copies_and_fractions_are_ratios():
    X, y, rng = planted(600, 3)
    y[:50] += 20
    counts = rng.integers(0, 4, 600)
    weighted = RobustLinearRegression().fit(X, y, counts).summary()
    repeated = RobustLinearRegression().fit(X.repeat(counts, 0), y.repeat(counts)).summary()
    assert_allclose(weighted, repeated, atol=1e-4)
    plain = RobustLinearRegression().fit(X, y).summary()
    assert_allclose(RobustLinearRegression().fit(X, y, np.full(600, 1e-7)).summary(), plain, rtol=1e-5)


def test_bad_rows_beyond_max_contamination_are_told_of_and_a_higher_limit_drops_them():
    X, y, _ = planted(1000, 2)
    y[:350] += 50
    with pytest.warns(UserWarning, match="About 35% of the rows lie far"):
        assert RobustLinearRegression().fit(X, y).n_outliers_ <= 250
    assert_allclose(estimates(X, y, max_contamination=0.4), [3, 1, 1], atol=0.12)


@pytest.mark.parametrize("is_sampled", [False, True])
def test_rare_levels_and_columns_keep_their_effects(is_sampled, monkeypatch):
    if is_sampled:
        monkeypatch.setattr(fit, "SAMPLE_ROWS", 400)
    X, y, rng = planted(8000, 2)
    site = rng.choice(["b", "c"], 8000)
    site[100:106] = "a"  # the level that the others are set against
    site[200] = "d"
    sale = np.ones(8000)
    sale[300:310] = 2
    y += 40 * (site == "a") - 70 * (site == "d") + 25 * sale
    y[[100, 300, *range(1000, 1400)]] += 500
    frame = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "sale": sale, "site": site})
    model = RobustLinearRegression(categorical=["site"]).fit(frame, y)
    table = model.summary()
    assert list(table.index) == ["intercept", "u", "v", "sale", "site[b]", "site[c]", "site[d]"]
    assert (abs(table["estimate"] - [43, 1, 1, 25, -40, -40, -110]) < 3 * table["std_error"]).all()
    assert table["std_error"]["site[d]"] == pytest.approx(np.sqrt(1 + 1 / 5), rel=0.25)
    assert model.n_outliers_ == 402
    assert model.n_passes_ <= 4


def test_a_level_with_its_own_x_and_two_kinds_of_y_gets_the_effect_of_most_of_its_rows():
    X, y, _ = planted(2000, 1)
    X[:100] += 15
    y[:100] += 15
    X[:10] -= 15  # these look like the other levels' rows, once y has lost the level's median
    toll = np.arange(2000) < 100
    assert_allclose(estimates(np.column_stack([X, toll]), y), [3, 1, 0], atol=0.7)


def test_newtons_steps_reach_the_fit_of_all_rows(monkeypatch):
    X, y, _ = planted(20_000, 3)
    X[:2000] *= 50
    whole = RobustLinearRegression().fit(X, y)
    monkeypatch.setattr(fit, "SAMPLE_ROWS", 2000)
    stepped = RobustLinearRegression().fit(X, y)
    assert stepped.n_outliers_ == (abs(y - stepped.predict(X)) > 4.685 * stepped.scale_).sum()
    assert (abs(stepped.coef_ - whole.coef_) < 0.7 * whole.summary()["std_error"][1:]).all()
    assert_allclose(stepped.summary()["std_error"], whole.summary()["std_error"], rtol=0.05)


def test_many_small_levels_leave_the_scale_and_the_slope_right():
    X, y, rng = planted(900, 1)
    shop = np.arange(900) % 300
    y += 10 * rng.standard_normal(300)[shop]
    y[:40] += 60
    model = RobustLinearRegression(categorical=[1]).fit(np.column_stack([X, shop]), y)
    assert model.coef_[0] == pytest.approx(1, abs=0.15)
    assert model.scale_ == pytest.approx(1, abs=0.15)
    assert 40 <= model.n_outliers_ <= 44


def test_the_design_works_as_its_spelled_out_matrix():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, [3, 4], (50, 2))
    rows = np.column_stack([rng.standard_normal((50, 2)), codes, rng.standard_normal(50)])
    design = Units(Slots(2, (3, 4)), np.zeros(3), np.ones(3)).design(rows)
    full = np.column_stack([np.ones(50), rows[:, :2], np.eye(3)[codes[:, 0]], np.eye(4)[codes[:, 1]]])
    factors = rng.standard_normal(50)
    matrix = np.cov(rng.standard_normal((10, 20)))
    assert_allclose(design.gram(factors), full.T * factors @ full, atol=1e-12)
    assert_allclose(design.summed(factors), factors @ full, atol=1e-12)
    assert_allclose(design.quadratic(matrix), np.diag(full @ matrix @ full.T))
    assert_allclose(design.residuals(matrix[0]), rows[:, -1] - full @ matrix[0])


@pytest.mark.parametrize("breakdown", [0.01, 0.25, 0.5])
def test_the_m_scale_of_gaussian_noise_is_its_deviation(breakdown):
    cut = bisquare.cut_for(breakdown)
    inside = quad(lambda r: (1 - (r / cut) ** 2) ** 3 * norm.pdf(r), -cut, cut)[0]
    assert 1 - inside == pytest.approx(breakdown)
    noise = 3 * norm.ppf((np.arange(10_000) + 0.5) / 10_000)
    assert bisquare.m_scale(noise, np.ones(10_000), breakdown, 0.0, 1e-9) == pytest.approx(3, rel=1e-3)
