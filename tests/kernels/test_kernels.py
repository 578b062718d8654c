import os
import subprocess
import sys

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.hashing import row_uniforms, value_hashes
from streamrobust._kernels.quadratic import fourth_moment_product, quadratic_forms
from streamrobust._kernels.rows import column_extremes, complete_rows, moments, shortened
from streamrobust._kernels.spreads import column_spreads, even_spreads
from streamrobust._kernels.whitening import Terms, swept, whiten

n_rows = st.sampled_from([0, 1, 47, 48, 49, 128, 129, 288, 289, 700])  # around the tiles' edges
widths = st.integers(1, 7)


def rows_and_kept(n, d):
    rng = np.random.default_rng([n, d])
    return rng, rng.standard_normal((n, d)), np.flatnonzero(rng.random(n) < 0.9)


@given(n_rows, widths, st.sampled_from([np.float32, np.float64]))
def test_whiten_matches_numpy_far_from_the_origin(n, d, dtype):
    rng, rows, _ = rows_and_kept(n, d)
    rows, centre, matrix = (rows + 1000).astype(dtype), np.full(d, 1000.1), rng.standard_normal((d, d))
    white, distances = whiten(as_floats(rows), centre, matrix)
    assert_allclose(white, (rows - centre) @ matrix, atol=1e-12)
    assert_allclose(distances, (white**2).sum(1))


@given(st.sampled_from([3, 47, 48, 49]), st.integers(1, 50), st.integers(-3, 3), st.integers(-2, 2))
def test_whiten_skips_only_zeros_and_misses_no_nan(n, d, diagonal, extra):
    rng, rows, _ = rows_and_kept(n, d)
    rows[1, -1], matrix = np.nan, np.triu(rng.standard_normal((d, max(d + extra, 1))), diagonal)
    white, distances = whiten(as_floats(rows), np.ones(d), matrix)
    assert_allclose(white, (rows - 1) @ matrix, atol=1e-12)
    assert np.flatnonzero(np.isnan(distances)).tolist() == [1]


def test_whiten_refuses_rows_of_another_width():
    with pytest.raises(ValueError, match="differ in width"):
        whiten(as_floats(np.ones((2, 3))), np.zeros(3), np.eye(2))


def test_whiten_tells_incomplete_rows_from_huge_ones():
    rows = as_floats(np.array([[1, 2], [np.nan, 0], [0, -np.inf], [1e308, -1e308], [1e200, 0]]))
    white, distances = whiten(rows, np.zeros(2), np.array([[10.0, 0], [10, 1]]))
    assert_array_equal(distances, [904, np.nan, np.nan, np.inf, np.inf])
    assert np.isnan(white[1:3]).all()
    assert complete_rows(rows).tolist() == [True, False, False, True, True]


@given(n_rows, st.integers(1, 35), st.booleans())
def test_moments_match_numpy_and_never_touch_dropped_rows(n, d, weighted):
    rng, white, kept = rows_and_kept(n, d)
    white[np.setdiff1d(np.arange(n), kept)] = np.nan
    weights = rng.uniform(0.1, 3, len(kept)) if weighted else np.ones(len(kept))
    mean, scatter = moments(as_floats(white + 1e6), kept, weights if weighted else None)
    centred = white[kept] - (mean - 1e6)
    assert_allclose(weights @ centred, 0, atol=1e-6)
    assert_allclose(scatter, (centred.T * weights) @ centred, atol=1e-6)
    assert_array_equal(scatter, scatter.T)


@given(n_rows, widths, st.integers(0, 9))
def test_sums_of_terms_match_the_dense_forms(n, d, k):
    rng, rows, _ = rows_and_kept(n, d)
    axes, (curvature, slope) = rng.standard_normal((k, d + 1)), rng.standard_normal((2, k))
    owners, matrix = rng.integers(3, size=k), rng.standard_normal((d, d + 1))
    _, distances, sums = swept(
        as_floats(rows), np.ones(d), matrix, False, Terms(axes, curvature, slope, owners, 3)
    )
    white = (rows - 1) @ matrix
    assert_allclose(distances, (white**2).sum(1))
    for owner, found in enumerate(sums):
        form, linear = (axes.T * (curvature * (owners == owner))) @ axes, (slope * (owners == owner)) @ axes
        assert_allclose(found, np.einsum("ni,ij,nj->n", white, form, white) + white @ linear, atol=1e-9)


