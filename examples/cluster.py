"""Fit on worker processes, with a checkpoint. For a real cluster, pass its address to `Client`."""

import tempfile
from pathlib import Path

from distributed import Client

from streamrobust import RobustCovariance
from streamrobust.datasets import make_corrupted

if __name__ == "__main__":  # the workers import this file
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truth = make_corrupted(400_000, 16, store=folder / "data.zarr", random_state=0)
        with Client(n_workers=2, threads_per_worker=1, **local):
            model = RobustCovariance(checkpoint=folder / "checkpoint", random_state=0).fit(
                folder / "data.zarr"
            )
        excess = truth.error(model.covariance_) / truth.error(truth.oracle_covariance())
        print(f"error: {excess:.2f} x the oracle's, in {model.n_passes_} passes")
