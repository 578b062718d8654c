"""No source is loaded whole: a fit of a large one, in a process of its own, stays within its limit."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import zarr
from planted import holed

from streamrobust import RobustCovariance
from streamrobust.datasets import make_corrupted

RECIPE = {"n_samples": 4_000_000, "n_features": 16, "random_state": 0}  # 512 MB
SCRIPT = """
import dask, numpy as np
from streamrobust import RobustCovariance
from streamrobust.cli.demo import peak_memory
from streamrobust.datasets import make_corrupted

dask.config.set(num_workers=2)
RobustCovariance().fit(make_corrupted(3000, 16, random_state=0).X)
before, data = peak_memory(), {data}
model = RobustCovariance(memory_limit="128MB", sample_size={sample_size}, random_state=0).fit(data)
print(model.n_outliers_, int((model.predict(data) == -1).sum()), peak_memory() - before)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    np.save(folder / "x.npy", make_corrupted(**RECIPE, store=folder / "x.zarr").X[:])
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    ("data", "sample_size"),
    [
        ("'x.zarr'", "'auto'"),
        ("'x.npy'", "0"),
        ("np.load('x.npy', mmap_mode='r')", "'auto'"),
        (f"make_corrupted(**{RECIPE}, lazy=True).X", "'auto'"),
    ],
)
def test_a_fit_and_its_flags_stay_within_memory_limit(data, sample_size, folder):
    script = SCRIPT.format(data=data, sample_size=sample_size)
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=True
    )
    dropped, flagged, growth = map(int, result.stdout.split())
    assert dropped == flagged == pytest.approx(400_000, rel=0.01)
    assert growth < 128e6


MONITOR = """
import dask, numpy as np
from streamrobust import Monitor
from streamrobust.cli.demo import peak_memory

def run(data):
    monitor = Monitor(memory_limit="128MB").fit(data)
    return int((monitor.predict(data) == -1).sum()), int(monitor.episodes(data)["start"].iloc[-1])

dask.config.set(num_workers=2)
run("small.zarr")
before = peak_memory()
print(*run("x.zarr"), peak_memory() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_monitor_and_its_episodes_stay_within_memory_limit(tmp_path):
    rows = np.random.default_rng(0).standard_normal((2_200_000, 8))  # 141 MB
    rows[-300:, 0] += 20
    zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=(50_000, 8), compressors=None)
    zarr.create_array(tmp_path / "small.zarr", data=rows[-3000:])
    result = subprocess.run([sys.executable, "-c", MONITOR], cwd=tmp_path, capture_output=True, check=True)
    n_alarms, start, growth = map(int, result.stdout.split())
    assert n_alarms == pytest.approx(22_000, rel=0.15)
    assert start == pytest.approx(len(rows) - 300, abs=20)
    assert growth < 128e6


WIDE = """
import dask, numpy as np
from streamrobust import RobustCovariance, RobustPCA, scan
from streamrobust.cli.demo import peak_memory

def run(data):
    RobustPCA(5, memory_limit="128MB").fit(data).orthogonal_distances(data).sum().compute()
    scan(data, reference=data, memory_limit="128MB").scores.sum().compute()

dask.config.set(num_workers=2)
run("small.zarr")
before = peak_memory()
run("x.zarr")
print(peak_memory() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_wide_rows_stay_within_memory_limit(tmp_path):
    rows = np.random.default_rng(0).standard_normal((60_000, 320))  # 154 MB
    zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=(2000, 320), compressors=None)
    zarr.create_array(tmp_path / "small.zarr", data=rows[:60, :100])
    result = subprocess.run([sys.executable, "-c", WIDE], cwd=tmp_path, capture_output=True, check=True)
    assert int(result.stdout) < 128e6


