"""Which source of derivatives serves a run, and what the function sees of it."""

import numpy as np
import pytest

from numopt import minimize
from numopt.functions import rosenbrock


def valley(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


@pytest.mark.parametrize(("hess", "is_recorded"), [(None, True), ("2-point", False)])
def test_naming_differences_for_the_hessian_prevents_a_recording(hess, is_recorded):
    result = minimize(valley, [-1.2, 1.0], method="trust-ncg", jac=rosenbrock.grad, hess=hess)
    assert result.success
    assert (result.nhev > 0) == is_recorded  # It counts only exact second derivatives.


@pytest.mark.parametrize("method", [None, "bfgs", "l-bfgs-b", "trust-exact"])
def test_a_branch_that_raises_is_never_recorded(method):
    def refusing(x):
        if x[0] > 0:
            raise ValueError("x[0] must not be positive")
        return valley(x)

    result = minimize(refusing, [-1.2, 1.0], method=method)
    assert result.derivatives == "recorded"
    assert result.nfail > 0
    np.testing.assert_allclose(result.x, 0, atol=0.05)
