"""Damaged and changing input, interrupted output, and object storage on loopback."""

import itertools
import logging
import os
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import deltalake
import h5py
import numpy as np
import pandas as pd
import pytest
import s3fs
import zarr
from children import in_child
from fsspec.registry import _registry as imported_filesystems
from moto.server import ThreadedMotoServer
from numpy.testing import assert_allclose, assert_array_equal
from reductions import Summed, assert_reads
from zarr.storage import LocalStore, WrapperStore

from streamrobust import RobustCovariance, RobustLinearRegression, cli, load, open_data
from streamrobust._engine.passes import Passes
from streamrobust._io import lease, remote_output
from streamrobust._io.output import MARK, locate, staged

X = np.random.default_rng(0).standard_normal((9000, 4))
SECRET = "a-dummy-secret"


def count(source):
    return Passes(open_data(source), 10**8).reduce(Summed(lambda batch: len(batch.x)))


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({}, "c/4/1"),
        ({"zarr_format": 2}, "4.1"),
        ({"compressors": None}, "c/4/1"),
        ({"shards": (2000, 4)}, "c/2/0"),
    ],
)
def test_truncated_and_missing_chunks_are_named(options, key, tmp_path):
    zarr.create_array(tmp_path, data=X, chunks=(1000, 2), **options)
    (tmp_path / key).write_bytes((tmp_path / key).read_bytes()[:-9])
    with pytest.raises(OSError, match=f"The chunk '{key}'"):
        count(tmp_path)
    (tmp_path / key).unlink()
    with pytest.warns(UserWarning, match=rf"1 chunk\(s\) of .* beginning with '{key}'") as caught:
        RobustCovariance(sample_size=0, model="heavy-tailed").fit(tmp_path)
    assert len(caught) == 1


def write_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file["x"] = rows


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.zarr", lambda path, rows: zarr.create_array(path, data=rows, overwrite=True)),
        ("x.npy", np.save),
        ("x.h5", write_hdf5),
        ("x.parquet", lambda path, rows: pd.DataFrame(rows).add_prefix("c").to_parquet(path)),
    ],
)
def test_input_that_changes_or_vanishes_between_passes_is_an_error(name, write, tmp_path):
    write(tmp_path / name, X)
    data = Passes(open_data(tmp_path / name), 10**8)
    assert data.reduce(Summed(lambda batch: len(batch.x))) == 9000
    write(tmp_path / name, np.vstack([X, X]))
    with pytest.raises(OSError, match="has changed its shape"):
        data.reduce(Summed(lambda batch: 0))
    shutil.move(tmp_path / name, tmp_path / "gone")
    with pytest.raises(FileNotFoundError, match="cannot be seen"):
        data.reduce(Summed(lambda batch: 0))


@pytest.mark.parametrize("failures", [3, 99])
def test_a_read_error_is_retried_a_few_times(failures, tmp_path, monkeypatch):
    class Flaky(WrapperStore):
        async def get(self, key, prototype, byte_range=None):
            if key == "c/3/0" and len(tries) < failures:
                tries.append(key)
                raise ConnectionResetError(SECRET)
            return await super().get(key, prototype, byte_range)

    monkeypatch.setattr("streamrobust._formats.locations.PAUSES", (0, 0, 0))
    tries, array = (
        [],
        zarr.create_array(Flaky(LocalStore(tmp_path)), shape=X.shape, chunks=(1000, 4), dtype="f8"),
    )
    zarr.open_array(tmp_path)[:] = X
    if failures == 3:
        assert count(array) == 9000
    else:
        with pytest.raises(OSError, match=r"'c/3/0'.*\(ConnectionResetError\)"):
            count(array)
        assert len(tries) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize(
    ("stride", "line", "array"),
    [
        (2, "convert {} out", ""),
        (5, "covariance {} --out out", "location"),
        (5, "apply m {} --out out", "score"),
    ],
)
def test_a_kill_at_any_step_of_a_write_leaves_one_whole_output(stride, line, array, tmp_path, monkeypatch):
    def content(name):
        return zarr.open_array(tmp_path / name / array, mode="r")[:].tobytes()

    def is_killed_at(step):
        """Run the command in a fork, which dies just before that one of the steps that change a file."""
        steps = itertools.count()

        def kill(event, arguments):
            writes = event in ("os.rename", "os.link", "os.rmdir", "ctypes.dlsym")
            if writes and "numba" not in str(arguments) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        if not (child := os.fork()):
            sys.addaudithook(kill)
            try:
                cli.app([*words, "--overwrite"])
            finally:
                os._exit(0)
        return os.waitpid(child, 0)[1] != 0

    def kill_at_each_step():
        cli.app([*words[:-1], "other"], standalone_mode=False)  # or each fork would load the code
        for step in itertools.count(0, stride):
            is_killed = is_killed_at(step)
            shutil.copytree("out", f"after-{step:03}")
            if not is_killed:
                return

    monkeypatch.chdir(tmp_path)
    np.save("old.npy", X[:900])
    np.save("new.npy", X[:900] + 1)
    RobustCovariance().fit(X).save("m")
    cli.app(line.format("old.npy").split(), standalone_mode=False)
    old = content("out")
    words = line.format("new.npy").split()
    in_child(kill_at_each_step)
    states = [content(path.name) for path in sorted(tmp_path.glob("after-*"))]
    assert states[0] == old != states[-1]
    assert all(
        np.allclose(np.frombuffer(state), np.frombuffer(states[-1]), atol=0.05)
        for state in states
        if state != old
    )


