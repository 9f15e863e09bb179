"""Parameters by name, and data of any form."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import numopt
from numopt import OptimizeWarning
from numopt.fitting import covariance

RNG = np.random.default_rng(0)


def peaks(x, height, centre, width, floor):
    return floor + np.exp(-0.5 * ((x[:, None] - centre) / width) ** 2) @ height


def two_peaks(x, h0, h1, c0, c1, width, floor):
    return peaks(x, np.array([h0, h1]), np.array([c0, c1]), width, floor)


def decays(t, height, floor, tau):
    return height[:, None] * np.exp(-t / tau) + floor[:, None]


def spot(axes, height, cx, cy, width):
    x, y = axes
    return height * np.exp(-0.5 * ((x - cx) ** 2 + (y - cy) ** 2) / width**2)


def impedance(omega, series, parallel, capacity):
    return series + parallel / (1 + 1j * omega * parallel * capacity)


X = np.linspace(0, 30, 120)
Y = two_peaks(X, 5, 3, 10, 20, 2, 0.1) + 0.1 * RNG.normal(size=120)
P0 = {"height": [4, 4], "centre": [9, 21], "width": 3, "floor": 0.0}
AXES = np.meshgrid(np.arange(12), np.arange(9))
IMAGE = spot(AXES, 9, 5, 4, 2) + 0.2 * RNG.normal(size=(9, 12))
OMEGA = np.geomspace(10, 1e5, 40)
Z = impedance(OMEGA, 10, 100, 1e-5) + RNG.normal(size=(40, 2)) @ [1, 1j]


def assert_as_scipy(fit, model, x, y, p0, **keywords):
    p, cov = scipy.optimize.curve_fit(model, x, y, p0, ftol=1e-14, xtol=1e-14, **keywords)
    errors = np.sqrt(np.diag(cov))
    assert_allclose((fit.x - p) / errors, 0, atol=1e-4)
    assert_allclose(fit.stderr, errors, rtol=1e-4)


def test_a_dict_gives_the_fit_of_its_numbers_by_name():
    fit = numopt.fit(peaks, X, Y, P0)
    assert_as_scipy(fit, two_peaks, X, Y, [4, 4, 9, 21, 3, 0.1])
    assert fit.names == ["height[0]", "height[1]", "centre[0]", "centre[1]", "width", "floor"]
    assert_array_equal(fit.values["centre"], fit.x[2:4])
    assert fit.errors["width"] == fit.stderr[4]
    popt, pcov = numopt.curve_fit(peaks, X, Y, P0)
    assert_array_equal(peaks(X, **popt), fit.predict(X))
    assert_array_equal(pcov, fit.cov)


def test_the_values_of_a_fit_are_the_callers_own():
    fit = numopt.fit(peaks, X, Y, P0)
    fit.values["height"][:] = 0
    assert fit.x[0] > 4


@pytest.mark.parametrize(
    ("fixed", "held"),
    [("floor", [5]), (["centre"], [2, 3]), ({"centre[1]", "width"}, [3, 4]), ([0, -1], [0, 5])],
)
def test_fixed_parameters_keep_their_start_and_take_no_degree_of_freedom(fixed, held):
    fit = numopt.fit(peaks, X, Y, P0, bounds={"width": (0, None)}, fixed=fixed)
    assert np.flatnonzero(fit.stderr == 0).tolist() == held
    assert_array_equal(fit.x[held], np.array([4, 4, 9, 21, 3, 0])[held])
    assert fit.dof == 114 + len(held)


def test_names_come_from_the_signature_too():
    bounds = {"h0": (None, 4.5)}
    fit = numopt.fit(two_peaks, X, Y, [4, 4, 9, 21, 3, 0], bounds=bounds, fixed=["floor"])
    assert (fit.values["h0"], fit.values["floor"], fit.errors["floor"]) == (4.5, 0, 0)


def test_a_nested_dict_with_bounds_for_each_entry_and_a_callback():
    def model(x, lines, floor):
        return peaks(x, floor=floor, **lines)

    p0, seen = {"lines": {k: P0[k] for k in ("height", "centre", "width")}, "floor": 0.0}, []
    bounds = {"lines": {"centre": ([8, 20.5], [12, 22])}}
    fit = numopt.fit(model, X, Y, p0, bounds=bounds, fixed="lines.width", callback=seen.append)
    assert (fit.values["lines"]["centre"][1], fit.values["lines"]["width"]) == (20.5, 3)
    assert seen[-1]["floor"] == fit.values["floor"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fixed": ["with"]}, "'with' names no parameter; they are height, centre, width, floor"),
        ({"fixed": ["centre[2]"]}, "names no parameter"),
        ({"fixed": {"floor": 0.3}}, "values come from p0"),
        ({"fixed": [True, False]}, "True or False"),
        ({"bounds": {"with": (0, 1)}}, "names no parameter"),
        ({"bounds": {"width": 0}}, r"must be \(lower, upper\)"),
        ({"bounds": {"centre": (0, 15)}}, r"centre\[1\].* is outside its bounds"),
        ({"bounds": {"width": (1, 0)}}, "bounds on width hold no number"),
        ({"p0": P0 | {"width": np.nan}}, "width.* must be finite"),
        ({"noise": "normal"}, "poisson"),
        ({"ydata": np.stack([Y, Y]).T}, r"returned shape \(120,\), but ydata has shape \(120, 2\)"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(ValueError, match=cause):
        numopt.fit(**{"f": peaks, "xdata": X, "ydata": Y, "p0": P0} | change)


@pytest.mark.parametrize("axes", [AXES, np.ogrid[:9, :12][::-1]], ids=["grids", "open grids"])
@pytest.mark.parametrize("gap", ["masked", "omitted", "in sigma"])
def test_an_image_with_gaps(axes, gap):
    is_hot, sigma = IMAGE > 7.5, 0.2 + 0.01 * np.arange(12)
    data = {"ydata": np.ma.array(np.where(is_hot, 1e9, IMAGE), mask=is_hot), "sigma": sigma}
    if gap == "omitted":
        data |= {"ydata": pd.DataFrame(data["ydata"]), "nan_policy": "omit"}
    elif gap == "in sigma":
        data = {"ydata": IMAGE, "sigma": np.where(is_hot, np.nan, sigma), "nan_policy": "omit"}
    fit = numopt.fit(spot, axes, p0=[5, 6, 5, 3], **data)
    kept, sigmas = np.array(AXES)[:, ~is_hot], (sigma + 0 * IMAGE)[~is_hot]
    assert_as_scipy(fit, spot, kept, IMAGE[~is_hot], [5, 6, 5, 3], sigma=sigmas)
    assert_allclose(fit.residuals, np.where(is_hot, np.nan, (fit.predict(axes) - IMAGE) / sigma))
    assert fit.band(axes)[0].shape == IMAGE.shape


def test_a_gap_in_an_image_is_refused_by_its_place():
    with pytest.raises(ValueError, match=r"ydata .* index \(4, 5\)"):
        numopt.fit(spot, AXES, np.where(IMAGE.max() == IMAGE, np.nan, IMAGE), [5, 6, 5, 3])


@pytest.mark.parametrize("has_jacobian", [False, True])
@pytest.mark.parametrize("sigma", [2.0, 1 + 3j])
def test_complex_data_are_fitted_in_both_parts(sigma, has_jacobian):
    def parts(omega, *p):
        z = impedance(omega, *p)
        return np.r_[z.real, z.imag]

    def jacobian(omega, series, parallel, capacity):
        q = (1 + 1j * omega * parallel * capacity) ** -2
        return np.c_[q**0, q, -1j * omega * parallel**2 * q]

    omega, p0 = np.where(OMEGA[3] == OMEGA, np.nan, OMEGA), [5, 50, 1e-6]
    jac = jacobian if has_jacobian else None
    fit = numopt.fit(impedance, omega, Z, p0, sigma, jac=jac, nan_policy="omit")
    z, sigmas = np.delete(Z, 3), np.repeat([sigma.real, sigma.imag or sigma], 39)
    assert_as_scipy(fit, parts, np.delete(OMEGA, 3), np.r_[z.real, z.imag], p0, sigma=sigmas)
    assert fit.dof == 75
    low, high = fit.band(OMEGA)
    assert np.all((low.imag < fit.predict(OMEGA).imag) & (fit.predict(OMEGA).real < high.real))


def test_a_model_for_numpy_takes_pandas_columns():
    fit = numopt.fit(peaks, pd.Series(X, index=X[::-1]), pd.Series(Y), P0)
    assert_array_equal(fit.x, numopt.fit(peaks, X, Y, P0).x)
    assert_array_equal(fit.predict(pd.Series(X)), fit.predict(X))


def test_xarray_is_aligned_by_the_names_of_its_axes():
    xr = pytest.importorskip("xarray")
    square, sigma = IMAGE[:, :9], 0.2 + 0.05 * np.arange(9)
    image = xr.DataArray(square, {"y": np.arange(9), "x": np.arange(9)})
    fit = numopt.fit(spot, (image.x, image.y), image, [5, 6, 5, 3], xr.DataArray(sigma, dims="y"))
    expected = numopt.fit(spot, np.array(AXES)[..., :9], square, [5, 6, 5, 3], sigma[:, None])
    assert_allclose(fit.x, expected.x, rtol=1e-7)
    x = xr.DataArray(np.where(X[4] == X, np.nan, X))
    fit = numopt.fit(peaks, x, xr.DataArray(Y), P0, nan_policy="omit")
    assert_array_equal(fit.x, numopt.fit(peaks, np.delete(X, 4), np.delete(Y, 4), P0).x)


def global_problem(sets, unit=1.0):
    rng, t = np.random.default_rng(sets), np.linspace(0, 5, 100)
    y = decays(t, rng.uniform(1, 3, sets), rng.random(sets), 1.3) + rng.normal(0, 0.05, (sets, 100))
    return t, unit * y, {"height": np.ones(sets), "floor": np.ones(sets), "tau": 1.0}


@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_global_fit_of_500_sets_forms_no_dense_jacobian(unit):
    t, y, p0 = global_problem(500, unit)
    tracemalloc.start()
    fit = numopt.fit(decays, t, y, p0)
    low, high = fit.band(t)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * y.size * 1001 / 4 and fit.nfev < 50

    # The linear parameters can be projected out, which leaves the error of tau in closed form.
    tau, height = fit.values["tau"], fit.values["height"]
    basis, slope = np.c_[np.exp(-t / tau), t**0], np.exp(-t / tau) * t / tau**2
    assert_allclose(height, np.linalg.lstsq(basis, y.T)[0][0], rtol=1e-6)
    information = np.linalg.lstsq(basis, slope)[1][0] * np.sum(height**2)
    assert fit.errors["tau"] == pytest.approx(np.sqrt(fit.reduced_chi2 / information))
    assert abs(tau - 1.3) < 3 * fit.errors["tau"]
    # The leverages of the points add up to the number of parameters.
    assert np.sum(((high - low) / 2 / 1.96) ** 2) / fit.reduced_chi2 == pytest.approx(
        1001, rel=1e-3
    )


def test_empty_sets_of_a_global_fit_spare_the_others_by_either_algebra(monkeypatch):
    t, y, p0 = global_problem(60)
    y[7], y[9, 1:], errors = np.nan, np.nan, []
    for limit in 0, np.inf:
        monkeypatch.setattr(covariance, "MOST_DENSIFIED", limit)
        lost = r"determine height\[7\], height\[9\], floor\[7\], floor\[9\]\.$"
        with pytest.warns(OptimizeWarning, match=lost):
            fit = numopt.fit(decays, t, y, p0, nan_policy="omit")
        errors.append(fit.stderr)
    assert_allclose(*errors, rtol=1e-8)
    report = fit.report().splitlines()
    assert len(report) < 20 and "not determined: height[7], height[9], floor[7], floor[9]" in report
    assert sum(" = " in line for line in fit.report(full=True).splitlines()) == 121


def test_a_hundred_separate_names_make_a_short_report_in_which_they_stay_text():
    p0 = {f"<b>${k}$": 1.0 for k in range(100)}
    design = RNG.normal(size=(130, 100))
    fit = numopt.fit(lambda a, **p: a @ np.array(list(p.values())), design, RNG.random(130), p0)
    assert len(repr(fit).splitlines()) < 30
    page = fit._repr_html_()
    assert "&lt;b&gt;$0$" in page and "<b>" not in page and "mathjax_ignore" in page


def test_a_fit_pickles_and_keeps_its_own_data():
    x, y = X.copy(), Y.copy()
    fit = numopt.fit(peaks, x, y, P0, bounds={"width": (0, 9)}, callback=lambda p: None)
    expected, x[:], y[:] = fit.interval("width"), 0, 0
    assert pickle.loads(pickle.dumps(fit)).interval("width") == expected
