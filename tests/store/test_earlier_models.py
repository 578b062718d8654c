"""A model of each stored format, with the answers that it gave when it was stored.

The answers stand in the tests, or in `answers.json`. Never write a fixture again once its format is released.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose

from streamrobust import load
from streamrobust._store.document import VERSIONS

FIXTURES = Path(__file__).parent.parent / "fixtures"
ANSWERS = json.loads((FIXTURES / "answers.json").read_text())
MODELS = sorted(
    path.stem
    for kind in ("covariance", "pca", "categories", "network", "monitor", "regression")
    for path in FIXTURES.glob(f"{kind}-*")
)
# covariance-v1-ranked and covariance-v2 were fitted to 2,000 heavy-tailed rows, with 100 of them moved to the
# second of these rows and 200 to the third.
ROWS = [[0, 0, 0], [30, 0, 0], [0, 0, -12], [0, 4, 0], [0, 90, 0]]


@pytest.fixture(params=["as stored", "saved again"])
def open_fixture(request, tmp_path_factory):
    """Each test holds for the stored model, and for that model once it is saved in the present format."""

    def opened(name):
        model = load(FIXTURES / f"{name}.zarr")
        if request.param == "as stored":
            return model
        folder = tmp_path_factory.mktemp(name)
        model.save(folder)
        return load(folder)

    return opened


@pytest.fixture
def format_1(open_fixture):
    return open_fixture("covariance-v1-ranked")


def attributes_of(path):
    return dict(zarr.open_group(path, mode="r").attrs)


def keys_of(value):
    """The keys of nested attributes, without the values."""
    if isinstance(value, list):
        return [keys_of(entry) for entry in value if isinstance(entry, dict)]
    if isinstance(value, dict):
        return {key: keys_of(entry) for key, entry in value.items() if key != "params"}
    return None


def test_every_format_has_a_fixture():
    stored = [attributes_of(FIXTURES / f"{name}.zarr") for name in MODELS]
    formats = {(kind, version) for kind, present in VERSIONS.items() for version in range(1, present + 1)}
    assert {(attributes["streamrobust"], attributes["format_version"]) for attributes in stored} == formats


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_saved_again_in_the_present_format(name, tmp_path):
    load(FIXTURES / f"{name}.zarr").save(tmp_path)
    attributes = attributes_of(tmp_path)
    assert attributes["format_version"] == VERSIONS[attributes["streamrobust"]]


@pytest.mark.parametrize(
    "name", ["covariance-v4", "pca-v2", "categories-v2", "network-v3", "monitor-v1", "regression-v1"]
)
def test_no_key_changes_within_a_format(name, tmp_path):
    load(FIXTURES / f"{name}.zarr").save(tmp_path)
    stored = attributes_of(FIXTURES / f"{name}.zarr")
    written = attributes_of(tmp_path)
    assert keys_of(written) == keys_of(stored)
    assert set(written["arrays"]) == set(stored["arrays"])


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_answers_as_it_did(name, open_fixture):
    model = open_fixture(name)
    answers = dict(ANSWERS[name])
    rows = np.array(answers.pop("rows"), float)
    for method, expected in answers.items():
        assert_allclose(getattr(model, method)(rows), expected, rtol=1e-6, err_msg=method)


def test_a_wide_model_of_format_3_keeps_its_scale_in_an_update(open_fixture):
    """The stored model would give these scores after the update under its own release."""
    rows = np.array(ANSWERS["covariance-v3-wide"]["rows"])
    model = open_fixture("covariance-v3-wide").partial_fit(rows[:2])
    assert_allclose(model.score_samples(rows), [-0.160359, -0.231699, -28.850466], rtol=0.2)


def test_format_1_still_opens(open_fixture):
    """It was fitted to white rows in four columns, with a tenth of them at ±4 in the first."""
    model = open_fixture("covariance-v1")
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


def test_format_2_still_opens(open_fixture):
    model = open_fixture("covariance-v2")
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


def test_format_3_still_opens(open_fixture):
    """It was fitted to three correlated columns, with bad cells in the second and gaps in the third."""
    model = open_fixture("covariance-v3")
    rows = [[2, 30, 2], [2, 2, np.nan], [30, -30, 30]]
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


@pytest.mark.parametrize("name", ["covariance-v1-ranked", "covariance-v2"])
@pytest.mark.parametrize("method", ["partial_fit", "compare"])
def test_formats_1_and_2_need_a_refit_for_updates_and_batches(name, method, open_fixture):
    with pytest.raises(ValueError, match="needs a refit"):
        getattr(open_fixture(name), method)(ROWS)


def test_an_earlier_network_answers_as_it_did(open_fixture):
    """Format 1 was fitted to 1 + max(x₀ + x₁ − 1, 0) − max(2·x₂, 0); format 2 to max(x₀, 0), with a code."""
    rows = [[0, 0, -1, 9], [2, 1, -1, 0], [0, 0, 1.5, 0]]
    assert_allclose(open_fixture("network-v1").predict(rows), [1, 3, -2], atol=1e-5)
    assert_allclose(open_fixture("network-v2").predict([[2, 1], [2, -99]]), [2, np.nan], atol=1e-6)
    assert_allclose(open_fixture("network-v3").predict([[2, 1], [2, -99]]), [2, np.nan], atol=1e-6)
