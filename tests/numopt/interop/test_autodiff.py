"""`minimize` on functions of PyTorch and of JAX: what holds for both."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numopt
from numopt.api.frameworks import on_numpy
from numopt.functions import rosenbrock
from numopt.interop import autodiff_for


@pytest.fixture(params=["torch", "jax.numpy"])
def framework(request):
    return pytest.importorskip(request.param)


def valley(x, steepness=100):
    return (steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.parametrize("method", [None, "BFGS", "trust-exact", "Newton-CG", "SLSQP"])
def test_minimize_takes_derivatives_from_autodiff(framework, method):
    x0, seen = framework.asarray([-1.2, 1.0, 0.5]), []
    result = numopt.minimize(valley, x0, (100,), method, callback=seen.append)
    assert result.success
    assert {type(result.x), type(result.jac), type(seen[0])} == {type(x0)}
    assert_allclose(np.asarray(result.x), 1, atol=2e-3 if method == "SLSQP" else 1e-7)
    differenced = numopt.minimize(rosenbrock, np.asarray(x0).astype(float), (), method, "2-point")
    assert result.nfev < differenced.nfev / 2
    assert method in ("BFGS", "SLSQP") or result.nhev > 0


def test_bounds_and_python_branches(framework):
    def fun(x):
        assert x[0] >= 1
        return x[0] ** 2 + (x[1] - 3) ** 2 if x[1] > 0 else 99 - x[1]

    result = numopt.minimize(fun, framework.asarray([0.0, 1.0]), bounds=[(1, 2), (None, None)])
    assert result.success
    assert_allclose(np.asarray(result.x), [1, 3], atol=1e-6)


def test_a_function_that_leaves_the_framework_is_differenced(framework):
    result = numopt.minimize(lambda x: float(rosenbrock(x.tolist())), framework.asarray([0.0, 0.0]))
    assert result.success
    assert_allclose(np.asarray(result.x), 1, atol=1e-6)


@pytest.mark.parametrize("start", [[0.0, 0.0], [3.0, -2.0]])
@pytest.mark.filterwarnings("ignore:Converting a tensor")
def test_a_term_that_autodiff_cannot_see_still_counts(framework, start):
    result = numopt.minimize(
        lambda x: ((x - 1) ** 2).sum() + math.pow(x[0], 2), framework.asarray(start)
    )
    assert result.success
    assert_allclose(np.asarray(result.x), [0.5, 1], atol=1e-6)


def test_a_start_at_which_autodiff_gives_nan(framework):
    result = numopt.minimize(
        lambda x: framework.sqrt((x**2).sum()) + ((x - 3) ** 2).sum(), framework.zeros(4)
    )
    assert result.success
    assert_allclose(np.asarray(result.x), 2.75, atol=1e-6)


@pytest.mark.parametrize("dtype", ["int32", "float16", "bfloat16"])
def test_the_type_of_the_start_does_not_limit_the_answer(framework, dtype):
    x0 = framework.zeros(2, dtype=getattr(framework, dtype))
    result = numopt.minimize(lambda x: ((x - 2.001) ** 2).sum(), x0)
    assert result.success
    assert_allclose(np.asarray(result.x), 2.001, atol=1e-6)


def test_given_derivatives_get_the_frameworks_arrays(framework):
    def both(x):
        return framework.sum((x - 2) ** 2), 2 * (x - 2)

    result = numopt.minimize(both, framework.zeros(3), jac=True)
    assert result.success
    assert_allclose(np.asarray(result.x), 2, atol=1e-6)


@pytest.mark.parametrize("size", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("name", ["valley", "wavy", "kinked", "offset", "linear"])
def test_right_derivatives_pass_their_check(framework, name, size):
    fun = {
        "valley": valley,
        "wavy": lambda x: framework.sin(30 * x).sum(),
        "kinked": lambda x: abs(x - 1.03 * size).sum(),
        "offset": lambda x: 1e12 + (x**2).sum(),
        "linear": lambda x: x.sum(),
    }[name]
    x0 = size * framework.asarray([1.0, -0.5, 0.0])
    bridge = autodiff_for(fun, x0)
    call = on_numpy(bridge, x0, (), *[None] * 7)
    assert (call["jac"], call["hessp"]) == (bridge.gradient, bridge.hessp)
    assert bridge.name == framework.__name__.split(".")[0]


def test_the_bridge_shows_the_precision_of_the_function(framework):
    def single(x):
        if x.dtype != framework.float32:
            raise TypeError("float32 only")
        return valley(x)

    for fun, dtype in (valley, np.float64), (single, np.float32):
        x0 = framework.ones(3)
        call = on_numpy(autodiff_for(fun, x0), x0, (), *[None] * 7)
        x = call["x0"]
        assert {call["fun"](x).dtype, call["jac"](x).dtype, call["hessp"](x, x).dtype} == {
            np.dtype(dtype)
        }
