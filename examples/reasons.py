"""From a CSV file with gaps and an id column to a list of ids, each with the reason for its flag."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from streamrobust import RobustCovariance, open_data

rng = np.random.default_rng(0)
weight = rng.normal(20, 4, 5000)
parcels = pd.DataFrame({"kg": weight, "litres": 3 * weight, "price": 5 + 2 * weight}) + rng.normal(
    size=(5000, 3)
)
parcels = parcels.round(2).mask(rng.random(parcels.shape) < 0.03)
parcels.loc[17] = 12.1, 36.0, 61.5  # each value is usual in its column, but the price is not for so little
parcels.loc[4200] = 210.0, np.nan, 47.2  # a slipped decimal point
parcels.insert(0, "id", [f"P-{number:05}" for number in parcels.index])

with tempfile.TemporaryDirectory() as folder:
    parcels.to_csv(path := Path(folder, "parcels.csv"), index=False)

    model = RobustCovariance(nan_policy="use").fit(open_data(path, columns=["kg", "litres", "price"]))
    reasons = model.explain(path, top=2).join(pd.read_csv(path, usecols=["id"]), on="row")

for line in reasons.itertuples():
    print(f"{line.id}: {line.column} is {line.value:g}, expected {line.expected:.0f}")
