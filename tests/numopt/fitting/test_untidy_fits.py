"""Fits as they come from a laboratory: gaps, whole tables, poor guesses and many parameters."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import voigt_profile

import numopt
from tests.black_box import BlackBox, both_forms, in_form


def noisy(y, noise, seed):
    return y + noise * np.random.default_rng(seed).standard_normal(np.shape(y))


def decay(t, height, tau):
    return height * np.exp(-t / tau)


def best_fit(model, x, y, truth):
    """SciPy's χ² and error bars, from a start at the true values."""
    p, cov = scipy.optimize.curve_fit(model, x, y, truth, ftol=1e-14, xtol=1e-14)
    return np.sum((model(x, *p) - y) ** 2), np.sqrt(np.diag(cov))


@pytest.mark.parametrize("marking", ["masked", "omitted"])
@pytest.mark.parametrize("first", [3, 9])
def test_a_model_that_convolves_sees_the_whole_axis_despite_a_gap(marking, first):
    t, response = np.linspace(0, 8, 60), np.hanning(9) / np.hanning(9).sum()

    def model(t, height, tau):
        return np.convolve(decay(t, height, tau), response)[: len(t)]

    y, bad = model(t, 5.0, 1.3), np.isin(np.arange(60), first + np.arange(4))
    if marking == "masked":
        p, _ = numopt.curve_fit(model, t, np.ma.array(np.where(bad, 50, y), mask=bad), [4, 1])
    else:
        p, _ = numopt.curve_fit(model, t, np.where(bad, np.nan, y), [4, 1], nan_policy="omit")
    assert_allclose(p, [5.0, 1.3], rtol=1e-7)


TIMES = np.linspace(0.1, 5, 30)


@pytest.mark.parametrize(
    ("column", "model"),
    [
        (np.arange(30) % 2, lambda d, a, b: np.array([a, b])[d["c"]] * np.exp(-d["t"])),
        (np.where(TIMES < 1, np.nan, 40.0), lambda d, a, b: decay(d["t"], a, b)),
        (1j * TIMES, lambda d, a, b: np.abs(a / (1 + b * d["c"]))),
    ],
    ids=["group-codes", "gap-in-an-unused-column", "complex"],
)
def test_a_table_reaches_the_model_as_it_was_given(column, model):
    table = pd.DataFrame({"t": TIMES, "c": column})
    p, _ = numopt.curve_fit(model, table, model(table, 3.0, 0.7), [2.0, 1.0])
    assert_allclose(abs(p), [3.0, 0.7], rtol=1e-7)


@pytest.mark.parametrize("method", ["lm", "trf"])
@pytest.mark.parametrize("seed", range(3, 9))
def test_the_angle_of_a_spot_keeps_its_error_bar_from_a_round_guess(method, seed):
    """With equal widths the angle has no effect at the start, so nothing limits its first step."""

    def spot(xy, height, x0, y0, wide, narrow, angle, floor):
        dx, dy, c, s = xy[0] - x0, xy[1] - y0, np.cos(angle), np.sin(angle)
        u, v = (c * dx + s * dy) / wide, (c * dy - s * dx) / narrow
        return height * np.exp(-(u**2 + v**2) / 2) + floor

    xy = np.reshape(np.meshgrid(np.arange(15.0), np.arange(15.0)), (2, -1))
    truth = [50, 7.2, 6.6, 1.5, 2.5, 0.5, 10]
    z = noisy(spot(xy, *truth), 1.0, seed)
    least, errors = best_fit(spot, xy, z, truth)
    p, cov = numopt.curve_fit(spot, xy, z, [40, 7, 7, 2, 2, 0, 5], method=method)
    assert np.sum((spot(xy, *p) - z) ** 2) <= least * (1 + 1e-8)
    assert_allclose(np.sqrt(cov[5, 5]), errors[5], rtol=0.01)


def test_a_spectrum_of_34_parameters_takes_at_most_five_times_scipys_calls():
    x, ones = np.linspace(1000, 1700, 350), np.ones(8)

    def model(x, *p):
        peaks = (a * voigt_profile(x - c, s, g) for a, c, s, g in np.reshape(p[:-2], (-1, 4)))
        return sum(peaks) + p[-2] + p[-1] * (x - 1350)

    areas = [900, 500, 700, 300, 1200, 150, 2000, 800]
    centres = np.array([1080, 1150, 1175, 1300, 1340, 1450, 1580, 1605.0])
    truth = np.r_[np.c_[areas, centres, 5 * ones, [3, 4, 1, 2, 6, 3, 5, 1]].ravel(), 20, 0.01]
    p0 = np.r_[np.c_[500 * ones, centres + 1, 4 * ones, 4 * ones].ravel(), 10, 0]
    y, theirs = noisy(model(x, *truth), 0.5, 0), BlackBox(model)
    scipy.optimize.curve_fit(theirs, x, y, p0)
    p, _ = numopt.curve_fit(BlackBox(model, cap=5 * theirs.calls), x, y, p0)
    assert np.sum((model(x, *p) - y) ** 2) <= best_fit(model, x, y, truth)[0] * (1 + 1e-5)


@both_forms
def test_bundle_adjustment_takes_fewer_calls_than_one_dense_jacobian(form):
    """The plain function needs no pattern. J is singular, since the whole scene can move."""
    rng, cameras, points = np.random.default_rng(0), 10, 300
    turns, shifts = 0.2 * rng.normal(size=(cameras, 3)), rng.normal([0, 0, -10], 1, (cameras, 3))
    lenses = np.tile([500.0, 0, 0], (cameras, 1))
    truth = np.r_[np.c_[turns, shifts, lenses].ravel(), 1.5 * rng.normal(size=3 * points)]
    seen_by = np.concatenate([rng.choice(cameras, 4, replace=False) for _ in range(points)])
    own = np.c_[  # the 9 + 3 variables that each sighting depends on
        9 * seen_by[:, None] + np.arange(9),
        9 * cameras + 3 * np.repeat(np.arange(points), 4)[:, None] + np.arange(3),
    ]

    def project(x):
        turn, shift, lens, p = np.split(x[own], 4, axis=1)
        angle = np.linalg.norm(turn, axis=1, keepdims=True)
        axis, cos, sin = turn / angle, np.cos(angle), np.sin(angle)
        p = cos * p + sin * np.cross(axis, p) + (1 - cos) * (p * axis).sum(1, keepdims=True) * axis
        flat = -(p + shift)[:, :2] / (p + shift)[:, 2:]
        r2 = (flat**2).sum(1)
        return np.ravel(flat * (lens[:, 0] * (1 + lens[:, 1] * r2 + lens[:, 2] * r2**2))[:, None])

    def residuals(x):
        return project(x) - seen

    seen, columns = noisy(project(truth), 0.5, 1), np.repeat(own, 2, axis=0).ravel()
    rows = np.arange(columns.size) // 12
    pattern = scipy.sparse.csr_array((np.ones(rows.size), (rows, columns)))
    x0, settings = noisy(truth, 0.02, 2), {"x_scale": "jac", "ftol": 1e-4, "method": "trf"}
    want = scipy.optimize.least_squares(residuals, x0, jac_sparsity=pattern, **settings)
    settings |= {"jac_sparsity": pattern} if form == "black-box" else {}
    result = numopt.least_squares(in_form(form, residuals, cap=len(x0)), x0, **settings)
    assert result.success, result.message
    assert result.cost <= 1.01 * want.cost
    assert result.derivatives == ("recorded" if form == "plain" else "differences")
