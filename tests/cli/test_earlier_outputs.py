"""What earlier releases wrote: tables, models, and the result of applying one to the other."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from reductions import rows_of

from streamrobust import open_data

pytestmark = pytest.mark.filterwarnings("ignore:1 rows hold NaN")

ROWS = [[0, 0, 0, 0], [4, 0, 0, 0], [0, 4, 0, 0], [0, 9, 0, 0], [0, np.nan, 0, 0]]


@pytest.fixture(autouse=True)
def fixtures(tmp_path):
    for name in "table", "filled", "covariance", "network", "result":
        shutil.copytree(Path(__file__).parent.parent / "fixtures" / f"{name}-v1.zarr", tmp_path / name)


def test_a_converted_table_opens_and_can_be_replaced(run):
    source = open_data("table")
    assert source.names == ("a", "b", "c", "débit")
    assert_array_equal(rows_of(source), ROWS)
    np.save("x.npy", np.eye(2))
    assert run("convert x.npy table --overwrite")[0] == 0
    assert_array_equal(rows_of(open_data("table")), np.eye(2))


def test_a_filled_table_opens_and_can_be_replaced(run):
    source = open_data("filled")
    assert source.names == ("a", "b", "débit")
    assert_allclose(rows_of(source), [[0, 0, 0], [2, 0.01561458, 1]], atol=1e-8)
    assert run("impute covariance table --out filled --overwrite")[0] == 0
    assert_array_equal(rows_of(open_data("filled"))[:4], ROWS[:4])


def test_a_result_opens_and_is_what_apply_still_writes(run):
    def content():
        group = zarr.open_group("result", mode="r")
        return dict(group.attrs), {name: array[:] for name, array in group.arrays()}

    assert rows_of(open_data("result", columns=["outlier"])).ravel().tolist() == [0, 1, 0, 1, 0]
    attributes, arrays = content()
    assert run("apply covariance table --out result --overwrite")[0] == 0
    assert (content()[0], set(content()[1])) == (attributes, set(arrays))
    for name, array in content()[1].items():
        assert array.dtype == arrays[name].dtype
        assert_allclose(array, arrays[name])


def test_a_network_is_still_applied(run):
    assert json.loads(run("apply network table --out r --json")[1])["n_missing"] == 1
    weights, biases, signs = (
        zarr.open_array(f"network/{name}")[:] for name in ("weights", "biases", "signs")
    )
    expected = 1 + (signs * np.maximum(ROWS @ weights.T + biases, 0)).mean(1)
    assert_allclose(zarr.open_array("r/prediction"), expected, atol=1e-8)


@pytest.mark.parametrize("flag", ["--p-values", "--clusters"])
@pytest.mark.parametrize(
    ("model", "words"),
    [("covariance", "needs a refit"), ("network", "A network model does not support {flag}")],
)
def test_a_field_that_the_model_lacks_is_refused_before_any_write(model, words, flag, run, tmp_path):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    code, out, err = run(f"apply {model} table --out result --overwrite {flag}")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert words.format(flag=flag) in err
    assert files() == before
