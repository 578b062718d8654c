"""Files of named arrays: NumPy's, MATLAB's, NetCDF, HDF5 and Zarr."""

import asyncio
import pickle
import shutil

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from reductions import assert_reads, read
from zarr.codecs import ShardingCodec
from zarr.storage import LocalStore, WrapperStore

from streamrobust import RobustCovariance, load, open_data
from streamrobust.datasets import make_corrupted, make_teacher

X = np.random.default_rng(0).normal(size=(9000, 3))
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def matlab_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip").attrs[
                "MATLAB_class"
            ] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def netcdf(path, arrays, **options):
    named = {name: ([f"{name}{j}" for j in range(np.ndim(a))], a) for name, a in arrays.items()}
    xr.Dataset(named).to_netcdf(path, **options)


def zipped_zarr(path, arrays, within=None):
    group = zarr.create_group(path.parent / "store" / "x.zarr", overwrite=True)
    for name, array in arrays.items():
        group.create_array(name, data=np.asarray(array))
    shutil.make_archive(
        path.with_suffix(""), "zip", path.parent / "store" / ("" if within else "x.zarr"), within
    )


CONTAINERS = {
    "x.npz": lambda path, arrays: np.savez(path, **arrays),
    "compressed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "x.mat": lambda path, arrays: scipy.io.savemat(path, {**arrays, "note": "text"}, do_compression=True),
    "7.3.mat": matlab_73,
    "classic.nc": lambda path, arrays: netcdf(path, arrays, engine="scipy"),
    "x.nc": netcdf,
    "x.zarr.zip": zipped_zarr,
    "folder.zip": lambda path, arrays: zipped_zarr(path, arrays, "x.zarr"),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_arrays_are_found_or_listed_and_addressed(name, tmp_path):
    path, cube = tmp_path / name, np.asfortranarray(X.reshape(100, 90, 3).astype("f4"))
    CONTAINERS[name](path, {"X": X, "rate": 5.0})
    assert_reads(path, X)
    assert_array_equal(pickle.loads(pickle.dumps(source := open_data(path))).read(5, 8), source.read(5, 8))
    CONTAINERS[name](path, {"X": X, "cube": cube})
    with pytest.raises(ValueError, match="its arrays: 'X', 'cube'"):
        open_data(path)
    assert_reads(path / "X", X)
    assert_reads(path / "cube", cube.reshape(-1, 3))
    with pytest.raises(FileNotFoundError, match=r"holds no '.*absent'"):
        open_data(path / "absent")


def test_a_matlab_file_that_cannot_be_streamed_is_refused_past_the_limit(tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"X": np.zeros((500_000, 4))}, do_compression=True)
    with pytest.raises(ValueError, match=r"Set it to '33MB' or more, or save it with MATLAB's -v7\.3"):
        RobustCovariance(memory_limit="20MB").fit(tmp_path / "x.mat")


@pytest.mark.parametrize(("value", "words"), [(X + 1j, "Complex"), ({"a": X}, "holds a MATLAB struct")])
def test_other_matlab_values_are_refused(value, words, tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"X": value})
    with pytest.raises(ValueError, match=words):
        read(tmp_path / "x.mat")


