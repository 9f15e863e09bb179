"""`minimize` solves the JAX function that the user wrote, however JAX is set."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import numopt


@pytest.fixture(autouse=True, params=[False, True], ids=["32 bits", "64 bits"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param
        assert jax.config.jax_enable_x64 == request.param


def solved(f, x0):
    result = numopt.minimize(f, x0)
    assert result.success, result.message
    return result


@pytest.mark.parametrize("kind", ["plain", "from afar", "with a branch"])
def test_random_numbers_are_the_functions_own(kind):
    def target():
        return jax.random.normal(jax.random.key(0), (2,))

    def f(x):
        value = jnp.sum((x - target()) ** 2)
        return 2 * value if kind == "with a branch" and x[0] > 50 else value

    start = jnp.full(2, 1e6 if kind == "from afar" else 0.0)
    assert_allclose(solved(f, start).x, target(), atol=1e-3)


@pytest.mark.parametrize("operation", ["conv", "scan"])
def test_float32_constants(operation):
    kernel, zero = jnp.ones((1, 1, 2), "float32"), jnp.zeros((), "float32")
    targets = jnp.arange(3, dtype="float32")

    def f(x):
        if operation == "conv":
            return jnp.sum((jax.lax.conv(x[None, None], kernel, (1,), "VALID") - 3) ** 2) + x @ x
        return jax.lax.scan(lambda s, t: (s + jnp.sum((x - t) ** 2), None), zero, targets)[0]

    assert_allclose(solved(f, jnp.zeros(2, "float32")).x, 1, atol=5e-3)


def test_a_while_loop_is_differentiated_forward(x64):
    def root(a):
        return jax.lax.while_loop(
            lambda s: s[0] < 20, lambda s: (s[0] + 1, (s[1] + a / s[1]) / 2), (0, a)
        )[1]

    result = solved(lambda x: jnp.sum((root(x) - 2) ** 2), jnp.ones(40))
    assert_allclose(result.x, 4, atol=1e-5)
    assert result.nhev > 0
    assert result.x.dtype == (np.float64 if x64 else np.float32)


@pytest.mark.parametrize("backward", ["in JAX", "on the host", "opaque"])
def test_a_custom_vjp(backward):
    def slope(x):
        return 4 * (x - 2) ** 3 + 4 * x

    def pull(x, error):
        if backward == "on the host":
            return (error * jax.pure_callback(lambda x: slope(np.asarray(x)), x, x),)
        return (error * slope(jax.lax.stop_gradient(x) if backward == "opaque" else x),)

    quartic = jax.custom_vjp(lambda x: (x - 2) ** 4 + 2 * x**2)
    quartic.defvjp(lambda x: (quartic(x), x), pull)
    result = solved(lambda x: quartic(x).sum(), jnp.array([0.0, 0.3, 3.0]))
    assert_allclose(result.x, 1, atol=1e-4)


def test_a_term_behind_stop_gradient_still_counts():
    result = solved(lambda x: jnp.sum((x - 1) ** 2 + jax.lax.stop_gradient(x) ** 2), jnp.zeros(2))
    assert_allclose(result.x, 0.5, atol=1e-6)
