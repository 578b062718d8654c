from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from planted import planted

from streamrobust import RobustCovariance, load

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def saved(fitted, tmp_path):
    fitted.save(tmp_path / "model.zarr")
    return tmp_path / "model.zarr"


@pytest.mark.parametrize("kind", ["scatter 9", "mixed", "mean", "scatter 0.1"])
def test_a_loaded_model_is_the_saved_one(kind, tmp_path):
    frame = pd.DataFrame(planted(kind, 0.15).X).add_prefix("é ")
    model = RobustCovariance(max_passes=np.int64(50), random_state=4).fit(frame)
    model.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    assert set(vars(model)) - set(vars(loaded)) == {"support_", "dist_"}
    for name in set(vars(loaded)) - {"_model"}:
        assert_array_equal(getattr(loaded, name), getattr(model, name))
    for method in "score_samples", "transform", "predict":
        assert_array_equal(getattr(loaded, method)(frame), getattr(model, method)(frame))


def test_a_model_is_plain_zarr(saved, fitted):
    group = zarr.open_group(saved, mode="r")
    assert group.attrs["format_version"] == 1
    assert_array_equal(group["covariance"], fitted.covariance_)
    assert_array_equal(group["location"], fitted.location_)


def test_a_model_seeded_by_a_generator_can_be_saved(spike, tmp_path):
    RobustCovariance(random_state=np.random.default_rng(0)).fit(spike.X[:300]).save(tmp_path)
    assert load(tmp_path).random_state is None


def test_format_1_still_opens():
    """It was fitted to white rows in four columns, with a tenth of them at ±4 in the first."""
    model = load(FIXTURES / "covariance-v1.zarr")
    assert (model.n_samples_, model.n_outliers_, model.model_) == (5000, 501, "gaussian")
    assert_allclose(model.covariance_, np.eye(4), atol=0.06)
    rows = [[0, 0, 0, 0], [4, 0, 0, 0], [0, 4, 0, 0], [0, 9, 0, 0]]
    assert model.predict(rows).tolist() == [1, -1, 1, -1]
    assert_allclose(model.score_samples(rows), [-3.3e-05, -1.300314, -0.667027, -3.393854], atol=1e-6)


def test_a_newer_format_is_refused(saved):
    zarr.open_group(saved).attrs["format_version"] = 2
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        load(saved)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: flip_a_bit(path / "covariance/c/0/0"),
        lambda path: (path / "probe_0/c/0/0").unlink(),
        lambda path: (path / "location/zarr.json").unlink(),
        lambda path: zarr.open_group(path).attrs.update({"rule": {}}),
    ],
)
def test_a_damaged_model_is_refused(damage, saved):
    damage(saved)
    with pytest.raises(ValueError, match="is damaged"):
        load(saved)


def test_other_stores_are_not_models(saved):
    with pytest.raises(ValueError, match="not a saved model"):
        load(saved / "covariance")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        load(saved / "absent")
