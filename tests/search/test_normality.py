import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import normaltest

from streamrobust._search.normality import omnibus_p_values


@pytest.mark.parametrize("n", [21, 300, 4096])
@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
def test_the_omnibus_test_matches_scipy(n, scale):
    rng = np.random.default_rng(n)
    columns = rng.standard_normal(n), rng.standard_t(6, n), rng.gamma(9, size=n), rng.random(n) < 0.45
    x = np.column_stack(columns)
    assert_allclose(omnibus_p_values(scale * x), normaltest(x).pvalue, rtol=1e-6, atol=1e-200)
