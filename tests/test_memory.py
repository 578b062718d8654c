"""No source is loaded whole: a fit of a large one, in a process of its own, stays within its limit."""

import subprocess
import sys

import numpy as np
import pytest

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
