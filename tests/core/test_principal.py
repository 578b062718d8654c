import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamrobust._core.principal import leading_axes


def _rows(kind, n, d):
    rng = np.random.default_rng(0)
    if kind == "equal":
        return np.eye(n, d)
    if kind == "repeated":
        return np.linalg.qr(rng.standard_normal((max(n, d),) * 2))[0][:n, :d]
    rank = 7 if kind == "thin" else d
    rows = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))
    return rows * {"huge": 1e100, "tiny": 1e-100}.get(kind, 1)


@pytest.mark.parametrize("shape", [(200, 80), (70, 150), (30, 8)])
@pytest.mark.parametrize("kind", ["plain", "thin", "huge", "tiny", "equal", "repeated"])
def test_leading_axes_are_singular_vectors(kind, shape):
    rows = _rows(kind, *shape)
    axes = leading_axes(rows, lambda sums: min(len(sums), 20))
    sizes = np.linalg.svd(rows, compute_uv=False)[: min(np.linalg.matrix_rank(rows), 20)]
    assert_allclose(axes @ axes.T, np.eye(len(sizes)), atol=1e-9)
    assert_allclose(np.linalg.norm(rows @ axes.T, axis=0), sizes)


def test_rows_of_zeros_have_no_axes():
    assert leading_axes(np.zeros((100, 70)), len).shape == (0, 70)
