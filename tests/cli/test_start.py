"""A mistake is refused before the slow imports. That is tested by what a process imports, not by a clock."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from streamrobust import Monitor, RobustCovariance, cli
from streamrobust._formats.registry import FILE_FORMATS
from streamrobust._formats.suffixes import READ_SUFFIXES

SLOW = {
    *("dask.array", "distributed", "matplotlib", "numba", "pandas", "pyarrow.compute", "sklearn", "zarr"),
    *("scipy.linalg", "scipy.special"),
}
RUNNER = """
import contextlib, io, json, sys
from streamrobust.cli import main

results = []
for line in sys.argv[1:]:
    sys.argv = ["streamrobust", *line.split()]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            main()
        except SystemExit as stop:
            results.append([stop.code, said.getvalue(), list(sys.modules)])
print(json.dumps(results))
"""
# Each is right as far as its paths and options tell.
LINES = {
    "covariance": "x.csv --out new",
    "pca": "x.csv --out new",
    "regression": "x.csv --target a --out new",
    "network": "x.csv x.csv --out new",
    "monitor": "x.csv --out new",
    "episodes": "model-of-times x.csv --out new.csv",
    "apply": "model x.csv --out new.parquet",
    "impute": "model x.csv --out new.csv",
    "compare": "model x.csv",
    "update": "model x.csv",
    "scan": "x.csv --reference x.csv --out new.csv",
    "convert": "x.csv new",
}
OWN_MISTAKES = {
    "covariance x.csv --out new --nan-policy omitt": "nan_policy must be",
    "covariance x.csv --out new --by a --half-life 9": "does not support half_life",
    "covariance x.csv --out new --report taken.csv": "an HTML page",
    "covariance x.csv --out new.json": "only as a Zarr store",
    "covariance x.csv --out model": "already exists",
    "pca x.csv --out new --components 0": "n_components must be",
    "regression x.csv --target a --out new --max-contamination 2": "max_contamination must be",
    "network x.csv x.csv --out new --activation tanh": "activation must be",
    "network x.csv y.csv --out new": "'y.csv' does not exist",
    "network x.csv x.csv --out new --mask y.csv": "'y.csv' does not exist",
    "monitor x.csv --out new --false-alarm-rate 5": "false_alarm_rate must be",
    "episodes model-of-times x.csv --false-alarm-rate 5": "false_alarm_rate must be",
    "apply model x.csv --out new.csv --top 0": "top must be",
    "apply model x.csv --out new.xlsx": "cannot be written as",
    "apply x.csv model --out new.csv": "'x.csv' is not a saved model",
    "apply model-of-times x.csv --out new.csv --top 3": "Leave --top out",
    "apply model-of-times x.csv --out new.csv --explain": "Leave --explain",
    "impute model-of-times x.csv --out new.csv": "A monitor cannot fill gaps",
    "compare model-of-times x.csv": "A monitor cannot compare batches",
    "episodes model x.csv": "A covariance model knows no episodes",
    "covariance x.csv --out new --by a --sample-weight b": "does not support sample_weight",
    "scan x.csv --reference y.csv": "'y.csv' does not exist",
}


@pytest.fixture
def folder(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    rows.to_csv(tmp_path / "x.csv", index=False)
    RobustCovariance().fit(rows).save(tmp_path / "model")
    Monitor(0.1).fit(rows).save(tmp_path / "model-of-times")
    for name in "taken", "taken.csv", "taken.parquet":
        (tmp_path / name).touch()
    return tmp_path


def in_one_process(lines, folder):
    """For each line its status, what it said, and the modules that had been imported by its end."""
    process = subprocess.run(
        [sys.executable, "-c", RUNNER, *lines], cwd=folder, capture_output=True, check=True
    )
    return zip(lines, json.loads(process.stdout), strict=True)


def test_mistakes_are_refused_before_the_slow_imports(folder):
    assert {command.callback.__name__ for command in cli.app.registered_commands} == {*LINES, "demo"}
    mistakes = dict(OWN_MISTAKES)
    for command, arguments in LINES.items():
        line = f"{command} {arguments}"
        mistakes[line.replace("x.csv", "y.csv", 1)] = "'y.csv' does not exist"
        mistakes[f"{line} --memory-limit much"] = "memory_limit must be"
        mistakes[f"{line} --encoding utf-9"] = "encoding must be"
        mistakes[f"{line} --colums a"] = "No such option"
        if "model" in line:
            mistakes[line.replace("model", "modle")] = "does not exist"
        if "new" in line:
            mistakes[line.replace("new", "taken")] = "exists"
            mistakes[line.replace("new", "taken/new")] = "is not a folder"
    for line, (status, said, modules) in in_one_process(list(mistakes), folder):
        assert status == 2 and mistakes[line] in said, line
        assert not SLOW.intersection(modules), line


def test_help_and_version_import_no_numerical_library(tmp_path):
    lines = ["--version", "--help", *(f"{command} --help" for command in [*LINES, "demo"])]
    for line, (status, _, modules) in in_one_process(lines, tmp_path):
        assert status == 0
        assert not {*SLOW, "numpy", "dask"}.intersection(modules), line


def test_a_command_imports_only_what_it_uses(folder):
    """The lines share a process, so each rules out no more than those before it."""
    libraries = {"sklearn", "scipy.stats", "distributed", "matplotlib", "dask.dataframe"}
    no_network = {*libraries, "streamrobust._network", "streamrobust._report.frame"}
    no_regression = {*no_network, "streamrobust._regression", "scipy.optimize"}
    no_monitor = {*no_regression, "streamrobust._fit.series", "streamrobust._monitor.watch", "dask.array"}
    no_fit = {*no_monitor, "streamrobust._fit.driver"}
    unused = {
        "covariance x.csv --out new --columns a,z": {*no_fit, "scipy.linalg", "scipy.special"},
        "apply model x.csv --out new.csv --explain": no_fit,
        "covariance x.csv --out new": no_monitor,
        "update new x.csv --again": no_monitor,
        "pca x.csv --out components": no_monitor,
        "episodes model-of-times x.csv": no_regression,
        "regression x.csv --target a --out line": no_network,
    }
    for line, (status, said, modules) in in_one_process(list(unused), folder):
        assert status == (2 if "a,z" in line else 0), said
        assert not unused[line].intersection(modules), line


def test_the_suffixes_are_those_of_the_formats():
    assert {suffix for file_format in FILE_FORMATS for suffix in file_format.suffixes} == READ_SUFFIXES
