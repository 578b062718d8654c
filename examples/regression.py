"""Find what a square metre and a district are worth, in a file where some areas were typed in square feet."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from streamrobust import RobustLinearRegression

rng = np.random.default_rng(0)
flats = pd.DataFrame({"area": rng.uniform(30, 150, 20_000), "district": rng.choice(["east", "west"], 20_000)})
flats["rent"] = 200 + 12 * flats["area"] + 150 * (flats["district"] == "west") + rng.normal(0, 60, 20_000)
flats.loc[:999, "area"] *= 10.76

with tempfile.TemporaryDirectory() as folder:
    flats.to_parquet(path := Path(folder) / "flats.parquet")
    model = RobustLinearRegression(categorical=["district"]).fit(path, "rent")

print(model.summary().round(2))
print(f"outliers: {model.n_outliers_:,}")
print(f"least squares gives {np.polyfit(flats['area'], flats['rent'], 1)[0]:.1f} for a square metre")
