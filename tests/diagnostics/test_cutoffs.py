import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid

from taskwise.diagnostics.cutoffs import KERNELS, density, kde_cutoff, nrd0, t_cutoff

VALUES = np.random.default_rng(0).gamma(2.0, 0.2, 139)


def test_densities_and_bandwidths_agree_with_r(run_r):
    printed = run_r(
        f"x <- c({', '.join(map(repr, VALUES.round(6).tolist()))}); options(digits = 12);"
        "cat(bw.nrd0(x), bw.nrd0(c(1, 1, 1, 1, 1, 2)), bw.nrd0(c(3, 3)), '');"
        f"for (k in c{KERNELS}) "
        "cat(density(x, kernel = k, from = 0, to = 2, n = 65536)$y[1 + 4369 * 0:15], '')"
    )
    numbers = np.array(printed.split(), dtype=float)
    bandwidths = [nrd0(VALUES.round(6)), nrd0([1, 1, 1, 1, 1, 2]), nrd0([3, 3])]
    assert_allclose(bandwidths, numbers[:3], rtol=1e-9)
    for kernel, expected in zip(KERNELS, numbers[3:].reshape(7, 16), strict=True):
        assert_allclose(
            density(VALUES.round(6), np.linspace(0, 2, 16), kernel), expected, atol=1e-3
        )


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_density_cutoff_has_that_much_mass_below_it(kernel):
    grid = np.linspace(-1, kde_cutoff(VALUES, 0.1, kernel), 5000)
    assert trapezoid(density(VALUES, grid, kernel), grid) == pytest.approx(0.1, abs=2e-4)


def test_the_t_cutoff_is_the_papers_for_139_tasks():
    score = (t_cutoff(VALUES, 0.05) - VALUES.mean()) / VALUES.std(ddof=1)
    assert score == pytest.approx(-1.656, abs=1e-3)


@pytest.mark.parametrize("cutoff", [t_cutoff, kde_cutoff])
def test_equal_values_flag_nothing_and_bad_levels_are_refused(cutoff):
    assert cutoff(np.full(5, 0.1), 0.9) < 0.1
    with pytest.raises(ValueError, match="significance must be"):
        cutoff(VALUES, 5)
