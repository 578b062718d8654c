"""Blocks that are handed on as they were decoded hold the same rows as those that are put together."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_array_equal
from zarr.codecs import BytesCodec, TransposeCodec

from streamrobust import open_data
from streamrobust._kernels.interleaving import interleaved

X = np.random.default_rng(0).standard_normal((250, 5))


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f4", {}),
        ("f8", {"compressors": None, "config": {"order": "F"}}),
        ("f8", {"filters": [TransposeCodec(order=(1, 0))], "serializer": BytesCodec(endian="big")}),
        ("f8", {"shards": (200, 5)}),
        ("i2", {"zarr_format": 2}),
        (">f8", {"zarr_format": 2, "order": "F"}),
    ],
)
def test_a_whole_chunk_of_zarr_reads_as_its_slice_does(dtype, options, tmp_path):
    array = zarr.create_array(tmp_path, shape=X.shape, dtype=dtype, chunks=(50, 5), fill_value=7, **options)
    array[:200] = 100 * X[:200]  # the last chunk is not stored
    source = open_data(array)
    for start in range(0, 201, 25):
        assert_array_equal(source.read(start, start + 50), array[start : start + 50], strict=True)


def test_parquet_reads_alike_within_and_across_its_batches(tmp_path):
    pq.write_table(pa.table(dict(zip("abcde", X.T, strict=True))), tmp_path / "x.parquet", row_group_size=50)
    read = open_data(tmp_path / "x.parquet").reader()
    ranges = (0, 50), (50, 60), (60, 60), (60, 170), (170, 200), (20, 30), (249, 250)
    blocks = [read(start, stop) for start, stop in ranges]
    for (start, stop), block in zip(ranges, blocks, strict=True):
        assert_array_equal(block, X[start:stop], strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("widths", [[1], [1] * 7, [1] * 16, [1] * 19, [1, 3, 1, 1, 1]])
def test_interleaving_stacks_columns(widths, dtype):
    columns = [(X[:, :width] + j).astype(dtype) for j, width in enumerate(widths)]
    assert_array_equal(interleaved(columns), np.hstack(columns), strict=True)
