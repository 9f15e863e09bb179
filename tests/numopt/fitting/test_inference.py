"""Errors, intervals and criteria, against closed forms, other libraries and simulation."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy import special, stats

import numopt
from numopt import OptimizeWarning

RNG = np.random.default_rng(1)
T = np.linspace(0, 4, 15)
Y = 3 * np.exp(-T / 1.5) + 0.5 + 0.15 * RNG.normal(size=15)
SAMPLE = RNG.gamma(2.5, 1.5, 40)
DESIGN = np.c_[np.ones(200), RNG.normal(size=(200, 11))]
EFFECTS = RNG.normal(0, 0.3, 12)


def unrecordable(nll):
    return lambda *given: np.vectorize(lambda value: value)(nll(*given))[()]


each_source = pytest.mark.parametrize("hidden", [lambda nll: nll, unrecordable])


def decay(t, height, tau, floor):
    return height * np.exp(-t / tau) + floor


def line(t, level, slope):
    return level + slope * t


def bump(x, height, centre, floor):
    return floor + height * np.exp(-0.5 * (x - centre) ** 2)


def gamma_nll(p, sample):
    return -np.sum(stats.gamma.logpdf(sample, p["shape"], scale=p["scale"]))


def normal_nll(mean, deviation):
    return np.sum(0.5 * ((SAMPLE - mean) / deviation) ** 2 + np.log(deviation))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_linear_fit_matches_statsmodels(is_weighted):
    sm = pytest.importorskip("statsmodels.api")
    sigma = 0.1 + T if is_weighted else None
    fit = numopt.fit(line, T, Y, sigma=sigma)
    peer = sm.WLS(Y, sm.add_constant(T), sigma**-2 if is_weighted else 1.0).fit()
    assert_allclose([fit.log_likelihood, fit.aic, fit.bic], [peer.llf, peer.aic, peer.bic])
    assert_allclose([fit.interval(name, 0.9) for name in fit.names], peer.conf_int(0.1), rtol=1e-4)
    contrast = peer.t_test([1, 2])
    found = fit.derive(lambda p: p["level"] + 2 * p["slope"])
    assert_allclose(found, [contrast.effect.item(), contrast.sd.item()], rtol=1e-6)


def test_the_likelihood_of_known_errors_has_every_constant():
    covariance = 0.02 * 0.5 ** abs(T - T[:, None])
    fit = numopt.fit(decay, T, Y, sigma=covariance, absolute_sigma=True)
    expected = stats.multivariate_normal.logpdf(Y, fit.predict(T), covariance)
    assert_allclose([fit.log_likelihood, fit.aic], [expected, 6 - 2 * expected])


def test_skewed_intervals_match_lmfit():
    lmfit = pytest.importorskip("lmfit")
    peer = lmfit.Model(decay).fit(Y, t=T, height=3, tau=1, floor=0.4)
    fit = numopt.fit(decay, T, Y, {"height": 3, "tau": 1, "floor": 0.4})
    for name, (low, _, high) in peer.conf_interval(sigmas=[0.95]).items():
        assert fit.errors[name] == pytest.approx(peer.params[name].stderr, rel=1e-3)
        assert_allclose(fit.interval(name), [low[1], high[1]], atol=0.01 * fit.errors[name])
    low, high = fit.interval("tau") - fit.values["tau"]
    assert high > -1.3 * low


@each_source
def test_a_likelihood_matches_iminuit(hidden):
    iminuit = pytest.importorskip("iminuit")
    found = numopt.mle(hidden(gamma_nll), {"shape": 1, "scale": 1}, SAMPLE)
    assert found.derivatives == ("differences" if hidden is unrecordable else "recorded")
    peer = iminuit.Minuit(lambda a, b: 2 * gamma_nll({"shape": a, "scale": b}, SAMPLE), 2, 2)
    peer.strategy, peer.tol, peer.limits = 2, 1e-4, [(0, None)] * 2
    peer.migrad().hesse().minos(cl=0.95)
    assert_allclose(found.x, peer.values, rtol=1e-4)
    assert_allclose(found.cov, peer.covariance, rtol=5e-3)
    for name, value, limits in zip(found.names, found.x, peer.merrors.values(), strict=True):
        assert_allclose(found.interval(name) - value, [limits.lower, limits.upper], rtol=5e-3)


@pytest.mark.parametrize("n", [19, 20, 40])
def test_the_errors_of_many_parameters_are_those_of_the_exact_hessian(n):
    rng = np.random.default_rng(n)
    design, y = rng.normal(size=(300, n)), rng.random(300) < 0.4
    found = numopt.mle(lambda b: np.sum(np.logaddexp(0, design @ b) - y * (design @ b)), [0] * n)
    chance = special.expit(design @ found.x)
    expected = np.diag(np.linalg.inv(design.T * chance * (1 - chance) @ design)) ** 0.5
    assert_allclose(found.stderr, expected, rtol=1e-12 if n < 20 else 1e-4)


@each_source
def test_a_logistic_regression_matches_statsmodels(hidden):
    sm = pytest.importorskip("statsmodels.api")
    y = np.random.default_rng(0).random(200) < special.expit(DESIGN @ EFFECTS)
    nll = hidden(lambda b: np.sum(np.logaddexp(0, DESIGN @ b) - y * (DESIGN @ b)))
    found, peer = numopt.mle(nll, np.zeros(12), nobs=200), sm.Logit(y, DESIGN).fit(disp=False)
    assert_allclose(found.values, peer.params, atol=1e-6)
    assert_allclose(found.errors, peer.bse, rtol=1e-5)
    assert_allclose([found.aic, found.bic], [peer.aic, peer.bic])


@pytest.mark.parametrize("n", [3, 12])
@pytest.mark.parametrize("has_jacobian", [False, True])
def test_a_poisson_regression_matches_statsmodels(n, has_jacobian):
    sm = pytest.importorskip("statsmodels.api")
    design = DESIGN[:, :n]
    counts = np.random.default_rng(0).poisson(np.exp(design @ EFFECTS[:n] - 1))
    jac = (lambda a, b: np.exp(a @ b)[:, None] * a) if has_jacobian else None
    p0 = {"b": np.zeros(n)}
    fit = numopt.fit(lambda a, b: np.exp(a @ b), design, counts, p0, jac=jac, noise="poisson")
    peer = sm.GLM(counts, design, sm.families.Poisson()).fit(tol=1e-13)
    assert_allclose(fit.x, peer.params, atol=1e-6)
    assert_allclose(fit.stderr, peer.bse, rtol=1e-5)
    assert_allclose([fit.aic, fit.bic, fit.chi2], [peer.aic, peer.bic_llf, peer.deviance])


@each_source
def test_a_peak_of_few_counts_with_gaps_matches_iminuit(hidden):
    iminuit, x = pytest.importorskip("iminuit"), np.linspace(-6, 6, 60)
    counts = np.ma.array(np.random.default_rng(0).poisson(bump(x, 3, 0, 0.3)), mask=x == x[30])
    fit = numopt.fit(hidden(bump), x, counts, [1, 0.5, 1], bounds=([0, -1, 0], 9), noise="poisson")
    x, y = x[~counts.mask], counts.compressed()
    peer = iminuit.Minuit(lambda p: -2 * stats.poisson.logpmf(y, bump(x, *p)).sum(), [3, 0, 0.3])
    peer.strategy, peer.tol = 2, 1e-4
    peer.migrad().hesse().minos()
    assert_allclose([*fit.x, -2 * fit.log_likelihood], [*peer.values, peer.fval], atol=1e-3)
    assert_allclose(fit.stderr, peer.errors, rtol=2e-3)
    limits = peer.merrors["x2"].lower, peer.merrors["x2"].upper
    assert_allclose(fit.interval(2, 0.682689) - fit.x[2], limits, rtol=5e-3)


def test_no_counts_give_an_upper_limit():
    with pytest.warns(OptimizeWarning, match="edge of the range of rate"):
        fit = numopt.fit(lambda t, rate: rate, T, 0 * T, bounds=(0, np.inf), noise="poisson")
    assert (fit.values["rate"], fit.errors["rate"]) == (0, np.inf)
    assert_allclose(fit.interval("rate"), [0, stats.chi2.ppf(0.95, 1) / 30], rtol=2e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ydata": Y - 1}, "not negative"),
        ({"sigma": 1.0}, "takes no sigma"),
        ({"loss": "huber"}, "robust loss"),
        ({"p0": [1, 1, -0.5]}, "where the model is positive"),
    ],
)
def test_bad_input_with_counts(change, cause):
    with pytest.raises(ValueError, match=cause):
        numopt.fit(**{"f": decay, "xdata": T, "ydata": Y, "noise": "poisson"} | change)


@each_source
def test_a_parameter_pressed_against_a_bound_has_an_interval_and_no_error_bar(hidden):
    with pytest.warns(OptimizeWarning, match=r"edge of the range of p\[0\]") as caught:
        found = numopt.mle(hidden(lambda p: normal_nll(*p)), [6, 1], bounds=[(5, None), (0, None)])
    assert caught[0].filename == __file__
    spread = np.sqrt(np.mean((SAMPLE - 5) ** 2))
    assert_allclose([*found.x, *found.stderr], [5, spread, np.inf, spread / 80**0.5], rtol=1e-4)
    low, high = found.interval(0)
    rise = 40 * np.log(np.mean((SAMPLE - high) ** 2) / spread**2)
    assert (low, rise) == (5, pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-3))


@each_source
@pytest.mark.parametrize(
    ("mean", "lost"),
    [(lambda a, b: a + b, "a, b"), (lambda a, b: a * np.exp(b), "a, b"), (lambda a, b: a, "b")],
)
def test_what_a_likelihood_does_not_determine_is_infinite_and_spares_the_rest(hidden, mean, lost):
    nll = hidden(lambda p: normal_nll(mean(p["a"], p["b"]), p["s"]))
    with pytest.warns(OptimizeWarning, match=f"do not determine {lost}\\.$"):
        found = numopt.mle(nll, {"a": 1, "b": 0.5, "s": 1})
    error = SAMPLE.std() / 80**0.5
    assert found.errors["s"] == pytest.approx(error, rel=1e-4)
    assert found.derive(lambda p: 2 * p["s"])[1] == pytest.approx(2 * error, rel=1e-4)
    assert found.derive(lambda p: p["s"] + p["b"])[1] == np.inf


@each_source
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_strong_correlation_and_units_leave_the_errors_right(hidden, unit):
    years = 2000 + T
    nll = hidden(lambda p: np.sum((Y - line(years, *p) / unit) ** 2) / 2)
    expected = np.polyfit(years, Y, 1, cov="unscaled")[1][::-1, ::-1] * unit**2
    assert_allclose(numopt.mle(nll, [unit, unit]).cov, expected, rtol=1e-2)


def test_an_interval_is_open_where_the_data_set_no_limit():
    y = 1 - 0.1 * T + 0.05 * np.sin(7 * T)
    fit = numopt.fit(lambda t, tau: np.exp(-t / tau), T, y, [5], 0.5, True, bounds=(0, np.inf))
    low, high = fit.interval("tau")
    rise = np.sum((np.exp(-T / low) - y) ** 2) / 0.25 - fit.chi2
    assert (rise, high) == (pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-3), np.inf)


def test_an_interval_ends_at_a_bound_and_respects_those_of_the_others():
    free = numopt.fit(line, T, Y)
    level, slope = free.x
    fit = numopt.fit(line, T, Y, [level, slope], bounds={"slope": (None, slope + 1e-3)})
    assert fit.interval("slope") == (pytest.approx(free.interval("slope")[0]), slope + 1e-3)
    low = fit.interval("level")[0]
    rise = (np.sum((line(T, low, slope + 1e-3) - Y) ** 2) - fit.chi2) / fit.reduced_chi2
    assert rise == pytest.approx(stats.t.ppf(0.975, 13) ** 2, rel=1e-3)


def test_a_profile_follows_an_edge_that_moves_with_the_other_parameters():
    def nll(p):  # Its domain is a narrow strip, which bends.
        return p[0] ** 2 / 2 - np.log(1e-2 - (p[1] - p[0] ** 2) ** 2)

    assert_allclose(numopt.mle(nll, [0.1, 0.05]).interval(0), [-1.96, 1.96], rtol=1e-3)


def test_exact_data_and_too_few_points():
    assert_allclose(numopt.fit(line, T, 1 + 2 * T).interval("slope"), [2, 2])
    with pytest.warns(OptimizeWarning, match="no points are left"):
        assert numopt.fit(line, [0, 1], [1, 3]).interval("slope") == (-np.inf, np.inf)


def test_a_profile_that_meets_a_better_minimum_says_so():
    found = numopt.mle(lambda p: (p[0] ** 2 - 1) ** 2 + 0.2 * p[0], [1.0])
    with pytest.raises(RuntimeError, match="only a local minimum") as caught:
        found.profile(0, [-1.0])
    assert caught.value.x == [-1]


def test_no_interval_is_given_for_other_data_or_under_a_robust_loss():
    sample = SAMPLE.copy()
    found = numopt.mle(gamma_nll, {"shape": 1, "scale": 1}, sample)
    assert pickle.loads(pickle.dumps(found)).interval("shape") == found.interval("shape")
    sample *= 2
    with pytest.raises(ValueError, match="changed since the fit"):
        found.interval("shape")
    with pytest.raises(ValueError, match="robust loss"):
        numopt.fit(line, T, Y, loss="huber").interval("slope")


def test_a_likelihood_that_pandas_makes_zero_outside_its_domain_is_no_estimate():
    def nll(p):
        return np.sum((pd.Series(SAMPLE) - p[0]) ** 2 / p[1] ** 2 / 2 + np.log(p[1]))

    with pytest.raises(RuntimeError, match="pandas skips NaN"):
        numopt.mle(nll, [1, 300])
    found = numopt.mle(nll, [1, 300], bounds=[(None, None), (1e-9, None)])
    assert_allclose(found.x, [SAMPLE.mean(), SAMPLE.std()])


def test_other_array_libraries(on):
    def model(t, height, tau, floor):
        return height * on.xp.exp(-t / tau) + floor

    found = numopt.fit(model, on(T), on(Y), {"height": 3, "tau": 1, "floor": 0.5}, fixed="floor")
    expected = numopt.fit(decay, T, Y, [3, 1, 0.5], fixed="floor")
    assert (repr(found), found.aic) == (repr(expected), pytest.approx(expected.aic))
    assert_allclose(found.interval("tau"), expected.interval("tau"), rtol=1e-4)
    assert_allclose(on.host(found.band(on(T))[0]), expected.band(T)[0], rtol=1e-5)


def test_bad_likelihoods():
    with pytest.raises(ValueError, match="nll is nan at the start shape = -1"):
        numopt.mle(gamma_nll, {"shape": -1, "scale": 1}, SAMPLE)
    with pytest.raises(TypeError, match="return their sum"):
        numopt.mle(lambda p: (SAMPLE - p[0]) ** 2, [0])
    with pytest.raises(RuntimeError, match="Check its sign"):
        numopt.mle(lambda p: -np.sum((SAMPLE - p[0]) ** 2), [0])
    with pytest.raises(ValueError, match="pass nobs"):
        _ = numopt.mle(lambda p: normal_nll(*p), [0, 1]).bic


def test_derived_arrays_carry_the_correlations():
    fit = numopt.fit(decay, T, Y)
    height, tau, _ = fit.x
    slopes = np.array([[tau, height, 0], [0, 1 / tau, 0]])
    value, error = fit.derive(lambda p: [p["height"] * p["tau"], np.log(p["tau"])])
    assert_allclose(value, [height * tau, np.log(tau)])
    assert_allclose(error**2, np.diag(slopes @ fit.cov @ slopes.T), rtol=1e-6)


def test_the_region_of_a_line_is_the_textbook_ellipse():
    fit = numopt.fit(line, T, Y)
    offsets = fit.region("level", "slope", 0.9, slices=7) - fit.x
    squares = np.sum(offsets * np.linalg.solve(fit.cov, offsets.T).T, axis=1)
    assert_allclose(squares, 2 * stats.f.ppf(0.9, 2, 13), rtol=1e-3)


def test_the_plots_draw_the_profile_and_the_region_under_names_that_stay_text():
    plt = pytest.importorskip("matplotlib.pyplot")
    found = numopt.mle(lambda p: normal_nll(p["$m^$"], p["s"]), {"$m^$": 1, "s": 1})
    ax = numopt.plot.profile(found, "$m^$")
    means, rises = ax.lines[0].get_data()
    expected = 40 * np.log1p((means - SAMPLE.mean()) ** 2 / SAMPLE.var())
    assert_allclose(rises, expected, atol=1e-8)
    other = numopt.plot.confidence_region(found, "$m^$", "s", levels=[0.9])
    rises = [2 * (normal_nll(*p) - found.cost) for p in other.patches[0].get_xy()]
    assert_allclose(rises, stats.chi2.ppf(0.9, 2), rtol=1e-3)
    for each in ax, other:
        each.figure.canvas.draw()  # As mathematics, the name would not parse.
        plt.close(each.figure)


def test_least_squares_has_the_covariance_of_curve_fit():
    found = numopt.least_squares(lambda p: decay(T, *p) - Y, [1, 1, 1])
    expected = scipy.optimize.curve_fit(decay, T, Y, found.x)[1]
    assert_allclose(pickle.loads(pickle.dumps(found)).cov, expected, rtol=1e-5)
    found = numopt.least_squares(lambda p: line(T, p[0] + p[1], p[2]) - Y, [1, 1, 1])
    assert_allclose(np.diag(found.cov), [np.inf, np.inf, np.polyfit(T, Y, 1, cov=True)[1][0, 0]])
    capped = numopt.least_squares(lambda p: decay(T, *p) - Y, [1, 1, 1], max_nfev=2)
    assert np.isinf(capped.cov).all()


def noisy_decay(rng):
    return numopt.fit(decay, T[::2], decay(T[::2], 3, 1, 0.5) + rng.normal(0, 0.1, 8), [3, 1, 0.5])


def few_counts(rng):
    counts = rng.poisson(3 * np.exp(-T / 2))
    return numopt.fit(lambda t, a, k: a * np.exp(-k * t), T, counts, [3, 0.5], noise="poisson")


def small_sample(rng):
    nll = partial(lambda t, p: np.sum(t / p[0] + np.log(p[0])), rng.exponential(2, 8))
    return numopt.mle(nll, [1], bounds=[(0, None)])


@pytest.mark.parametrize(
    ("experiment", "name", "truth"),
    [(noisy_decay, "tau", 1), (few_counts, "k", 0.5), (small_sample, 0, 2)],
)
def test_intervals_of_95_percent_cover_the_truth_that_often(experiment, name, truth):
    rng, runs = np.random.default_rng(0), 250
    low, high = np.transpose([experiment(rng).interval(name) for _ in range(runs)])
    least, most = stats.binom.interval(0.99, runs, 0.95)
    assert least <= np.sum((low <= truth) & (truth <= high)) <= most
