"""Recover a sparse network from a Zarr store in which 5% of the rows are wrong."""

import tempfile
from pathlib import Path

from streamrobust import ShallowNetRegressor, tensor_init
from streamrobust.datasets import make_teacher

with tempfile.TemporaryDirectory() as name:
    store = Path(name) / "data.zarr"
    truth = make_teacher(
        200_000, 24, 4, signed=True, bias=1, nonzeros=6, fraction=0.05, store=store, random_state=0
    )

    start = tensor_init(store / "X", store / "y", random_state=0)
    print(f"start: {len(start.weights)} neurons, error {truth.error(start.weights):.3f}")

    model = ShallowNetRegressor(prune="auto", random_state=0).fit(store / "X", store / "y")
    weights = truth.matched(model.network_.weights)
    print(f"refined: error {truth.error(weights):.4f} after {model.n_passes_} passes")
    print(f"mask found: {((weights != 0) == (truth.weights != 0)).all()}")
