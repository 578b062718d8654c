"""Test the batches of a store that grows by a day at a time: fit, append, compare, update."""

import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
import zarr

from streamrobust import RobustCovariance, load

DAY, HOUR = 12_000, 500  # rows
rng = np.random.default_rng(0)

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    store = zarr.create_array(folder / "log.zarr", data=rng.standard_normal((3 * DAY, 6)), chunks=(DAY, 6))
    RobustCovariance(batch_size=HOUR).fit(store).save(folder / "model.zarr")

    for day in 4, 5, 6:
        rows = rng.standard_normal((DAY, 6))
        if day == 5:  # one sensor is off by one deviation for two hours, which no single row shows
            rows[9 * HOUR : 11 * HOUR, 2] += 1
        store.append(rows)

        model = load(folder / "model.zarr")
        new = da.from_zarr(store)[model.n_samples_ :]  # the earlier rows are not read again
        for batch in model.compare(new).query("odd").itertuples():
            print(f"day {day}, hour {batch.start // HOUR}: look at column {batch.columns[0]}")
        model.partial_fit(new).save(folder / "model.zarr", overwrite=True)  # without the odd hours

    print(f"{model.n_samples_:,} rows, and a mean of {abs(model.location_[2]):.1f} in that column")
