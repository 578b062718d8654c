"""No source is loaded whole: a fit of a large one, in a process of its own, stays within its limit."""

import sys
from functools import partial

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import zarr
from children import in_child
from planted import holed

from streamrobust import Monitor, RobustCovariance, RobustPCA, cli, load, scan
from streamrobust._engine.memory import release
from streamrobust.cli.demo import peak_memory
from streamrobust.datasets import make_corrupted

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

LIMIT = 128_000_000
RECIPE = {"n_samples": 4_000_000, "n_features": 8, "random_state": 0}  # 256 MB


@pytest.fixture(autouse=True)
def in_own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def measured(warm_up, run):
    """The result of `run` in a new process, and the bytes by which it raises the peak that `warm_up` left."""

    def measure():
        dask.config.set(num_workers=2)
        warm_up()
        before = peak_memory()
        return run(), peak_memory() - before

    return in_child(measure)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    np.save(folder / "x.npy", make_corrupted(**RECIPE, store=folder / "x.zarr").X[:])
    return folder


SOURCES = {
    "zarr": lambda folder: folder / "x.zarr",
    "npy": lambda folder: folder / "x.npy",
    "mapped": lambda folder: np.load(folder / "x.npy", mmap_mode="r"),
    "dask": lambda _: make_corrupted(**RECIPE, lazy=True).X,
}


@pytest.mark.parametrize(
    ("source", "sample_size"), [("zarr", "auto"), ("npy", 0), ("mapped", "auto"), ("dask", "auto")]
)
def test_a_fit_and_its_flags_stay_within_memory_limit(source, sample_size, folder):
    def warm_up():
        RobustCovariance().fit(make_corrupted(3000, 8, random_state=0).X)

    def run():
        data = SOURCES[source](folder)
        model = RobustCovariance(memory_limit=LIMIT, sample_size=sample_size, random_state=0).fit(data)
        return model.n_outliers_, int((model.predict(data) == -1).sum())

    (dropped, flagged), growth = measured(warm_up, run)
    assert dropped == flagged == pytest.approx(400_000, rel=0.01)
    assert growth < LIMIT


def test_a_search_of_the_source_beside_its_sample_stays_within_memory_limit():
    """The sample, the search's own arrays and a pass's blocks are all held at once."""
    make_corrupted(24_000, 180, random_state=0, store="x.zarr")

    def warm_up():
        RobustCovariance().fit(make_corrupted(3000, 8, random_state=0, store="small.zarr").X)

    def run():
        return RobustCovariance(memory_limit=LIMIT).fit("x.zarr").n_passes_

    n_passes, growth = measured(warm_up, run)
    assert n_passes > 10
    assert growth < LIMIT


def test_a_monitor_and_its_episodes_stay_within_memory_limit():
    def run(data):
        monitor = Monitor(memory_limit=LIMIT).fit(data)
        return int((monitor.predict(data) == -1).sum()), int(monitor.episodes(data)["start"].iloc[-1])

    rows = np.random.default_rng(0).standard_normal((2_200_000, 8))  # 141 MB
    rows[-300:, 0] += 20
    zarr.create_array("x.zarr", data=rows, chunks=(50_000, 8), compressors=None)
    zarr.create_array("small.zarr", data=rows[-3000:])
    (n_alarms, start), growth = measured(partial(run, "small.zarr"), partial(run, "x.zarr"))
    assert n_alarms == pytest.approx(22_000, rel=0.15)
    assert start == pytest.approx(len(rows) - 300, abs=20)
    assert growth < LIMIT


def test_wide_rows_stay_within_memory_limit():
    def run(data):
        RobustPCA(5, memory_limit=LIMIT).fit(data).orthogonal_distances(data).sum().compute()
        scan(data, reference=data, memory_limit=LIMIT).scores.sum().compute()

    rows = np.random.default_rng(0).standard_normal((60_000, 320))  # 154 MB
    zarr.create_array("x.zarr", data=rows, chunks=(2000, 320), compressors=None)
    zarr.create_array("small.zarr", data=rows[:60, :100])
    _, growth = measured(partial(run, "small.zarr"), partial(run, "x.zarr"))
    assert growth < LIMIT


@pytest.mark.parametrize("shape", [(5_000_000, 4), (100_000, 150)], ids=["tall", "wide"])
def test_one_large_row_group_stays_within_memory_limit(shape):
    def run(name):
        line = f"convert {name}.parquet {name}.zarr --memory-limit {LIMIT}"
        cli.app(line.split(), standalone_mode=False)
        model = RobustCovariance(memory_limit=LIMIT).fit("small.parquet")
        model.transform(f"{name}.parquet").sum().compute()

    columns = np.random.default_rng(0).standard_normal(shape[::-1])
    table = pa.table({f"c{j}": column for j, column in enumerate(columns)})
    pq.write_table(table, "x.parquet", row_group_size=shape[0])
    pq.write_table(table[:1000], "small.parquet")
    _, growth = measured(partial(run, "small"), partial(run, "x"))
    assert growth < LIMIT
    assert np.array_equal(zarr.open_array("x.zarr"), columns.T)


def test_gaps_reasons_and_kept_columns_stay_within_memory_limit():
    def run(name):
        for line in (
            f"covariance {name}.zarr --out {name} --nan-policy use --flag-cells --keep id",
            f"apply {name} {name}.zarr --out {name}-r.parquet --explain --keep id",
            f"impute {name} {name}.zarr --out {name}-f.parquet",
        ):
            cli.app([*line.split(), "--memory-limit", str(LIMIT)], standalone_mode=False)
            release(2**30)  # as the end of the command's own process would
        load(name).explain(f"{name}.zarr", top=100)

    rows = holed(np.random.default_rng(0).standard_normal((600_000, 16)), 0.02)
    for name, n in ("x", len(rows)), ("small", 1000):
        array = zarr.create_array(f"{name}.zarr", data=rows[:n], chunks=(20_000, 16), compressors=None)
        array.attrs["columns"] = ["id", *"abcdefghijklmno"]
    _, growth = measured(partial(run, "small"), partial(run, "x"))
    assert growth < LIMIT


TILES = {"tiled": True, "blockxsize": 512, "blockysize": 512}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(("command", "layout"), [("apply", {}), ("impute", TILES)], ids=["strips", "tiles"])
def test_the_records_of_an_image_stay_within_memory_limit(command, layout):
    """A pixel's record is several times as large as its three bytes."""

    def run(name):
        line = f"{command} model {name}.tif --out {name}-out.tif --memory-limit 96MB"
        cli.app(line.split(), standalone_mode=False)

    bands = np.random.default_rng(0).integers(1, 200, (3, 1024, 6000), "u1")
    bands[0, ::100, ::100] = 0
    for name, pixels, options in ("x", bands, layout), ("small", bands[:, :64, :64], {}):
        _, height, width = pixels.shape
        options = {"dtype": "uint8", "nodata": 0, **options}
        with rasterio.open(f"{name}.tif", "w", "GTiff", width, height, 3, **options) as image:
            image.write(pixels)
    RobustCovariance(nan_policy="use").fit("small.tif").save("model")
    _, growth = measured(partial(run, "small"), partial(run, "x"))
    assert growth < 96e6
    with rasterio.open("x-out.tif") as image:
        if command == "impute":
            assert np.array_equal(image.read() * (bands > 0), bands)
        else:
            assert image.shape == bands.shape[1:]
