"""Numbers beyond the CF conventions' valid range are missing, in every container."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from reductions import read

NAN = np.nan
PACKED = {"scale_factor": np.float32(0.1), "add_offset": np.float32(5)}
# The stored type and numbers, the attributes, and the values
CASES = [
    ("f8", [-11, -10, 10, 11], {"valid_range": [-10.0, 10.0]}, [NAN, -10, 10, NAN]),
    ("f4", [0, 0.1, 0.2, -9], {"valid_max": 0.1}, [0, 0.1, NAN, -9]),
    ("i2", [-1, 0, 1, 999], {"valid_min": np.int16(0)}, [NAN, 0, 1, 999]),
    ("i2", [-1, 0, 33, 34], {"valid_range": np.int16([0, 33]), **PACKED}, [NAN, 5, 8.3, NAN]),
    ("i2", [-1, 0, 33, 34], {"valid_range": np.float32([5, 8.3]), **PACKED}, [NAN, 5, 8.3, NAN]),
    ("i2", [-1, 0, 3, 4], {"valid_min": np.int16(0), "scale_factor": -2.0}, [NAN, 0, -6, -8]),
    ("i1", [0, 1, -6, -5], {"valid_range": np.int8([1, -6]), "_Unsigned": "true"}, [NAN, 1, 250, NAN]),
    ("f8", [-1, 0, 9, 10], {"valid_range": "0, 9"}, [NAN, 0, 9, NAN]),
]
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def write(path, dtype, stored, attributes, form="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("time", len(stored))
        variable = file.createVariable("v", dtype, ["time"])
        variable[:] = stored
        variable.setncatts(attributes)


@pytest.mark.parametrize(("dtype", "stored", "attributes", "values"), CASES)
def test_numbers_beyond_the_valid_range_are_missing(dtype, stored, attributes, values, tmp_path):
    write(tmp_path / "new.nc", dtype, stored, attributes)
    write(tmp_path / "classic.nc", dtype, stored, attributes, "NETCDF3_CLASSIC")
    raw = xr.load_dataset(tmp_path / "new.nc", mask_and_scale=False)
    raw.to_zarr(tmp_path / "x.zarr")
    decoded = xr.load_dataset(tmp_path / "new.nc")
    for data in *tmp_path.iterdir(), raw, decoded, decoded.chunk(2):
        assert_allclose(read(data)[0].ravel(), values, rtol=1e-6)


@pytest.mark.parametrize(("limits", "words"), [([1.0, 2, 3], "not two numbers"), ([2.0, 1], "is empty")])
def test_a_range_that_makes_no_sense_is_refused(limits, words, tmp_path):
    write(tmp_path / "x.nc", "f8", [1, 2], {"valid_range": limits})
    with pytest.raises(ValueError, match=words):
        read(tmp_path / "x.nc")