@pytest.fixture(scope="module")
def endpoint():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()
    imported_filesystems.pop("s3", None)  # or a later test could not hide s3fs


@pytest.fixture
def bucket(endpoint, monkeypatch, tmp_path):
    """Its URL. The endpoint and the keys are explicit, so that nothing else is contacted."""
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": SECRET}
    settings |= {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.chdir(tmp_path)
    s3fs.S3FileSystem().mkdir(name := f"b{abs(hash(tmp_path))}")
    return f"s3://{name}"


def test_input_models_and_results_in_object_storage(bucket, endpoint, caplog, tmp_path):
    frame = pd.DataFrame(X).add_prefix("c")
    frame.to_parquet(f"{bucket}/parts/0.parquet")
    frame.to_csv(f"{bucket}/x.csv", index=False)
    for line in (
        "convert {0}/x.csv {0}/x.zarr",
        "covariance {0}/x.zarr --out {0}/m --random-state 0 --report {0}/r.html",
        "apply {0}/m {0}/parts --out {0}/r.zarr",
        "apply {0}/m {0}/x.zarr --out {0}/r.parquet",
    ):
        cli.app(line.format(bucket).split(), standalone_mode=False)
    source = open_data(
        f"{bucket}/x.zarr", storage_options={"endpoint_url": endpoint, "key": "k", "secret": SECRET}
    )
    with caplog.at_level(logging.INFO):
        model = RobustCovariance(random_state=0, checkpoint="kept").fit(source)
        model.save("m")
        model.report(source, "r.html")
    assert_array_equal(load(f"{bucket}/m").covariance_, model.covariance_)
    assert_allclose(zarr.open_array(f"{bucket}/r.zarr/distance", mode="r"), model.mahalanobis(X))
    assert_allclose(pd.read_parquet(f"{bucket}/r.parquet").distance, model.mahalanobis(X))
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert SECRET.encode() not in written + (caplog.text + repr(source)).encode()
    assert len(s3fs.S3FileSystem().ls(bucket, refresh=True)) == 7
    with pytest.raises(FileExistsError, match="never replaced"):
        model.save(f"{bucket}/parts", overwrite=True)
    with pytest.raises(FileExistsError, match="already exists"):
        model.save(f"{bucket}/m")


def test_a_delta_table_in_object_storage(bucket, endpoint):
    for rows in X + 100, X:
        deltalake.write_deltalake("table", pd.DataFrame(rows).add_prefix("c"), mode="overwrite")
    s3fs.S3FileSystem().put("table", f"{bucket}/table", recursive=True)
    options = {"endpoint_url": endpoint, "key": "k", "secret": SECRET}
    assert_reads(f"{bucket}/table", X, ("c0", "c1", "c2", "c3"), storage_options=options)


@pytest.mark.parametrize("step", [0, 1, 2])
def test_a_failed_write_to_object_storage_leaves_the_earlier_model(step, bucket, monkeypatch):
    old, new = (RobustLinearRegression().fit(X[:300, 1:], X[:300, 0] + shift) for shift in (0, 1))
    old.save(f"{bucket}/m")
    calls = []
    empty = remote_output._Stores.empty

    def failing(*arguments):
        empty(*arguments)
        calls.append(1)
        if len(calls) == step + 1:
            raise ConnectionResetError

    with monkeypatch.context() as patch:
        patch.setattr(remote_output._Stores, "empty", failing)
        is_written = pytest.warns(UserWarning, match="is written, but")
        with is_written if step == 2 else pytest.raises(OSError, match="could not be written"):
            new.save(f"{bucket}/m", overwrite=True)
    assert load(f"{bucket}/m").intercept_ == (new if step == 2 else old).intercept_
    new.save(f"{bucket}/m", overwrite=True)
    assert load(f"{bucket}/m").intercept_ == new.intercept_
    assert len(s3fs.S3FileSystem().ls(bucket, refresh=True)) == 1


def write_store(url, name, value, condition=lambda: None):
    with staged(url, "thing", True, condition) as place:
        group = zarr.create_group(place, attributes={MARK: "thing"})
        group.create_array(name, data=np.array([value]))


def keys_in(bucket):
    filesystem, path = locate(bucket)
    return {key.removeprefix(f"{path}/") for key in filesystem.find(path)}


@pytest.mark.parametrize("name", ["run[1]", "r*n?"])
def test_no_url_is_a_pattern_and_a_users_files_stay(name, bucket):
    write_store(f"{bucket}/run1", "a", 1)
    write_store(f"{bucket}/{name}", "a", 2)
    s3fs.S3FileSystem().pipe_file(f"{bucket}/{name}/NOTES.txt", b"mine")
    write_store(f"{bucket}/{name}", "b[0]", 3)
    own = {f"{name}/{key}" for key in ("zarr.json", "b[0]/zarr.json", "b[0]/c/0", "NOTES.txt")}
    assert keys_in(bucket) == own | {"run1/zarr.json", "run1/a/zarr.json", "run1/a/c/0"}
    assert zarr.open_array(f"{bucket}/run1/a", mode="r")[0] == 1
    assert zarr.open_array(f"{bucket}/{name}/b[0]", mode="r")[0] == 3


def test_files_that_another_writer_adds_are_seen(bucket):
    other_writer = s3fs.S3FileSystem(skip_instance_cache=True)
    for number in 1, 2:
        other_writer.pipe_file(f"{bucket}/t/{number}.parquet", pd.DataFrame(X).add_prefix("c").to_parquet())
        assert count(f"{bucket}/t") == number * len(X)


def test_of_two_updates_in_object_storage_one_fails(bucket, monkeypatch):
    url = f"{bucket}/m"
    model = RobustCovariance().fit(X[:300])
    model.save(url)
    models = [model.partial_fit(X[300:400]), load(url).partial_fit(X[400:600])]
    together = threading.Barrier(2)
    acquire = lease.Lease.acquire

    def acquire_together(self):
        together.wait(60)
        acquire(self)

    monkeypatch.setattr(lease.Lease, "acquire", acquire_together)
    with ThreadPoolExecutor() as pool:
        saves = [pool.submit(model.save, url, overwrite=True) for model in models]
    errors = [save.exception() for save in saves]
    winner = errors.index(None)
    assert "has been replaced since" in str(errors[1 - winner])
    assert_array_equal(load(url).covariance_, models[winner].covariance_)
    assert all(key.startswith("m/") for key in keys_in(bucket))


def test_a_file_that_another_writer_has_just_made_is_not_replaced(bucket, monkeypatch):
    filesystem, path = locate(f"{bucket}/out.csv")
    put_file = s3fs.S3FileSystem._put_file

    async def put_after_another(self, *arguments, **options):
        await self._pipe_file(path, b"another's")
        await put_file(self, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_put_file", put_after_another)
    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(OSError, match="already exists"), staged(f"{bucket}/out.csv", "file", False) as place:
        place.write_text("mine")
    assert filesystem.cat_file(path) == b"another's"
    s3fs.S3FileSystem.clear_instance_cache()


def test_an_empty_lock_is_taken_over_and_not_shared(bucket, monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.1)
    filesystem, path = locate(f"{bucket}/lock")
    filesystem.pipe_file(path, b"")
    with lease.leased(filesystem, path):
        assert filesystem.cat_file(path) != b""


def test_a_lock_lapses_and_its_holder_then_writes_no_more(bucket, monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.1)
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0)
    url = f"{bucket}/out"
    with pytest.raises(OSError, match="could not be written"):
        write_store(url, "a", 1, condition=lambda: write_store(url, "a", 2))
    assert zarr.open_array(f"{url}/a", mode="r")[0] == 2
    assert keys_in(bucket) == {"out/zarr.json", "out/a/zarr.json", "out/a/c/0"}


def test_a_lock_that_changes_hands_during_a_renewal_is_not_overwritten(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0)
    filesystem, path = locate(f"{bucket}/lock")
    write = lease.Lease._write

    def write_after_another(self, **condition):
        filesystem.pipe_file(path, b"another's")
        write(self, **condition)

    with lease.leased(filesystem, path) as held:
        monkeypatch.setattr(lease.Lease, "_write", write_after_another)
        with pytest.raises(TimeoutError):
            held.renew()
    assert filesystem.cat_file(path) == b"another's"


def test_arrays_that_another_writer_adds_to_a_group_are_seen(bucket):
    other_writer = s3fs.S3FileSystem(skip_instance_cache=True)
    group = zarr.create_group("group")
    for names in ("a",), ("a", "b"):
        group.create_array(names[-1], data=X[:, 0], dimension_names=["row"])
        other_writer.put("group/", f"{bucket}/group", recursive=True)
        assert open_data(f"{bucket}/group").names == names
