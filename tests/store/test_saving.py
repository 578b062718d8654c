import pickle

import numpy as np
import pandas as pd
import pytest
import zarr
from batches import BETWEEN, batches
from numpy.testing import assert_array_equal
from planted import planted

from streamrobust import RobustCovariance, load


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
    for name in set(vars(loaded)) - {"_last_fit"}:
        assert_array_equal(getattr(loaded, name), getattr(model, name))
    for name in set(vars(loaded._last_fit)) - {"model", "state"}:
        assert getattr(loaded._last_fit, name) == getattr(model._last_fit, name)
    for method in "score_samples", "transform", "predict", "p_values":
        assert_array_equal(getattr(loaded, method)(frame), getattr(model, method)(frame))
    assert_array_equal(loaded.partial_fit(frame[::5]).covariance_, model.partial_fit(frame[::5]).covariance_)


@pytest.mark.parametrize("way", ["save", "pickle"])
def test_clusters_and_alarms_survive(way, tmp_path):
    frame = batches("t")[0]
    model = RobustCovariance(min_separation=np.float32(BETWEEN), false_alarm_rate=0.01).fit(frame)
    model.save(tmp_path)
    copy = load(tmp_path) if way == "save" else pickle.loads(pickle.dumps(model))
    assert (copy.get_params(), copy.offset_) == (model.get_params(), model.offset_)
    assert [cluster.dropped for cluster in copy.clusters_] == [True, False, True]
    assert copy.clusters_ == model.clusters_
    for one, other in zip(pickle.loads(pickle.dumps(copy.clusters_)), model.clusters_, strict=True):
        assert_array_equal(one.contains(frame), other.contains(frame))
    assert_array_equal(copy.correlation_, model.correlation_)
    assert_array_equal(copy.p_values(frame), model.p_values(frame))
    assert_array_equal(copy.predict(frame), model.predict(frame))


def test_a_model_is_plain_zarr(saved, fitted):
    group = zarr.open_group(saved, mode="r")
    assert group.attrs["format_version"] == 4
    assert_array_equal(group["covariance"], fitted.covariance_)
    assert_array_equal(group["location"], fitted.location_)


def test_a_model_seeded_by_a_generator_can_be_saved(spike, tmp_path):
    RobustCovariance(random_state=np.random.default_rng(0)).fit(spike.X[:300]).save(tmp_path)
    assert load(tmp_path).random_state is None


def test_a_newer_format_is_refused(saved):
    zarr.open_group(saved).attrs["format_version"] = 99
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        load(saved)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: flip_a_bit(path / "covariance/c/0/0"),
        lambda path: (path / "cuts/c/0/0").unlink(),
        lambda path: (path / "location/zarr.json").unlink(),
        lambda path: zarr.open_group(path).attrs.update({"scorer": {}}),
        lambda path: zarr.open_group(path).attrs.update({"clusters": None}),
        lambda path: zarr.open_group(path).attrs.update({"format_version": 0}),
        lambda path: zarr.open_group(path).attrs.update({"params": {"colour": "red"}}),
        lambda path: (path / "quantiles/c/0/0").unlink(),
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
