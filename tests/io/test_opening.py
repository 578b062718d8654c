import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal
from reductions import rows_of

from streamrobust import open_data
from streamrobust._errors import UserError
from streamrobust._formats.locations import shown
from streamrobust._io.opening import open_table

X = np.random.default_rng(0).integers(100, size=(9000, 4)).astype(float)


def read(data, **options):
    return rows_of(open_data(data, **options))


def stored(folder, **options):
    zarr.create_array(folder / "x.zarr", data=X, **options)
    return folder / "x.zarr"


def saved(folder, array=X):
    np.save(folder / "x.npy", array)
    return folder / "x.npy"


def grouped(folder, *names):
    group = zarr.create_group(folder / "g.zarr")
    for name in names:
        group.create_array(name, data=X)
    return folder / "g.zarr"


FORMS = {
    "zarr 3": lambda folder: stored(folder, chunks=(700, 3)),
    "zarr 2": lambda folder: str(stored(folder, chunks=(700, 3), zarr_format=2, order="F")),
    "sharded": lambda folder: stored(folder, chunks=(500, 2), shards=(4000, 4)),
    "zarr array": lambda folder: zarr.open_array(stored(folder)),
    "zarr store": lambda folder: zarr.storage.LocalStore(stored(folder)),
    "file url": lambda folder: stored(folder).as_uri(),
    "group of one": lambda folder: grouped(folder, "only"),
    "array in a group": lambda folder: grouped(folder, "a", "b") / "b",
    "npy": saved,
    "npy in column order": lambda folder: saved(folder, np.asfortranarray(X, ">i4")),
    "memory map": lambda folder: np.load(saved(folder), mmap_mode="r"),
    "view of a map": lambda folder: np.load(saved(folder, np.vstack([X, X])), mmap_mode="r+")[9000:],
    "copy of a map": lambda folder: np.load(saved(folder), mmap_mode="r").copy(),
    "strided": lambda folder: np.repeat(X, 2, axis=1)[:, ::2],
    "dask": lambda folder: da.from_array(X, (1234, 3)),
    "dask on zarr": lambda folder: da.from_zarr(stored(folder, chunks=(700, 3))) * 1,
    "lists": lambda folder: X.tolist(),
    "frame": lambda folder: pd.DataFrame(X),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form, tmp_path):
    data = FORMS[form](tmp_path)
    assert_array_equal(read(data), X)
    assert_array_equal(read(open_data(data, columns=[3, 0, 1]), columns=[0, -1]), X[:, [3, 1]])


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4", ">f4", ">f8", "longdouble"])
def test_every_real_type_is_read_exactly(dtype):
    assert_array_equal(read(X.astype(dtype)), X.astype(dtype))


def test_large_integers_do_not_pass_through_float32():
    assert_array_equal(read((X + 2**30).astype("i4")), X + 2**30)


@pytest.mark.parametrize("wrap", [lambda masked: masked, lambda masked: da.from_array(masked, (999, 2))])
def test_masked_values_are_missing(wrap):
    assert_array_equal(read(wrap(np.ma.masked_equal(X.astype(int), 7))), np.where(X == 7, np.nan, X))


def test_changes_to_a_copy_on_write_map_survive_a_pass(tmp_path):
    mapped = np.load(saved(tmp_path), mmap_mode="c")
    mapped[:] += 1
    assert_array_equal(read(mapped), X + 1)
    assert_array_equal(mapped, X + 1)


def test_a_store_is_read_over_http(tmp_path):
    stored(tmp_path, chunks=(3000, 4))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert_array_equal(read(f"http://127.0.0.1:{server.server_port}/x.zarr"), X)
        finally:
            server.shutdown()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(ImportError, match="`cloud` extra"):
        open_data("s3://bucket/x.zarr", storage_options={"endpoint_url": "http://127.0.0.1:1", "anon": True})


def test_messages_leave_out_a_urls_secrets():
    assert shown("https://me:secret@127.0.0.1/x.zarr?token=secret") == "'https://127.0.0.1/x.zarr'"


def written(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda folder: folder / "absent", FileNotFoundError, "does not exist"),
        (lambda folder: folder, FileNotFoundError, "holds no Zarr array"),
        (lambda folder: written(folder / "zarr.json", b"{").parent, ValueError, "cannot be opened as Zarr"),
        (lambda folder: written(folder / "x.bin", b"PK\0\1"), ValueError, "not a text table"),
        (lambda folder: written(folder / "x.xls", b"\xd0\xcf\x11\xe0"), ValueError, "Save it as .xlsx"),
        (lambda folder: written(folder / "x.nc", b"CDF\5"), ValueError, "CDF-5"),
        *(
            (
                lambda folder, name=name: written(folder / name, b"junk"),
                ValueError,
                f"{name}' cannot be opened",
            )
            for name in ("x.xlsx", "x.npz", "x.mat", "x.nc", "x.hdr", "x.tif", "x.zip", "x.feather")
        ),
        (lambda folder: np.array([[1, np.timedelta64(1, "ns")]], object), ValueError, "dates or durations"),
        (lambda folder: written(folder / "x.npy", b""), ValueError, "not a whole .npy"),
        (
            lambda folder: written(folder / "y.npy", saved(folder).read_bytes()[:999]),
            ValueError,
            "whole .npy",
        ),
        (lambda folder: grouped(folder, "a", "b"), ValueError, "its arrays: 'a', 'b'"),
        (lambda folder: "nowhere://x", ValueError, "cannot be opened"),
        (lambda folder: X[0], ValueError, "must be 2-D"),
        (lambda folder: X[None, None], ValueError, "must be 2-D"),
        (lambda folder: X[:, :0], ValueError, "0 feature"),
        (lambda folder: X.astype(complex), ValueError, "Complex"),
        (lambda folder: X.astype(str), ValueError, "not a real number type"),
        (lambda folder: X.astype(int).astype("datetime64[s]"), ValueError, "not a real number type"),
        (lambda folder: [[1, 2], [3]], ValueError, "not a table of numbers"),
        (lambda folder: scipy.sparse.eye(3), TypeError, "Sparse"),
        (lambda folder: None, TypeError, "NoneType"),
        (lambda folder: {"a": 1}, TypeError, "dict"),
    ],
)
def test_bad_input_gets_an_error_that_says_why(make, kind, words, tmp_path):
    with pytest.raises(kind, match=words) as caught:
        open_table(make(tmp_path))
    assert isinstance(caught.value, UserError)


@pytest.mark.parametrize("columns", [[], [4], ["a"], [True], [0.5], 2])
def test_bad_columns_are_refused(columns):
    with pytest.raises(ValueError, match="positions from 0 to 3"):
        open_data(X, columns=columns)


def test_an_undecodable_chunk_stops_the_pass(tmp_path):
    path = stored(tmp_path, chunks=(8200, 4))
    (path / "c/1/0").write_bytes(b"junk")
    with pytest.raises(OSError, match="The chunk 'c/1/0'"):
        read(path)
