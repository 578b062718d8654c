"""A Zarr chunk or shard of no bytes is an error that names it."""

import numpy as np
import pytest
import zarr
from zarr.storage import MemoryStore

from streamrobust import RobustCovariance, open_data

X = np.random.default_rng(0).standard_normal((400, 3))


@pytest.mark.parametrize("shards", [None, (100, 3), {"shape": (100, 3), "index_location": "start"}])
def test_a_file_of_no_bytes_is_named(shards, tmp_path):
    zarr.create_array(tmp_path, name="v", data=X, chunks=(50, 3) if shards else (100, 3), shards=shards)
    (tmp_path / "v/c/1/0").write_bytes(b"")
    with pytest.raises(OSError, match="'c/1/0'"):
        RobustCovariance().fit(tmp_path / "v")
    with pytest.raises(OSError, match="'c/1/0'"):
        open_data(tmp_path / "v").read(110, 120)


def test_an_empty_shard_is_found_where_the_store_cannot_be_listed():
    class Unlisted(MemoryStore):
        supports_listing = False

    values = {}
    zarr.create_array(MemoryStore(values), data=X, chunks=(1, 3), shards=(300, 3))
    values["c/1/0"] = values["c/1/0"][:0]
    with pytest.raises(OSError, match="'c/1/0'"):
        RobustCovariance().fit(Unlisted(values))