@pytest.mark.parametrize(
    ("fast", "slow"), [(quadratic_forms, twins.forms), (fourth_moment_product, twins.product)]
)
@given(n_rows, widths, st.integers(1, 9), st.integers(0, 1))
def test_forms_and_products_match_the_dense_tensor(fast, slow, n, d, k, unused):
    rng, white, kept = rows_and_kept(n, d + unused)
    matrices = rng.standard_normal((k, d + 1, d + 1)).astype(np.float32)
    matrices += matrices.transpose(0, 2, 1).copy()
    scales = rng.uniform(0.5, 1, n)
    expected = slow((white[:, :d] * scales[:, None])[kept], matrices)
    found = fast(shortened(white, scales, d), kept, matrices).reshape(expected.shape)
    assert_allclose(found, expected, atol=1e-5 * abs(expected).max(initial=1))


def test_the_kernels_with_the_narrowest_registers(tmp_path):
    generic = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    line = [sys.executable, "-m", "pytest", __file__, "-k", "dense_tensor or only_zeros or never_touch"]
    assert "4 passed" in subprocess.run(line, env=generic, capture_output=True, text=True).stdout


def test_row_uniforms_depend_on_seed_and_index_alone():
    whole = row_uniforms(7, 0, 50_000)
    assert_array_equal(row_uniforms(7, 123, 10), whole[123:133])
    assert kstest(whole, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(whole, row_uniforms(8, 0, 50_000))[0, 1]) < 0.02
    assert abs(np.corrcoef(whole[1:], whole[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize("n", range(7))
@pytest.mark.parametrize("odd", [1.0, np.nan, np.inf, -np.inf])
def test_extremes_are_of_the_chosen_finite_cells(n, odd):
    rows = np.random.default_rng(n).standard_normal((n, 9))
    rows[-1:, 2] = odd
    mask = np.arange(n) != 1
    seen = np.isfinite(rows) & mask[:, None]
    expected = rows.min(0, where=seen, initial=np.inf), rows.max(0, where=seen, initial=-np.inf)
    assert_array_equal(column_extremes(as_floats(rows), mask), expected)


@pytest.mark.parametrize("n", [0, 1, 6, 101])
@pytest.mark.parametrize(("scale", "first"), [(1, 0), (1, 1e12), (1, np.nan), (1e-200, 0), (1e200, 0)])
def test_one_sweep_gives_the_spreads_of_two(n, scale, first):
    rows = scale * np.random.default_rng(n).normal([0, 1e6, 0.1], [1, 1, 0], (n, 3))
    rows[:1, 0] = first
    mask = np.arange(n) != 3
    expected = column_spreads(as_floats(rows), 1.0 * mask, 1.0 * mask)
    assert_allclose(even_spreads(as_floats(rows), mask), expected, rtol=1e-9)


def test_hashes_and_uniforms_keep_their_values():
    """Saved models hold the hashes of their parts."""
    assert value_hashes(as_floats(np.arange(15.0).reshape(5, 3)))[[0, 4]].tolist() == [
        91067746906121250,
        12368890943510823686,
    ]
    assert row_uniforms(2**63 - 1, 5, 2).tolist() == [0.4472660944368767, 0.6859342270611973]


def test_value_hashes_depend_on_the_values_alone():
    rows = np.random.default_rng(0).integers(-20, 20, (20_000, 3)).astype(float)
    hashes, (distinct, first) = value_hashes(rows), np.unique(rows, axis=0, return_index=True)
    assert len(np.unique(hashes)) == len(distinct)
    assert_array_equal(value_hashes(np.where(rows == 0, -0.0, rows).astype(np.float32)), hashes)
    assert kstest(hashes[first] / 2.0**64, "uniform").pvalue > 0.01
