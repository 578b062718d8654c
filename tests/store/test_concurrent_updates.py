"""Updates at the same time lose no rows."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust import RobustCovariance, load
from streamrobust._io import local_output
from streamrobust._store import files

PARTS = np.random.default_rng(0).standard_normal((5, 300, 3))


@pytest.fixture
def path(tmp_path):
    RobustCovariance().fit(PARTS[0]).save(tmp_path / "m")
    return tmp_path / "m"


def test_the_later_of_two_updates_fails_and_changes_nothing(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    first = load(path).partial_fit(PARTS[1])
    second = load("m").partial_fit(PARTS[2, :100])
    first.save(path, overwrite=True)
    second.save("copy")
    with pytest.raises(OSError, match="has been replaced since"):
        second.save(path, overwrite=True)
    first.partial_fit(PARTS[3]).save(path, overwrite=True)
    assert load(path).n_samples_ == 900
    assert sorted(entry.name for entry in path.parent.iterdir()) == ["copy", "m"]


def test_a_new_fit_or_a_backup_replaces_any_model(path):
    backup = load(path)
    refitted = load(path).partial_fit(PARTS[1]).fit(PARTS[2, :100])
    load(path).partial_fit(PARTS[1]).save(path, overwrite=True)
    refitted.save(path, overwrite=True)
    assert load(path).n_samples_ == 100
    backup.save(path, overwrite=True)
    assert load(path).n_samples_ == 300


def test_no_writer_comes_between_the_check_and_the_replacement(path, monkeypatch):
    models = [load(path).partial_fit(rows) for rows in PARTS[1:3]]
    both_checked = threading.Barrier(2)
    replace = local_output._replace

    def replace_late(*arguments):
        with pytest.raises(threading.BrokenBarrierError):
            both_checked.wait(0.5)
        replace(*arguments)

    monkeypatch.setattr(local_output, "_replace", replace_late)
    with ThreadPoolExecutor() as pool:
        saves = [pool.submit(model.save, path, overwrite=True) for model in models]
    (winner,) = [model for model, save in zip(models, saves, strict=True) if save.exception() is None]
    assert_array_equal(load(path).location_, winner.location_)


def test_of_two_first_saves_one_is_refused(tmp_path, monkeypatch):
    models = [RobustCovariance().fit(rows) for rows in PARTS[:2]]
    both_checked = threading.Barrier(2)
    replace = local_output._replace

    def replace_late(*arguments):
        with pytest.raises(threading.BrokenBarrierError):
            both_checked.wait(0.5)
        replace(*arguments)

    monkeypatch.setattr(local_output, "_replace", replace_late)
    with ThreadPoolExecutor() as pool:
        saves = [pool.submit(model.save, tmp_path / "m") for model in models]
    (error,) = filter(None, (save.exception() for save in saves))
    assert "already exists" in str(error)
    assert [entry.name for entry in tmp_path.iterdir()] == ["m"]


def test_the_earlier_model_stays_if_the_new_one_does_not_reach_the_disk(path, monkeypatch):
    def fail(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="could not be written"):
        load(path).partial_fit(PARTS[1]).save(path, overwrite=True)
    assert load(path).n_samples_ == 300


def test_a_model_that_is_replaced_while_it_is_read_is_not_mixed_with_the_new_one(path, monkeypatch):
    updated = load(path).partial_fit(PARTS[1])
    read_arrays = files._read_arrays

    def read_after_a_save(group):
        monkeypatch.setattr(files, "_read_arrays", read_arrays)
        updated.save(path, overwrite=True)
        return read_arrays(group)

    monkeypatch.setattr(files, "_read_arrays", read_after_a_save)
    loaded = load(path)
    assert loaded.n_samples_ == 600
    assert_array_equal(loaded.location_, updated.location_)


def test_threads_that_share_an_estimator_take_turns():
    model = RobustCovariance()
    together = threading.Barrier(len(PARTS))

    def update(rows):
        together.wait()
        return model.partial_fit(rows).predict(rows)

    with ThreadPoolExecutor(len(PARTS)) as pool:
        labels = list(pool.map(update, PARTS))
    assert model.n_samples_ == 1500
    assert np.mean(labels) > 0.99
    assert_allclose(model.location_, PARTS.mean((0, 1)), atol=0.01)
