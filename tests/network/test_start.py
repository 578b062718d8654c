"""The steps of the tensor start, and the start against planted truth."""

from itertools import product

import numpy as np
import pytest
from numpy.polynomial.hermite_e import HermiteE
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted
from scipy.optimize import approx_fprime
from scipy.stats import norm
from teachers import PAPER, PHI, exponential, teacher

from streamrobust import tensor_init
from streamrobust._network.activations import Activation
from streamrobust._network.decomposition import _misfit, coefficients, decompose, ffdiag, jacobi
from streamrobust._network.moments import hermite_tensor


@pytest.mark.parametrize("name", PHI)
def test_hermite_coefficients_by_quadrature(name):
    z = np.linspace(-10, 10, 200_001)
    biases = np.array([-1.2, 0, 0.7])
    values = PHI[name](z + biases[:, None]) * norm.pdf(z)
    expected = [np.trapezoid(values * HermiteE.basis(k)(z), z) for k in range(4)]
    assert_allclose(Activation.named(name, 0.01).hermite(biases), expected, atol=1e-7)


@pytest.mark.parametrize("order", [3, 4])
def test_hermite_tensors_entry_by_entry(order):
    rng = np.random.default_rng(0)
    z = rng.standard_normal((50, 3))
    r = rng.standard_normal(50)
    letters = "ijkl"[:order]
    formula = f"n,{','.join('n' + letter for letter in letters)}->{letters}"
    tensor = hermite_tensor(np.einsum(formula, r, *[np.column_stack([z, np.ones(50)])] * order), 1.3)
    for index in product(range(3), repeat=order):
        factors = [HermiteE.basis(index.count(axis))(1.3 * z[:, axis]) for axis in range(3)]
        assert tensor[index] == pytest.approx(r @ np.prod(factors, axis=0))


def cosines(found, truth):
    return abs(truth.T @ (found / np.linalg.norm(found, axis=0))).max(1)


@pytest.mark.parametrize("seed", range(4))
def test_joint_diagonalization_finds_planted_directions(seed):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.standard_normal((6, 6)))[0]
    skewed = np.linalg.qr(rng.normal(size=(9, 6)))[1]
    skewed /= np.linalg.norm(skewed, axis=0)
    diagonals = rng.standard_normal((6, 1, 6))
    sizes = np.array([1, -1, 2, 0.5, -3, 1])
    assert_allclose(cosines(jacobi(rotation * diagonals @ rotation.T).T, rotation), 1)
    slices = skewed * diagonals @ skewed.T
    assert_allclose(cosines(np.linalg.inv(ffdiag(slices, jacobi(slices))), skewed), 1)

    tensor = np.einsum("c,ic,jc,kc,lc->ijkl", sizes, *[skewed] * 4)
    assert_allclose(cosines(decompose([tensor]), skewed), 1, atol=1e-5)
    assert_allclose(coefficients(tensor, skewed), sizes, atol=2e-3)
    point = rng.standard_normal(36)
    assert_allclose(
        _misfit(point, [tensor])[1], approx_fprime(point, lambda p: _misfit(p, [tensor])[0]), atol=1e-4
    )


@pytest.mark.parametrize("activation", PHI)
@pytest.mark.parametrize("bias", [0, 1.2])
def test_weights_signs_and_biases_are_recovered(activation, bias):
    case = teacher(200_000, 16, 4, activation=activation, bias=bias)
    options = {**PAPER, "fit_bias": bias > 0}
    found = tensor_init(case.X, case.y + bias, activation=activation, **options)
    order = case.order(found.weights)
    assert found.weights.shape == (4, 16)
    assert case.error(found.weights) < (0.04 if bias else 0.02)
    assert_array_equal(found.signs[order], case.signs)
    assert_allclose(
        (found.biases[order] - case.biases) / np.linalg.norm(case.weights, axis=1), 0, atol=0.1 * bias
    )
    assert np.sqrt(np.mean((found.predict(case.X) - bias - case(case.X)) ** 2)) < 0.05 * case.y.std()


def test_the_error_falls_as_the_root_of_the_rows():
    def error(n):
        cases = (teacher(n, seed=seed) for seed in range(5))
        return np.median([case.error(tensor_init(case.X, case.y, 3, **PAPER).weights) for case in cases])

    assert 3 < error(16_000) / error(256_000) < 6


def test_the_papers_setting_reads_a_store_three_times_and_ignores_its_chunks():
    case = teacher(60_000)
    X, passes = counted(case.X, (7000, 5))
    found = tensor_init(X, counted(case.y, (11_111,))[0], 3, **PAPER)
    assert passes() == 3
    assert case.error(found.weights) < 0.03
    assert_allclose(found.weights, tensor_init(case.X, case.y, 3, **PAPER).weights, atol=1e-4)


def test_the_defaults_survive_bad_rows_and_answer_in_the_users_coordinates():
    case = teacher(100_000, bias=1)
    rng = np.random.default_rng(1)
    root = rng.standard_normal((12, 12)) * np.logspace(-3, 3, 12)
    case.X[-2000:] *= 10
    case.y[:2000] += 100
    X = case.X @ root + 50
    assert case.error(tensor_init(X, case.y, random_state=0).weights @ root.T) < 0.05
    with pytest.warns(UserWarning, match="not Gaussian"):
        assert case.error(tensor_init(X, case.y, 3, robust=False, random_state=0).weights @ root.T) > 0.5


def test_overlapping_masks_get_their_own_neurons():
    case = teacher(100_000, 20, 4, nonzeros=8)
    found = tensor_init(case.X, case.y, mask=case.weights != 0, **PAPER)
    assert_array_equal(found.weights != 0, case.weights != 0)
    assert_allclose(found.weights, case.weights, atol=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_start_on_skewed_x_is_warned_of_and_beats_a_constant(seed):
    case = teacher(10_000, 20, 4, seed, bias=1, law=exponential)
    with pytest.warns(UserWarning, match="not Gaussian"):
        found = tensor_init(case.X, case.y, 4, robust=False, random_state=0)
    assert np.mean((found.predict(case.X) - case.y) ** 2) < case.y.var()
