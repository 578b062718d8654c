"""The command suggests `--power-transform`, and what it writes under it is in the columns' own units."""

import json

import numpy as np
import pandas as pd
import pytest


def test_the_summary_suggests_the_flag_and_apply_keeps_the_units(run):
    rng = np.random.default_rng(0)
    size, noise, heat = rng.standard_normal((3, 3000))
    frame = pd.DataFrame({"heat": heat, "price": 100 * np.exp(size + 0.1 * noise), "weight": np.exp(size)})
    price = frame.price[7]
    frame.loc[7, "price"] /= 100
    frame.to_parquet("t.parquet")
    assert "with --power-transform" in run("covariance t.parquet --out plain")[1]
    assert "skewed" not in run("covariance t.parquet --out heat --columns heat")[1]

    facts = json.loads(run("covariance t.parquet --out model --power-transform --json")[1])
    assert (facts["transformed"], facts["n_outliers"]) == (["price", "weight"], 1)
    assert run("apply model t.parquet --out worst.csv --top 1 --explain")[0] == 0
    worst = pd.read_csv("worst.csv").iloc[0]
    assert worst["value"] == pytest.approx(price / 100)
    assert worst["expected"] == pytest.approx(price, rel=0.4)
