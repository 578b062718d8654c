"""A monitor that was saved, pickled or cloned answers as the first one does."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from series import eventful, logbook
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from streamrobust import Monitor, load

HEALTHY = logbook(2000).assign(a=lambda frame: frame["a"].round())
NEW = eventful().drop(range(600, 640))  # with a gap in time


def copied(monitor, how, folder):
    if how == "pickled":
        return pickle.loads(pickle.dumps(monitor))
    if how == "cloned":
        return clone(monitor).fit(HEALTHY)
    monitor.save(folder)
    return load(folder)


def assert_alike(one, other):
    assert one.get_params() == other.get_params()
    for name in "offset_", "n_samples_", "n_outliers_", "n_missing_", "feature_names_in_":
        assert_array_equal(getattr(one, name), getattr(other, name))
    assert_array_equal(one.score_samples(NEW), other.score_samples(NEW))
    assert_frame_equal(one.episodes(NEW), other.episodes(NEW))


@pytest.mark.parametrize("how", ["saved", "pickled", "cloned"])
def test_a_copy_answers_and_learns_as_the_monitor_does(how, tmp_path):
    monitor = Monitor(0.02, "at", random_state=4).fit(HEALTHY)
    other = copied(monitor, how, tmp_path)
    assert_alike(other, monitor)
    for one in monitor, other:
        one.partial_fit(logbook(500, seed=7)).set_params(false_alarm_rate=0.005)
    assert_alike(other, monitor)


def test_an_updated_monitor_is_saved_in_its_own_place(tmp_path):
    Monitor(time="at").fit(HEALTHY).save(tmp_path)
    updated = load(tmp_path).partial_fit(logbook(500, seed=7))
    updated.save(tmp_path, overwrite=True)
    assert load(tmp_path).n_samples_ == 2500
    assert_alike(load(tmp_path), updated)


@pytest.mark.parametrize("method", ["score_samples", "decision_function", "predict", "episodes", "save"])
def test_a_clone_is_not_fitted(method, tmp_path):
    with pytest.raises(NotFittedError):
        getattr(clone(Monitor()), method)(tmp_path if method == "save" else np.ones((30, 2)))