LAYOUTS = """
import dask, numpy as np
from streamrobust import RobustCovariance, cli
from streamrobust.cli.demo import peak_memory

dask.config.set(num_workers=2)
cli.app(["convert", "small.parquet", "small.zarr"], standalone_mode=False)
model = RobustCovariance(memory_limit="128MB").fit("small.parquet")
model.transform("small.parquet").compute()
before = peak_memory()
cli.app(["convert", "x.parquet", "x.zarr", "--memory-limit", "128MB"], standalone_mode=False)
model.transform("x.parquet").sum().compute()
print(peak_memory() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("shape", [(5_000_000, 4), (100_000, 150)], ids=["tall", "wide"])
def test_one_large_row_group_stays_within_memory_limit(shape, tmp_path):
    columns = np.random.default_rng(0).standard_normal(shape[::-1])
    table = pa.table({f"c{j}": column for j, column in enumerate(columns)})
    pq.write_table(table, tmp_path / "x.parquet", row_group_size=shape[0])
    pq.write_table(table[:1000], tmp_path / "small.parquet")
    result = subprocess.run([sys.executable, "-c", LAYOUTS], cwd=tmp_path, capture_output=True, check=True)
    assert int(result.stdout.split()[-1]) < 128e6
    assert np.array_equal(zarr.open_array(tmp_path / "x.zarr"), columns.T)


CELLS = """
import dask
from streamrobust import cli, load
from streamrobust._engine.memory import release
from streamrobust.cli.demo import peak_memory

def run(name):
    for line in (
        f"covariance {name}.zarr --out {name} --nan-policy use --flag-cells --keep id",
        f"apply {name} {name}.zarr --out {name}-r.parquet --explain --keep id",
        f"impute {name} {name}.zarr --out {name}-f.parquet",
    ):
        cli.app([*line.split(), "--memory-limit", "128MB"], standalone_mode=False)
        release(2**30)  # as the end of the command's own process would
    load(name).explain(f"{name}.zarr", top=100)

dask.config.set(num_workers=2)
run("small")
before = peak_memory()
run("x")
print(peak_memory() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_gaps_reasons_and_kept_columns_stay_within_memory_limit(tmp_path):
    columns = holed(np.random.default_rng(0).standard_normal((16, 1_000_000)), 0.02)
    for name, n in ("x", 1_000_000), ("small", 1000):
        array = zarr.create_array(tmp_path / f"{name}.zarr", data=columns.T[:n], chunks=(20_000, 16))
        array.attrs["columns"] = ["id", *"abcdefghijklmno"]
    result = subprocess.run([sys.executable, "-c", CELLS], cwd=tmp_path, capture_output=True, check=True)
    assert int(result.stdout.split()[-1]) < 128e6


IMAGES = """
import sys, dask
from streamrobust import cli
from streamrobust.cli.demo import peak_memory

def run(name):
    line = f"{sys.argv[1]} model {name}.tif --out {name}-out.tif --memory-limit 96MB"
    cli.app(line.split(), standalone_mode=False)

dask.config.set(num_workers=2)
run("small")
before = peak_memory()
run("x")
print(peak_memory() - before)
"""
TILES = {"tiled": True, "blockxsize": 512, "blockysize": 512}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(("command", "layout"), [("apply", {}), ("impute", TILES)], ids=["strips", "tiles"])
def test_the_records_of_an_image_stay_within_memory_limit(command, layout, tmp_path):
    """A pixel's record is several times as large as its three bytes."""
    bands = np.random.default_rng(0).integers(1, 200, (3, 1024, 6000), "u1")
    bands[0, ::100, ::100] = 0
    for name, pixels, options in ("x", bands, layout), ("small", bands[:, :64, :64], {}):
        _, height, width = pixels.shape
        path = tmp_path / f"{name}.tif"
        with rasterio.open(path, "w", "GTiff", width, height, 3, dtype="uint8", nodata=0, **options) as image:
            image.write(pixels)
    RobustCovariance(nan_policy="use").fit(tmp_path / "small.tif").save(tmp_path / "model")
    result = subprocess.run(
        [sys.executable, "-c", IMAGES, command], cwd=tmp_path, capture_output=True, check=True
    )
    assert int(result.stdout.split()[-1]) < 96e6
    with rasterio.open(tmp_path / "x-out.tif") as image:
        if command == "impute":
            assert np.array_equal(image.read() * (bands > 0), bands)
        else:
            assert image.shape == bands.shape[1:]
