import os
import signal
import sys
from concurrent.futures import BrokenExecutor

import numpy as np
import pytest
import zarr
from children import in_child
from numpy.testing import assert_array_equal
from planted import counted, holed, planted
from teachers import teacher

from streamrobust import RobustCovariance, ShallowNetRegressor, tensor_init
from streamrobust._engine import checkpoint
from streamrobust._engine.passes import Passes

X = planted("spike 4", n=100_000, d=8).X


@pytest.fixture
def computed(monkeypatch):
    """The numbers of the passes that were really run over a store."""
    numbers, reduce = [], Passes._reduce

    def noting(self, *arguments):
        numbers.extend([self.n_passes] * (not self.source.in_memory))
        return reduce(self, *arguments)

    monkeypatch.setattr(Passes, "_reduce", noting)
    return numbers


@pytest.mark.parametrize(
    ("how", "end"),
    [(signal.SIGKILL, BrokenExecutor), (signal.SIGINT, KeyboardInterrupt)],
)
def test_a_stopped_fit_resumes_after_its_last_whole_pass(how, end, computed, tmp_path):
    def stop(event, arguments):
        if event == "os.rename" and "pass-005" in str(arguments[0]):
            os.kill(os.getpid(), how)

    def fit_until_stopped():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
        sys.addaudithook(stop)
        RobustCovariance(sample_size=0, checkpoint=tmp_path / "kept").fit(tmp_path / "x.zarr")

    array = zarr.create_array(tmp_path / "x.zarr", data=X[::2], chunks=(10_000, 8))
    with pytest.raises(end):
        in_child(fit_until_stopped)
    resumed = RobustCovariance(
        sample_size=0, checkpoint=tmp_path / "kept", memory_limit="20MB", progress=False
    )
    resumed.fit(array)
    assert computed in (list(range(first, resumed.n_passes_ + 1)) for first in (5, 6))
    assert_array_equal(resumed.covariance_, RobustCovariance(sample_size=0).fit(array).covariance_)


def test_the_stored_seed_counts_only_for_a_generator(computed, tmp_path):
    def scores(**options):
        return RobustCovariance(sample_size=2000, **options).fit(array).score_samples(X[:9, :3])

    array = counted(X[-20_000:, :3], (5000, 3))[0]
    first = scores(checkpoint=tmp_path, random_state=np.random.default_rng(1))
    computed.clear()
    assert_array_equal(scores(checkpoint=tmp_path, random_state=np.random.default_rng(2)), first)
    assert not computed
    unseeded = scores(checkpoint=tmp_path)
    assert_array_equal(unseeded, scores(random_state=0))
    assert (unseeded != first).any()


def test_another_false_alarm_rate_needs_no_pass(computed, tmp_path):
    array = counted(X[:9000], (1000, 8))[0]
    plain = RobustCovariance(sample_size=2000, checkpoint=tmp_path).fit(array)
    computed.clear()
    alarmed = RobustCovariance(sample_size=2000, checkpoint=tmp_path, false_alarm_rate=0.01).fit(array)
    assert not computed
    assert_array_equal(alarmed.p_values(X), plain.p_values(X))
    assert alarmed.offset_ > plain.offset_


def test_a_network_resumes_from_any_pass_and_redoes_a_damaged_one(computed, tmp_path):
    case = teacher(40_000, 6, 2, nonzeros=3)
    array = counted(case.X, (9000, 6))[0]
    model = ShallowNetRegressor(prune="auto", checkpoint=tmp_path)
    expected = model.fit(array, case.y).network_.weights
    for number, path in enumerate(sorted(tmp_path.glob("pass-*")), 1):
        content = bytearray(path.read_bytes())
        content[
            content.index(b"NUMPY", 1000 * (len(content) > 10**5)) if number % 2 else len(content) // 2
        ] ^= 1
        path.write_bytes(content[: -30 if number % 2 == 0 else None])
        computed.clear()
        assert_array_equal(model.fit(array, case.y).network_.weights, expected)
        assert computed == [number]
    with pytest.raises(ValueError, match="other data"):
        model.fit(array, case.y + 1)
    tensor_init(array, case.y, checkpoint=tmp_path / "start")
    computed.clear()
    tensor_init(array, case.y, checkpoint=tmp_path / "start")
    assert not computed


