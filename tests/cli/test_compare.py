"""The command `compare`, and the odd batches that `covariance` lists."""

import json
import re

import numpy as np
import pandas as pd


def test_odd_batches_are_told_with_their_times(run):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((3000, 2)), columns=["a", "b"])
    frame["at"] = pd.date_range("2026-01-01", periods=3000, freq="min")
    frame["id"] = frame.index + 1
    frame.loc[120:179, "b"] += 2
    frame.to_parquet("x.parquet")
    frame.to_csv("x.csv", index=False)
    fit = "covariance x.parquet --out m --batch-size 60 --keep at,id --json"
    for line in fit, "compare m x.parquet --keep at,id --json":
        (odd,) = json.loads(run(line)[1])["odd_batches"]
        assert (odd["first_at"], odd["last_at"]) == ("2026-01-01T02:00:00", "2026-01-01T02:59:00")
        assert (odd["first_id"], odd["last_id"]) == (121, 180)
    table = r"first_at +last_at .*\n +120 +180 +2026-01-01 02:00:00 +2026-01-01 02:59:00 +[\d.]+ +'b'\n$"
    assert re.search(table, run("compare m x.csv --keep at")[1])
    code, _, err = run("compare m x.csv --keep when")
    assert code == 2
    assert "'when'" in err
