"""Functions that are noisy or rounded are solved as far as their noise allows."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import numopt
from tests.black_box import BlackBox, both_forms, in_form

pytestmark = pytest.mark.filterwarnings("ignore")

TIMES = np.linspace(0, 5, 40)


def rippled_bowl(x):
    """Six variables, and a least value of 1.040."""
    k = np.arange(1, 7)
    return 1 + np.sum(k * (x - k / 3) ** 2) + 0.3 * np.sin(x).prod()


def tilted_bowl(rng, n):
    """A convex function whose least value is 0, at a random point."""
    Q, centre = np.linalg.qr(rng.normal(size=(n, n)))[0], 2 * rng.normal(size=n)
    A = Q * np.geomspace(1, 30, n) @ Q.T
    return lambda x: (x - centre) @ A @ (x - centre) / 2 + np.log(np.cosh(x - centre)).sum()


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def noisy(y, noise, seed):
    return y + noise * np.random.default_rng(seed).standard_normal(np.shape(y))


def best_fit(model, x, y, truth):
    """SciPy's parameters and error bars, from a start at the true values."""
    p, cov = scipy.optimize.curve_fit(model, x, y, truth, ftol=1e-14, xtol=1e-14)
    return p, np.sqrt(np.diag(cov))


@both_forms
@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize(("n", "noise"), [(1, 1e-5), (2, 1e-3), (4, 1e-8), (6, 1e-4)])
def test_fresh_noise_ends_in_a_success_within_that_noise(form, is_stated, n, noise):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        bowl = tilted_bowl(rng, n)

        def f(x, bowl=bowl, rng=rng):
            return 1 + bowl(x) + noise * rng.normal()

        options = {"noise_level": noise} if is_stated else {}
        result = numopt.minimize(in_form(form, f, 20_000), 3 * rng.normal(size=n), options=options)
        assert result.success, result.message
        assert bowl(result.x) < 40 * noise
        assert result.derivatives == "differences"


@both_forms
@pytest.mark.parametrize(
    ("rounded", "unit"),
    [
        pytest.param(lambda f: float(f"{f:.3e}"), 1e-3, id="printed"),
        pytest.param(lambda f: np.round(f, 3), 1e-3, id="3-decimals"),
        pytest.param(lambda f: np.round(f, 7), 1e-7, id="7-decimals"),
        pytest.param(lambda f: np.floor(f * 1e5) / 1e5, 1e-5, id="floor"),
        pytest.param(np.float32, 1.2e-7, id="single"),
    ],
)
def test_a_rounded_value_is_not_taken_for_a_flat_one(form, rounded, unit):
    f = in_form(form, lambda x: rounded(rippled_bowl(x)), cap=20_000)
    result = numopt.minimize(f, np.ones(6))
    least = scipy.optimize.minimize(rippled_bowl, np.ones(6), tol=1e-9).fun
    assert result.success, result.message
    assert rippled_bowl(result.x) < least + 15 * unit


def test_the_message_gives_the_noise_that_was_measured_or_stated():
    for options in {}, {"noise_level": 1e-4}:
        rng = np.random.default_rng(0)
        f = BlackBox(lambda x, rng=rng: rippled_bowl(x) + 1e-4 * rng.normal())
        message = numopt.minimize(f, np.ones(6), options=options).message
        assert "within the noise" in message
        assert 2e-5 < float(message.split()[-1].rstrip(".")) < 5e-4


@pytest.mark.parametrize("level", [-1.0, np.nan, "small"])
def test_a_noise_level_must_be_a_size(level):
    options = {"noise_level": level}
    with pytest.raises((ValueError, TypeError), match="noise_level"):
        numopt.minimize(rippled_bowl, np.ones(6), options=options)
    with pytest.raises((ValueError, TypeError), match="noise_level"):
        numopt.least_squares(lambda x: x - 1, np.zeros(2), options=options)


def test_a_loose_tolerance_is_cheaper():
    loose, default = BlackBox(rippled_bowl), BlackBox(rippled_bowl)
    result = numopt.minimize(loose, np.ones(6), tol=1e-2)
    assert result.success, result.message
    assert result.fun < numopt.minimize(default, np.ones(6)).fun + 0.05
    assert loose.calls < default.calls


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize("digits", [3, 5, 8])
@pytest.mark.parametrize("flaw", ["rounded", "noisy"])
def test_a_flawed_model_has_the_error_bars_of_the_exact_one(flaw, digits, is_stated):
    rng, y = np.random.default_rng(1), noisy(decay(TIMES, 3, 0.8, 0.5), 0.05, 0)

    def model(t, *p):
        exact = decay(t, *p)
        return exact.round(digits) if flaw == "rounded" else rng.normal(exact, 10.0**-digits)

    want, errors = best_fit(decay, TIMES, y, [3, 0.8, 0.5])
    stated = {"options": {"noise_level": 10.0**-digits}} if is_stated else {}
    p, cov = numopt.curve_fit(BlackBox(model, cap=3000), TIMES, y, [1, 1, 1], **stated)
    assert np.all(abs(p - want) < errors)
    assert_allclose(np.sqrt(np.diag(cov)), errors, rtol=0.25)


@pytest.mark.parametrize("seed", [4, 6, 23])
def test_an_epidemic_from_an_adaptive_ode_solver_has_right_error_bars(seed):
    """The solver's choice of steps makes the model jump a little as its parameters change."""
    t, truth = np.linspace(0, 40, 30), [0.6, 0.2]

    def model(t, spread, recovery, **tolerances):
        def rates(_, u):
            return [-spread * u[0] * u[1], (spread * u[0] - recovery) * u[1]]

        return solve_ivp(rates, (0, 40), [0.99, 0.01], "LSODA", t, **tolerances).y[1]

    def exact(t, *p):
        return model(t, *p, rtol=1e-11, atol=1e-13)

    y = noisy(exact(t, *truth), 0.01, seed)
    want, errors = best_fit(exact, t, y, truth)
    p, cov = numopt.curve_fit(BlackBox(model, cap=3000), t, y, [0.5, 0.25])
    assert np.all(abs(p - want) < errors)
    assert_allclose(np.sqrt(np.diag(cov)), errors, rtol=0.25)


@pytest.mark.parametrize("seed", [2, 5])
def test_predators_and_prey_at_the_default_ode_tolerance_have_right_error_bars(seed):
    t, truth = np.arange(21.0), [0.48, 0.025, 0.93, 0.028, 35, 3.9]

    def model(t, birth, eaten, death, fed, *start, **tolerances):
        def rates(_, u):
            return [(birth - eaten * u[1]) * u[0], (fed * u[0] - death) * u[1]]

        return solve_ivp(rates, (0, 20), start, t_eval=t, **tolerances).y.ravel()

    def exact(t, *p):
        return model(t, *p, method="DOP853", rtol=1e-10, atol=1e-10)

    y = noisy(exact(t, *truth), 4.0, seed)
    want, errors = best_fit(exact, t, y, truth)
    p, cov = numopt.curve_fit(BlackBox(model, cap=4000), t, y, [0.5, 0.025, 0.8, 0.025, 30, 4])
    assert np.all(abs(p - want) < 2 * errors)
    assert_allclose(np.sqrt(np.diag(cov)), errors, rtol=0.35)
