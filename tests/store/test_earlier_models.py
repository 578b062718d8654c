"""A model of each stored format, with the answers that it gave when it was stored."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust import load

FIXTURES = Path(__file__).parent.parent / "fixtures"
# The last two models were fitted to 2,000 heavy-tailed rows, with 100 of them moved to the second of these
# rows and 200 to the third.
ROWS = [[0, 0, 0], [30, 0, 0], [0, 0, -12], [0, 4, 0], [0, 90, 0]]


@pytest.fixture
def format_1():
    return load(FIXTURES / "covariance-v1-ranked.zarr")


def test_format_1_still_opens():
    """It was fitted to white rows in four columns, with a tenth of them at ±4 in the first."""
    model = load(FIXTURES / "covariance-v1.zarr")
    assert (model.n_samples_, model.n_outliers_, model.model_) == (5000, 501, "gaussian")
    assert_allclose(model.covariance_, np.eye(4), atol=0.06)
    assert_allclose(model.correlation_, np.eye(4), atol=0.06)
    rows = [[0, 0, 0, 0], [4, 0, 0, 0], [0, 4, 0, 0], [0, 9, 0, 0]]
    assert model.predict(rows).tolist() == [1, -1, 1, -1]
    assert_allclose(model.score_samples(rows), [-3.3e-05, -1.300314, -0.667027, -3.393854], atol=1e-6)


def test_format_1_still_ranks_its_kept_rows(format_1):
    assert (format_1.feature_names_in_.tolist(), format_1.offset_) == (["a", "b", "débit"], -1)
    assert format_1.predict(ROWS).tolist() == [1, -1, -1, 1, -1]
    assert_allclose(
        format_1.score_samples(ROWS), [-8.6e-5, -4.737237, -2.620973, -0.24639, -39.674304], atol=1e-6
    )


def test_format_2_still_opens():
    model = load(FIXTURES / "covariance-v2.zarr")
    assert (model.min_separation, model.false_alarm_rate, model.n_outliers_) == (20, 0.01, 100)
    assert model.offset_ == pytest.approx(-0.464634)
    assert model.predict(ROWS).tolist() == [1, -1, 1, 1, -1]
    assert_allclose(
        model.score_samples(ROWS), [-0.00021, -2.184156, -0.451901, -0.298669, -9.787559], atol=1e-6
    )
    assert_allclose(model.p_values(ROWS), [1, 0, 0.059474, 0.131579, 0], atol=1e-6)
    found = [(c.n_rows, c.share, round(c.separation, 1), c.columns, c.dropped) for c in model.clusters_]
    assert found == [(100, 0.05, 27.5, ["a"], True), (205, 0.1025, 11.7, ["débit"], False)]
    assert [np.flatnonzero(c.contains(ROWS[:4])).tolist() for c in model.clusters_] == [[1], [2]]


def test_format_3_still_opens():
    """It was fitted to three correlated columns, with bad cells in the second and gaps in the third."""
    model, rows = load(FIXTURES / "covariance-v3.zarr"), [[2, 30, 2], [2, 2, np.nan], [30, -30, 30]]
    assert (model.nan_policy, model.flag_cells, model.n_bad_cells_) == ("use", True, 100)
    assert_allclose(model.score_samples(rows), [-0.262739, -0.261708, -768.344274], atol=1e-6)
    assert_allclose(model.impute(rows), [[2, 1.8548, 2], [2, 2, 1.8494], rows[2]], atol=1e-4)
    assert np.argwhere(model.bad_cells(rows)).tolist() == [[0, 1]]
    assert (len(model.batches_), model.compare(np.ones((100, 3)))["odd"][0]) == (20, True)
    assert_allclose(
        model.partial_fit(np.ones((4, 3))).location_, [-0.005453, -0.019243, -0.035742], atol=1e-5
    )


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, path: model.clusters_,
        lambda model, path: model.p_values(ROWS),
        lambda model, path: model.set_params(false_alarm_rate=0.01).predict(ROWS),
        lambda model, path: model.set_params(false_alarm_rate=0.01).save(path),
        lambda model, path: model.set_params(false_alarm_rate=0.01).report(ROWS, path),
    ],
)
def test_format_1_needs_a_refit_for_what_it_lacks(ask, format_1, tmp_path):
    with pytest.raises(ValueError, match="needs a refit"):
        ask(format_1, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_refit_gives_what_format_1_lacks(format_1, tmp_path):
    assert not hasattr(format_1, "clusters_")
    format_1.fit(np.random.default_rng(0).standard_normal((300, 3))).save(tmp_path)
    assert load(tmp_path).clusters_ == []


@pytest.mark.parametrize("name", ["covariance-v1-ranked.zarr", "covariance-v2.zarr"])
def test_a_model_is_saved_again_in_its_own_format(name, tmp_path):
    model = load(FIXTURES / name)
    model.save(tmp_path / name)
    before, after = (
        json.loads((folder / name / "zarr.json").read_bytes()) for folder in (FIXTURES, tmp_path)
    )
    assert after["attributes"] == before["attributes"]
    assert_array_equal(load(tmp_path / name).score_samples(ROWS), model.score_samples(ROWS))
