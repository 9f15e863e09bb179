import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numopt import check_derivatives
from numopt.functions import rastrigin, rosenbrock


@given(
    f=st.sampled_from([rosenbrock, rastrigin]),
    seed=st.integers(0, 9999),
    height=st.sampled_from([1e-15, 1.0, 1e15]),
    with_jac=st.booleans(),
)
def test_right_derivatives_pass_in_any_units(f, seed, height, with_jac):
    rng = np.random.default_rng(seed)
    unit = 10 ** rng.uniform(-8, 8, 4)
    report = check_derivatives(
        lambda x: height * f(x / unit),
        rng.normal(size=4) * unit,
        (lambda x: height * f.grad(x / unit) / unit) if with_jac else None,
        lambda x: height * f.hess(x / unit) / unit / unit[:, None],
        lambda x, v: height * f.hessp(x / unit, v / unit) / unit,
    )
    assert report, report


def test_exactly_the_wrong_entries_are_named(on):
    slip = np.ones((3, 3))
    slip[1, 2] = 1.001
    report = check_derivatives(
        rosenbrock,
        on([0.3, -0.7, 1.4]),
        jac=lambda x: rosenbrock.grad(x) * on([1, 1, -1]),
        hess=lambda x: rosenbrock.hess(x) * on(slip),
        hessp=rosenbrock.hessp,
    )
    assert not report
    assert [wrong[:2] for wrong in report.mismatches] == [("jac", (2,)), ("hess", (1, 2))]
    assert "jac[2] is -182, but differences give 182" in str(report)


def test_nan_is_wrong_and_there_must_be_something_to_check():
    assert not check_derivatives(rosenbrock, [0.5, 2], jac=lambda x: x * np.nan)
    with pytest.raises(ValueError, match="at least one"):
        check_derivatives(rosenbrock, [0.5, 2])
