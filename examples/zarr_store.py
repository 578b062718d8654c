"""Fit a Zarr store, save the model, and count the rows that it flags."""

import tempfile
from pathlib import Path

from streamrobust import RobustCovariance, load
from streamrobust.datasets import make_corrupted

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    truth = make_corrupted(500_000, 32, corruption="spike", store=folder / "data.zarr", random_state=0)

    model = RobustCovariance(memory_limit="256MB", random_state=0).fit(folder / "data.zarr")
    excess = truth.error(model.covariance_) / truth.error(truth.oracle_covariance())
    print(f"error: {excess:.2f} x the oracle's")
    print(f"passes: {model.n_passes_}")

    model.save(folder / "model.zarr")
    flags = load(folder / "model.zarr").predict(folder / "data.zarr")  # lazy: nothing is read yet
    print(f"flagged: {(flags == -1).sum().compute():,} rows")
