"""A row's result may depend on the rows before it, and never on how the rows are cut."""

from dataclasses import dataclass
from itertools import pairwise

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from planted import counted

from streamrobust._engine.history import Collecting, Trailing
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block
from streamrobust._engine.rowwise import map_rows
from streamrobust._io.opening import open_table

LIMIT = 10**8


@dataclass(frozen=True)
class Sums:
    """Each row's number, and the sum of its first cell and the `history` before it."""

    history: int

    def __call__(self, window):
        totals = np.append(0, np.cumsum(window.x[:, 0]))
        places = np.arange(window.n_earlier, len(window.x))
        sums = totals[places + 1] - totals[np.maximum(places - self.history, 0)]
        return np.column_stack([window.first_row + places, sums])


def sums(history):
    return Trailing(Sums(history), history)


def table(n):
    return np.random.default_rng(0).integers(1, 1000, (n, 2)).astype(float)


def slow_sums(rows, history):
    return [[i, rows[max(i - history, 0) : i + 1, 0].sum()] for i in range(len(rows))]


def test_a_trailing_function_takes_plain_rows():
    assert_array_equal(sums(3)(table(10)), slow_sums(table(10), 3))


@given(st.lists(st.integers(1, 12), min_size=2, max_size=12), st.integers(1, 15), st.randoms())
def test_neighbouring_blocks_combine_in_any_order(heights, history, random):
    rows = table(sum(heights))
    collecting = Collecting(sums(history))
    bounds = np.cumsum([0, *heights]).tolist()
    stretches = [collecting.chunk(Block(rows[start:stop], start)) for start, stop in pairwise(bounds)]
    while len(stretches) > 1:
        i = random.randrange(len(stretches) - 1)
        stretches[i : i + 2] = [collecting.combine(*stretches[i : i + 2])]
        assert max(len(stretches[i].head), len(stretches[i].tail)) <= history
    assert_array_equal(np.concatenate(stretches[0].result), slow_sums(rows, history))


@pytest.mark.parametrize("history", [1, 4, 50])
@pytest.mark.parametrize("heights", [(30,), (1,) * 12, (0, 0, 3, 0, 1, 20, 0, 4, 4, 2, 0)], ids=str)
def test_tiny_and_empty_chunks_hand_on_their_history(heights, history):
    rows = table(sum(heights))
    source = open_table(da.from_array(rows, (heights, 1)))
    assert_array_equal(map_rows(source, sums(history), LIMIT).compute(), slow_sums(rows, history))
    pieces = Passes(source, LIMIT).reduce(Collecting(sums(history))).result
    assert_array_equal(np.concatenate(pieces), slow_sums(rows, history))


def test_chunks_of_unknown_height_are_measured():
    rows = table(60)
    array = da.from_array(rows, (7, 2))
    source = open_table(array[array[:, 1] > 700])
    assert_array_equal(map_rows(source, sums(5), LIMIT).compute(), slow_sums(rows[rows[:, 1] > 700], 5))


@pytest.mark.parametrize("history", [3, 9000])
def test_a_long_table_is_read_once(history):
    rows = table(40_000)
    expected = sums(history)(rows)
    assert_array_equal(map_rows(open_table(rows), sums(history), LIMIT), expected)
    array, reads = counted(rows, (3000, 2))
    assert_array_equal(map_rows(open_table(array), sums(history), LIMIT).compute(), expected)
    assert reads() == 1


def test_a_slice_of_the_results_reads_only_its_chunk_and_the_one_before():
    rows = table(100)
    reads = []

    def read(chunk, block_id):
        reads.append(block_id[0])
        return chunk

    array = da.from_array(rows, (10, 2)).map_blocks(read, meta=rows[:0])
    results = map_rows(open_table(array), sums(5), LIMIT)
    assert_array_equal(results[70:80].compute(), slow_sums(rows, 5)[70:80])
    assert sorted(reads) == [6, 7]


@pytest.mark.parametrize("rows", [np.empty((0, 2)), da.empty((0, 2))], ids=["numpy", "dask"])
def test_no_rows_have_no_results(rows):
    assert np.asarray(map_rows(open_table(rows), sums(5), LIMIT)).shape == (0, 2)
