"""Each kernel against its formula in plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from streamrobust._kernels.network import (
    HUBER,
    SQUARES,
    TUKEY,
    loss_and_gradient,
    projected_moments,
    second_moments,
)

sizes = given(n=st.sampled_from([0, 1, 255, 256, 700]), d=st.integers(1, 9), seed=st.integers(0, 99))


def drawn(n, d, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, d))
    return x, np.column_stack([x, np.ones(n)]), rng.standard_normal(n)


@sizes
def test_second_moments(n, d, seed):
    x, extended, r = drawn(n, d, seed)
    sums, noise = second_moments(x, r)
    assert_allclose(sums, np.einsum("n,ni,nj->ij", r, extended, extended), atol=1e-3)
    assert noise == pytest.approx((r**2 * (x**2).sum(1) ** 2).sum())


@sizes
def test_projected_moments(n, d, seed):
    z, extended, r = drawn(n, d, seed)
    i, j = np.triu_indices(d + 1)
    pairs = extended[:, i] * extended[:, j]
    third, fourth = projected_moments(z, r, 0.4)
    assert_allclose(third, pairs.T * r @ extended, atol=1e-3)
    assert_allclose(fourth, pairs.T * (r * np.exp(-0.2 * (z**2).sum(1))) @ pairs, atol=1e-3)


LOSSES = {
    SQUARES: lambda r, c: r**2 / 2,
    HUBER: lambda r, c: np.where(abs(r) <= c, r**2 / 2, c * abs(r) - c**2 / 2),
    TUKEY: lambda r, c: c**2 / 6 * (1 - np.maximum(1 - (r / c) ** 2, 0) ** 3),
}


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize(("slope", "squared"), [(0.0, False), (0.2, False), (0.0, True)])
def test_the_loss_and_its_gradient_by_differences(kind, slope, squared):
    x, extended, y = drawn(600, 5, 0)
    layer, outputs = np.random.default_rng(1).standard_normal((3, 6)), np.array([0.5, -0.3, 0.2, 0.1])

    def residuals(layer):
        t = extended @ layer.T
        return np.where(t > 0, t**2 if squared else t, slope * t) @ outputs[:3] + outputs[3] - y

    def change(step, shift=0.0):
        ahead, behind = (
            LOSSES[kind](residuals(layer + h * step) + h * shift, 2).sum() for h in (1e-6, -1e-6)
        )
        return (ahead - behind) / 2e-6

    losses, gradient, intercept, trimmed = loss_and_gradient(
        x, y, layer, outputs, slope, squared, kind, (2.0, 1.0)
    )
    assert_allclose(losses, [LOSSES[kind](residuals(layer), cut).sum() for cut in (2, 1)])
    assert_allclose(gradient.ravel(), [change(step.reshape(3, 6)) for step in np.eye(18)], atol=1e-4)
    assert intercept == pytest.approx(change(0, 1.0), abs=1e-4)
    assert trimmed == (kind == TUKEY) * (abs(residuals(layer)) >= 2).sum()
