"""The flags that state a text file's layout, and files without a header."""

import numpy as np
import pandas as pd
import pytest
import typer
from numpy.testing import assert_allclose

from streamrobust import load
from streamrobust.cli import app

X = np.random.default_rng(0).normal(size=(200, 4))


def test_every_command_that_reads_data_takes_the_layout():
    for name, command in typer.main.get_command(app).commands.items():
        options = {option.name for option in command.params}
        assert name == "demo" or {"separator", "header", "skip_rows", "comment"} <= options, name


def test_the_layout_is_kept_with_the_model(run):
    np.savetxt("x.txt", X, delimiter=":", header="1:2:3:4\n10:20:30:40", footer="!5:6:7:8", comments="")
    assert run("covariance x.txt --out m --separator : --skip-rows 1 --header --comment !")[0] == 0
    assert load("m").feature_names_in_.tolist() == ["10", "20", "30", "40"]
    assert run("apply m x.txt --out r.csv")[0] == 0
    assert_allclose(pd.read_csv("r.csv").score, load("m").score_samples(X))
    np.savetxt("x.txt", X, delimiter="\t")
    assert run("apply m x.txt --out s.csv --separator tab --skip-rows 0 --no-header")[0] == 0
    assert pd.read_csv("s.csv").equals(pd.read_csv("r.csv"))


@pytest.mark.parametrize("keep", ["", " --keep 1", " --keep 0"])
def test_a_model_fitted_with_keep_takes_its_file_without_a_header(keep, run):
    np.savetxt("x.csv", X, delimiter=",")
    assert run("covariance x.csv --keep 1 --out m")[0] == 0
    assert run(f"apply m x.csv --out r.csv{keep}")[0] == 0
    assert_allclose(pd.read_csv("r.csv").score, load("m").score_samples(X[:, [0, 2, 3]]))
