"""Tables as analysts bring them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from streamrobust import RobustLinearRegression

RNG = np.random.default_rng(0)
X = RNG.standard_normal((300, 2))
NOISE = RNG.standard_normal(300)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": RNG.choice(["north", "east", "west"], 300)})
Y = X @ [2, -1] + 5 * (FRAME["site"] == "west").to_numpy() + NOISE


def fitted(X=FRAME, y=Y, **options):
    return RobustLinearRegression(**{"categorical": ["site"], **options}).fit(X, y)


def test_rows_with_gaps_are_left_out_and_so_is_a_level_that_only_they_have():
    frame = FRAME.copy()
    frame.loc[:4, "a"] = np.inf
    frame.loc[:1, "site"] = "centre"
    frame.loc[5:6, "site"] = None
    y = np.where(np.arange(300) == 7, np.nan, Y)
    with pytest.warns(UserWarning, match=r"8 of 300 rows.*'a' \(5\), 'site' \(2\), 'y' \(1\)"):
        model = fitted(frame, y)
    assert model.n_missing_ == 8
    pd.testing.assert_frame_equal(model.summary(), fitted(FRAME[8:], Y[8:]).summary(), atol=1e-5)
    with pytest.warns(UserWarning, match="no row with the levels 'centre' of 'site'.* 2 rows are NaN"):
        assert np.flatnonzero(np.isnan(model.predict(frame))).tolist() == list(range(7))


@pytest.mark.parametrize("kind", [str, "category"])
def test_text_is_fitted_only_if_listed(kind):
    frame = FRAME.astype({"site": kind})
    with pytest.warns(UserWarning, match="left out: 'site'. To fit their levels, list them in categorical"):
        assert len(fitted(frame, categorical=None).coef_) == 2
    assert_allclose(fitted(frame).coef_, [2, -1, 0, 5], atol=0.3)


def test_dependent_terms_are_named_and_change_no_prediction():
    frame = FRAME.assign(total=FRAME["a"] + FRAME["b"], one=7.0, region=FRAME["site"] == "west")
    with pytest.warns(
        UserWarning, match=r"The terms 'total', 'one', 'region\[True\]' are constant or depend"
    ):
        model = fitted(frame, categorical=["site", "region"])
    assert model.summary().isna().all(axis=1).tolist() == [False] * 3 + [True] * 2 + [False] * 2 + [True]
    assert_allclose(model.predict(frame), fitted().predict(FRAME), atol=1e-2)


def test_without_an_intercept_the_first_category_has_all_its_levels():
    model = fitted(fit_intercept=False)
    assert list(model.summary().index) == ["a", "b", "site[east]", "site[north]", "site[west]"]
    assert model.intercept_ == 0
    assert_allclose(model.predict(FRAME), fitted().predict(FRAME), atol=1e-3)
    through_zero = RobustLinearRegression(fit_intercept=False).fit(X + 4, (X + 4) @ [2, -1] + NOISE)
    assert_allclose(through_zero.coef_, [2, -1], atol=0.15)


@pytest.mark.parametrize("slopes", [[2, -1], [0, 0]], ids=["exact", "constant"])
@pytest.mark.parametrize("n_bad", [0, 50])
def test_an_exact_fit_has_no_scale_and_flags_all_other_rows(slopes, n_bad):
    y = X @ slopes + 0.1
    y[:n_bad] += 1e-3 * 1e9 ** RNG.random(n_bad)
    with pytest.warns(UserWarning, match="exactly on the line"):
        model = RobustLinearRegression().fit(X, y)
    assert_allclose(model.summary()[["lower", "upper"]].T, [[0.1, *slopes]] * 2, atol=1e-10)
    assert (model.scale_, model.n_outliers_) == (0, n_bad)


@pytest.mark.parametrize(
    "y", [(0.3 * X[:, 0] + 0.3 * NOISE).round(), RNG.poisson(0.25 + 0.2 * np.sign(X[:, 0]))]
)
def test_a_coarse_target_is_no_exact_fit(y):
    model = RobustLinearRegression().fit(X, np.where(np.arange(300) < 10, 99, y))
    assert model.coef_[0] == pytest.approx(np.polyfit(X[:, 0], y, 1)[0], rel=0.5)
    assert 10 <= model.n_outliers_ <= 12


def test_a_table_without_names_must_keep_its_layout(tmp_path):
    rows = np.column_stack([Y, X[:, 0], FRAME["site"] == "west", X[:, 1]])
    with pytest.raises(ValueError, match="knows its columns by position"):
        RobustLinearRegression(categorical=[2]).fit(rows, "0").predict(rows[:, 1:])
    RobustLinearRegression().fit(rows, "0").report(rows[:, 1:], tmp_path / "r.html")
    assert "no residuals are shown" in (tmp_path / "r.html").read_text()


def test_a_target_that_is_mostly_zero_is_not_fitted_by_zero():
    y = np.maximum(X[:, 0] - 0.3, 0)
    with pytest.warns(UserWarning, match="raise max_contamination"):
        model = RobustLinearRegression().fit(X, y)
    assert model.coef_[0] > 0.1
    assert model.n_outliers_ <= 75


@pytest.mark.parametrize(
    ("offset", "x_unit", "y_unit"), [(1e12, 1, 1), (0, 1e200, 1e200), (5, 1e-150, 1e100)]
)
def test_offsets_and_units_change_nothing(offset, x_unit, y_unit):
    y = X @ [2, -1] + NOISE
    plain = RobustLinearRegression().fit(X, y)
    moved = RobustLinearRegression().fit((X + offset) * x_unit, (y + offset) * y_unit)
    assert_allclose(moved.summary()[1:] * (x_unit / y_unit), plain.summary()[1:], rtol=1e-3)
    assert_allclose(moved.predict((X + offset) * x_unit) / y_unit - offset, plain.predict(X), atol=1e-3)


@pytest.mark.parametrize(("n_rows", "message"), [(8, "no more rows than terms"), (15, "fewer than two rows")])
def test_too_few_rows_are_told_of(n_rows, message):
    wide = np.random.default_rng(1).standard_normal((n_rows, 10))
    with pytest.warns(UserWarning) as caught:
        model = RobustLinearRegression().fit(wide, NOISE[:n_rows])
    assert any(message in str(warning.message) for warning in caught)
    assert model.summary()["std_error"].isna().all() == (n_rows == 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted(FRAME.assign(site=np.arange(300))), "300 distinct values, so it may be an id"),
        (lambda: fitted(categorical=["site", "town"]), "no column 'town'"),
        (lambda: fitted(categorical=[1.5]), "categorical must be"),
        (lambda: fitted(max_contamination=0.5), "max_contamination must be"),
        (lambda: fitted(y="price"), "no column 'price'"),
        (lambda: fitted(y="site"), "only one of y"),
        (lambda: fitted(y=Y[1:]), "X has 300 rows and y has 299"),
        (lambda: fitted(y=Y * np.nan), r"Only 0 sample.*'y' \(300\)"),
        (lambda: fitted(FRAME[["a", "site"]], "a"), "needs a numeric column"),
        (lambda: fitted(FRAME.assign(site=np.arange(300) // 2), memory_limit="2MB"), "for 153 terms"),
        (lambda: fitted().fit(FRAME, Y, -np.ones(300)), "not negative"),
        (lambda: fitted().predict(FRAME[["a", "b"]]), "no column 'site'"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
