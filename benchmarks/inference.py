"""Rows for fits and likelihoods with their errors, beside lmfit and iminuit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import iminuit
import lmfit
import numpy as np
from contest import Contest, Row, Work
from scipy import special

import numopt

Answer = tuple[np.ndarray, np.ndarray]  # the estimates and their standard errors
Likelihood = tuple[Callable[..., float], np.ndarray, Any]  # with its start and its bounds

PEAKS, PARAMETERS = 8, 30


def agree(cost: Callable[[np.ndarray], float], ours: Answer, theirs: Answer) -> bool:
    """Whether our cost is as low as a peer's, and the errors are the same to 5%."""
    is_as_low = cost(ours[0]) <= cost(theirs[0]) + 1e-6
    return bool(is_as_low and np.allclose(ours[1], theirs[1], rtol=0.05))


def with_minuit(
    cost: Callable[..., float], start: np.ndarray, bounds: Any, strategy: int
) -> Answer:
    minuit = iminuit.Minuit(cost, start)
    minuit.errordef, minuit.strategy = minuit.LIKELIHOOD, strategy
    minuit.limits = bounds or [(None, None)] * len(start)
    minuit.migrad()
    minuit.hesse()  # MIGRAD's own estimate of the errors can be far off.
    return np.array(minuit.values), np.array(minuit.errors)


def minuits(cost: Callable[..., float], start: np.ndarray, bounds: Any = None) -> dict[str, Work]:
    return {f"iminuit, {k}": partial(with_minuit, cost, start, bounds, k) for k in (0, 1)}


def summed(x: Any, area: Any, centre: Any, sigma: Any, gamma: Any, floor: Any) -> Any:
    peaks = zip(area, centre, sigma, gamma, strict=True)
    return floor + sum(a * special.voigt_profile(x - c, s, g) for a, c, s, g in peaks)


def broadcast(x: Any, area: Any, centre: Any, sigma: Any, gamma: Any, floor: Any) -> Any:
    return floor + special.voigt_profile(x[:, None] - centre, sigma, gamma) @ area


def spectrum(model: Callable[..., Any], m: int) -> Contest:
    """Every side gets the same function. lmfit's own sum of `VoigtModel`s competes too."""
    rng, x, noise = np.random.default_rng(m), np.linspace(0, 10 * PEAKS, m), 0.01
    centres = 10 * np.arange(PEAKS) + rng.uniform(3, 7, PEAKS)
    truth = rng.uniform(3, 9, PEAKS), centres, *rng.uniform(0.5, 1.2, (2, PEAKS)), 0.2
    y = model(x, *truth) + noise * rng.normal(size=m)
    p0 = {"area": np.full(PEAKS, 5.0), "centre": centres + rng.uniform(-0.5, 0.5, PEAKS)}
    p0 |= {"sigma": np.ones(PEAKS), "gamma": np.ones(PEAKS), "floor": 0.1}
    start = np.hstack(list(p0.values()))

    def residuals(p: np.ndarray) -> np.ndarray:
        return (model(x, *p[:-1].reshape(4, PEAKS), p[-1]) - y) / noise

    def cost(p: np.ndarray) -> float:
        return np.sum(residuals(p) ** 2) / 2

    def ours() -> Answer:
        fit = numopt.fit(model, x, y, p0, sigma=noise, absolute_sigma=True)
        return fit.x, fit.stderr

    def read(result: Any, names: list[str]) -> Answer:
        found = [result.params[name] for name in names]
        return np.array([p.value for p in found]), np.array([p.stderr for p in found])

    def with_lmfit(method: str) -> Answer:
        params = lmfit.create_params(**{f"p{i}": value for i, value in enumerate(start)})

        def function(params: Any) -> np.ndarray:
            return residuals(np.array(list(params.valuesdict().values())))

        return read(lmfit.minimize(function, params, method, scale_covar=False), list(params))

    def with_models() -> Answer:
        voigts = (lmfit.models.VoigtModel(prefix=f"v{k}_") for k in range(PEAKS))
        whole = sum(voigts, lmfit.models.ConstantModel())
        params, keys = whole.make_params(), ("amplitude", "center", "sigma", "gamma")
        names = [*(f"v{k}_{key}" for key in keys for k in range(PEAKS)), "c"]
        for name, value in zip(names, start, strict=True):
            params[name].set(value, vary=True, expr="")
        return read(whole.fit(y, params, x=x, weights=1 / noise, scale_covar=False), names)

    peers = {f"lmfit, {name}": partial(with_lmfit, name) for name in ("leastsq", "least_squares")}
    peers |= {"lmfit, models": with_models, **minuits(cost, start)}
    return Contest(ours, peers, partial(agree, cost))


def logistic(rng: Any, m: int) -> Likelihood:
    X = rng.normal(size=(m, PARAMETERS)) + 0.5 * rng.normal(size=(m, 1))
    y = rng.random(m) < special.expit(X @ rng.normal(0, 0.3, PARAMETERS))

    def nll(beta: np.ndarray) -> float:
        eta = X @ beta
        return np.sum(np.logaddexp(0, eta) - y * eta)

    return nll, np.zeros(PARAMETERS), None


def survival(rng: Any, m: int) -> Likelihood:
    """A Weibull regression of censored times."""
    X = np.c_[np.ones(m), rng.normal(size=(m, PARAMETERS - 2))]
    times = np.exp(X @ rng.normal(0, 0.2, PARAMETERS - 1)) * rng.weibull(1.5, m)
    log_time, has_failed = np.log(np.minimum(times, 2.0)), times < 2

    def nll(p: np.ndarray) -> float:
        z = np.exp(p[0]) * (log_time - X @ p[1:])
        return np.sum(np.exp(z) - has_failed * (p[0] + z))

    return nll, np.zeros(PARAMETERS), None


def mixture(rng: Any, m: int) -> Likelihood:
    """An extended, unbinned likelihood of ten Gaussian lines."""
    k = PARAMETERS // 3
    centres, line = 5.0 * np.arange(k), rng.integers(k, size=m)
    events = rng.normal(centres[line], rng.uniform(0.6, 1.1, k)[line])[:, None]

    def nll(p: np.ndarray) -> float:
        count, centre, width = p.reshape(3, k)
        density = np.exp(-0.5 * ((events - centre) / width) ** 2) @ (count / width)
        return np.sum(count) - np.sum(np.log(density))

    start = np.r_[np.full(k, 0.8 * m / k), centres + rng.uniform(-0.5, 0.5, k), np.ones(k)]
    return nll, start, [(0, None)] * k + [(None, None)] * k + [(0, None)] * k


def likelihood(make: Callable[..., Any], m: int) -> Contest:
    nll, start, bounds = make(np.random.default_rng(m), m)

    def ours() -> Answer:
        found = numopt.mle(nll, start, bounds=bounds)
        return found.x, found.stderr

    return Contest(ours, minuits(nll, start, bounds), partial(agree, nll))


def rows() -> Iterator[Row]:
    for m in 500, 5000:
        contests = (spectrum(model, m) for model in (summed, broadcast))
        yield Row("`fit`, eight Voigt peaks", f"{m:,} points", 5, contests)
    for m in 1000, 10_000:
        contests = (likelihood(make, m) for make in (logistic, survival, mixture))
        yield Row("`mle`, 30 parameters with errors", f"{m:,} observations", 5, contests)
