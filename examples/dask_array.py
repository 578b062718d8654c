"""Fit a filtered Dask array, whose length is unknown, and whiten the rows that are kept."""

from streamrobust import RobustCovariance
from streamrobust.datasets import make_corrupted

X = make_corrupted(200_000, 8, corruption="shift", size=4, lazy=True, random_state=0).X
X = X[abs(X[:, 0]) % 1 > 0.1]  # any selection of rows will do; this one takes nine in ten

model = RobustCovariance(random_state=0).fit(X)
print(f"rows: {model.n_samples_:,}")
print(f"outliers: {model.n_outliers_:,}")

white = model.transform(X)[model.predict(X) == 1]  # still lazy
print(f"variances: {white.var(axis=0).compute().round(2)}")