def test_other_data_options_and_folders_are_refused(tmp_path):
    def fit(data, **options):
        return RobustCovariance(**{"checkpoint": tmp_path / "kept", "random_state": 0, **options}).fit(data)

    fit(counted(X[:9000], (1000, 8))[0])
    changed = X[:9000].copy()
    changed[-1, 0] += 1
    for rows, height in (X[:9001], 1000), (X[:9000].astype("f4"), 1000), (X[:9000], 500), (changed, 1000):
        with pytest.raises(ValueError, match="other data"):
            fit(counted(rows, (height, 8))[0])
    with pytest.raises(ValueError, match="other model, min_separation, random_state"):
        fit(X[:9000], model="gaussian", min_separation=5, random_state=1)
    with pytest.raises(FileExistsError, match="not a checkpoint"):
        fit(X, checkpoint=tmp_path)
    manifest = tmp_path / "kept" / "checkpoint.json"
    manifest.write_text(manifest.read_text().replace('"seed": 0', '"seed": 1'))
    with pytest.raises(ValueError, match="is damaged"):
        fit(X)


@pytest.mark.parametrize("text", ['{"format_version": 1, "epoch": 7}', "[]", '"checksum"', "{"])
def test_another_programs_manifest_is_left_alone(text, tmp_path):
    (tmp_path / "checkpoint.json").write_text(text)
    with pytest.raises(ValueError, match="is damaged"):
        RobustCovariance(checkpoint=tmp_path).fit(X[:500])
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("FORMAT_VERSION", checkpoint.FORMAT_VERSION - 1),
        ("FORMAT_VERSION", checkpoint.FORMAT_VERSION + 1),
        ("__version__", "0.0.1"),
    ],
)
def test_a_checkpoint_of_another_version_begins_anew(name, other, computed, monkeypatch, tmp_path):
    array = counted(X[:9000], (1000, 8))[0]
    model = RobustCovariance(sample_size=2000, checkpoint=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, name, other)
        expected = model.fit(array).covariance_
    every_pass = computed.copy()
    stale = tmp_path / "pass-009-0123456789abcdef.npz"
    users_files = [tmp_path / "notes.txt", tmp_path / "pass-001-mine.npz"]
    for path in stale, *users_files:
        path.write_text("text")

    computed.clear()
    assert_array_equal(model.fit(array).covariance_, expected)
    assert computed == every_pass != []
    assert not stale.exists()
    assert all(path.read_text() == "text" for path in users_files)

    computed.clear()
    model.fit(array)
    assert not computed


@pytest.mark.parametrize("sample_size", [0, 10_000])
def test_a_fit_of_gaps_and_bad_cells_resumes(sample_size, computed, tmp_path):
    array = counted(holed(X[::3], 0.05), (5000, 8))[0]
    model = RobustCovariance(nan_policy="use", flag_cells=True, sample_size=sample_size, checkpoint=tmp_path)
    whole = model.fit(array).covariance_
    max(tmp_path.glob("pass-*")).unlink()
    computed.clear()
    assert_array_equal(model.fit(array).covariance_, whole)
    assert computed == [model.n_passes_]
    with pytest.raises(ValueError, match="other flag_cells"):
        model.set_params(flag_cells=False).fit(array)


def test_only_its_owner_may_read_a_checkpoint(tmp_path):
    RobustCovariance(checkpoint=tmp_path).fit(np.random.default_rng(0).normal(size=(300, 3)))
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("pass-*")} == {0o600}
