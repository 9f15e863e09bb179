import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numopt.functions import rastrigin, rosenbrock
from numopt.loops import Line, armijo, strong_wolfe
from numopt.models import Model


def line_of(f, grad, x, p):
    return Line(lambda x: float(f(x)), lambda x: Model(grad(x), None), x, float(f(x)), grad(x), p)


problems = given(
    f=st.sampled_from([rosenbrock, rastrigin]),
    seed=st.integers(0, 2**32 - 1),
    length=st.sampled_from([1e-7, 1e-3, 1.0, 1e3]),
)


@problems
def test_armijo_takes_the_first_halving_that_decreases_enough(on, f, seed, length):
    x = np.random.default_rng(seed).normal(size=3)
    p = -length * f.grad(x)
    t = armijo(line_of(f, f.grad, on(x), on(p)))
    enough = [f(x + s * p) <= f(x) + 1e-4 * s * f.grad(x) @ p for s in 0.5 ** np.arange(50)]
    assert t == 0.5 ** enough.index(True)


@pytest.mark.parametrize("c2", [0.9, 0.1])
@problems
def test_strong_wolfe_conditions_hold(on, c2, f, seed, length):
    x = np.random.default_rng(seed).normal(size=3)
    p = -length * f.grad(x)
    t = strong_wolfe(line_of(f, f.grad, on(x), on(p)), c2=c2)
    assert f(x + t * p) <= f(x) + 1e-4 * t * f.grad(x) @ p
    assert abs(f.grad(x + t * p) @ p) <= c2 * abs(f.grad(x) @ p)


@pytest.mark.parametrize("search", [armijo, strong_wolfe])
@pytest.mark.parametrize("outside", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_shortens_the_step(search, outside):
    def f(x):
        return (x[0] - 1) ** 2 if x[0] < 1.5 else outside

    assert 0 < search(line_of(f, lambda x: 2 * (x - 1), np.zeros(1), np.array([100.0]))) < 0.015


@pytest.mark.parametrize("search", [armijo, strong_wolfe])
def test_a_wrong_gradient_is_a_failure(search):
    assert search(line_of(lambda x: x @ x, lambda x: -2 * x, np.ones(2), np.ones(2))) is None