STORED = np.array([[-128, -1], [0, 7], [100, 127]])


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize(
    ("dtype", "fill", "attributes"),
    [
        ("i2", -1, {"scale_factor": 0.5, "add_offset": 3.0}),
        ("i2", None, {"missing_value": np.array([7, 100], "i2"), "scale_factor": np.float32(0.1)}),
        ("i1", -1, {"_Unsigned": "true", "scale_factor": 2.0}),
        ("i1", None, {}),
        ("f4", np.nan, {"missing_value": np.float32(7)}),
        ("f8", 0, {"units": "mm since midnight"}),
    ],
)
def test_decoding_agrees_with_xarrays(version, dtype, fill, attributes, tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w", format=version) as file:
        file.createDimension("t", None), file.createDimension("c", 2)
        file.createVariable("t", "i4", "t")[:] = range(3)
        variable = file.createVariable("v", dtype, ("t", "c"), fill_value=fill)
        variable[:] = STORED
        variable.setncatts(attributes)
    with xr.open_dataset(tmp_path / "x.nc", decode_times=False) as dataset:
        assert_allclose(read(tmp_path / "x.nc")[0], dataset.v, rtol=1e-6)


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("dtype", ["i2", "i4", "f4", "f8"])
def test_values_that_were_never_written_are_missing(version, dtype, tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w", format=version) as file:
        file.createDimension("t", 4), file.createDimension("c", 2), file.createDimension("letters", 2)
        file.createVariable("v", dtype, ("t", "c"))[:3] = STORED
        file.createVariable("t", "i4", "t").setncatts({"units": "days since 2020-01-01", "bounds": "ends"})
        file.createVariable("ends", "i4", ("t", "c"))
    expected = np.vstack([STORED, [np.nan] * 2])
    assert_reads(tmp_path / "x.nc", expected)
    with xr.open_dataset(tmp_path / "x.nc", decode_times=False) as dataset:
        assert_reads(dataset.v, expected)


def test_a_classic_netcdf_table_has_its_names(tmp_path):
    table = xr.Dataset({"v": (("t", "kind"), X)}, {"kind": ["a", "bc", "def"]})
    table.to_netcdf(tmp_path / "x.nc", engine="scipy")
    assert_reads(tmp_path / "x.nc", X, ("a", "bc", "def"))


def test_hdf5_parts_that_are_not_stored_are_named(tmp_path):
    layout = h5py.VirtualLayout(X.shape, float)
    layout[:] = h5py.VirtualSource("lost.h5", "x", X.shape)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("chunked", X.shape, float, chunks=(1000, 3))[:7000] = X[:7000]
        file.create_dataset("plain", X.shape, float)
        file.create_virtual_dataset("virtual", layout)
    for name, words in {"chunked": "2 of 9 chunks", "plain": "all of it", "virtual": "'lost.h5'"}.items():
        with pytest.warns(UserWarning, match=words):
            read(tmp_path / "x.h5" / name)


@pytest.mark.parametrize("location", ["start", "end"])
def test_chunks_that_a_shard_lacks_are_named(location, tmp_path):
    sharding = ShardingCodec(chunk_shape=(500, 2), index_location=location)
    array = zarr.create_array(
        tmp_path, shape=X.shape, dtype=float, chunks=(4000, 4), serializer=sharding, compressors=None
    )
    array[:] = X
    assert_reads(tmp_path, X)
    array[4500:5000] = 0
    with pytest.warns(UserWarning, match=r"2 chunk\(s\) of .* beginning with 'c/1/0'"):
        read(tmp_path)


@pytest.mark.parametrize("version", [2, 3])
def test_stale_consolidated_metadata_hides_nothing(version, tmp_path):
    group = zarr.create_group(tmp_path, zarr_format=version)
    array = group.create_array("x", data=X[:5000])
    zarr.consolidate_metadata(tmp_path)
    array.append(X[5000:])
    group.create_group("later").create_array("y", data=X)
    for data in tmp_path, zarr.open_group(tmp_path):
        with pytest.warns(UserWarning, match="The groups 'later'"):
            assert_reads(data, X)


def test_few_rows_of_many_large_chunks_are_read_chunk_by_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr("streamrobust._formats.zarr.TOGETHER_BYTES", 1000)
    zarr.create_array(tmp_path, data=X, chunks=(4000, 2))
    assert_array_equal(open_data(tmp_path).read(3990, 4020), X[3990:4020])


def test_output_is_format_3_whatever_zarrs_configuration(tmp_path):
    with zarr.config.set({"default_zarr_format": 2}):
        make_teacher(100, 4, store=tmp_path / "teacher")
        model = RobustCovariance().fit(make_corrupted(1000, 3, store=tmp_path / "x", random_state=0).X)
        model.save(tmp_path / "model")
        assert_array_equal(load(tmp_path / "model").covariance_, model.covariance_)
    assert not list(tmp_path.rglob(".z*"))


@pytest.mark.parametrize("engine", ["netcdf4", "scipy", "zarr"])
def test_an_xarray_variable_counts_as_in_memory_only_once_it_is_loaded(engine, tmp_path):
    dataset = xr.Dataset({"v": (("t", "c"), X)})
    if engine == "zarr":
        dataset.to_zarr(tmp_path / "x")
    else:
        dataset.to_netcdf(tmp_path / "x", engine=engine)
    with xr.open_dataset(tmp_path / "x", engine=engine) as opened:
        assert not open_data(opened.v).in_memory
        assert_reads(opened.v, X)
        assert not open_data(opened.v).in_memory
        assert open_data(opened.v.load()).in_memory


def test_a_store_that_is_not_local_is_used_on_one_event_loop(tmp_path):
    """A remote store's connections belong to the loop that opened them."""
    loops = set()

    class Remote(WrapperStore):
        async def get(self, *args, **kwargs):
            loops.add(asyncio.get_running_loop())
            return await super().get(*args, **kwargs)

    zarr.create_array(tmp_path, shape=X.shape, chunks=(1000, 3), shards=(3000, 3), dtype="f8")[:8000] = X[
        :8000
    ]
    source = open_data(zarr.open_array(Remote(LocalStore(tmp_path))))
    source.verify()
    with pytest.warns(UserWarning, match="1 chunk.*'c/2/0'"):
        source.warn_of_gaps()
    assert_array_equal(source.read(0, 8000), X[:8000])
    assert len(loops) == 1
