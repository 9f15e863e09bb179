"""The densities and distribution functions of `scipy.stats`, found by name without importing it."""

from collections.abc import Callable
from functools import partial, reduce
from math import inf, log, nan, pi
from typing import Any, NamedTuple

from numopt.recording import graph
from numopt.recording.graph import Node, apply, determinant_part, lift
from numopt.recording.translations.arithmetic import absolute, where
from numopt.recording.translations.linear_algebra import solve, symmetric
from numopt.recording.translations.reductions import total
from numopt.recording.translations.special import betaln
from numopt.recording.translations.table import TRANSLATIONS, require, translates

Formula = Callable[..., Any]
exp, ln, log1p, expm1 = (partial(apply, op) for op in ("exp", "log", "log1p", "expm1"))
gammaln, xlogy, xlog1py = (partial(apply, op) for op in ("gammaln", "xlogy", "xlog1py"))
LOG_ROOT_2PI = log(2 * pi) / 2


class Family(NamedTuple):
    """A distribution of z = (x − loc) / scale, whose formulas take z and the shape parameters."""

    shapes: tuple[str, ...]
    log_density: Formula
    support: Formula | None = None
    log_cdf: Formula | None = None
    log_sf: Formula | None = None


def _non_negative(z: Node, *shapes: Node) -> Node:
    return z >= 0


def _both(a: Any, b: Any) -> Node:
    return apply("logical_and", a, b)


def _is_count(k: Node, *shapes: Node) -> Node:
    return _both(k >= 0, apply("equal", apply("floor", k), k))


def _log_choose(n: Node, k: Node) -> Node:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


CONTINUOUS = {
    "norm": Family(
        (),
        lambda z: -0.5 * z**2 - LOG_ROOT_2PI,
        log_cdf=lambda z: apply("log_ndtr", z),
        log_sf=lambda z: apply("log_ndtr", -z),
    ),
    "logistic": Family(
        (),
        lambda z: apply("log_expit", z) + apply("log_expit", -z),
        log_cdf=lambda z: apply("log_expit", z),
        log_sf=lambda z: apply("log_expit", -z),
    ),
    "t": Family(
        ("df",), lambda z, df: -betaln(df / 2, 0.5) - ln(df) / 2 - (df + 1) / 2 * log1p(z**2 / df)
    ),
    "cauchy": Family((), lambda z: -log(pi) - log1p(z**2)),
    "laplace": Family((), lambda z: -log(2) - absolute(z)),
    "gumbel_r": Family((), lambda z: -z - exp(-z), log_cdf=lambda z: -exp(-z)),
    "gumbel_l": Family((), lambda z: z - exp(z), log_sf=lambda z: -exp(z)),
    "uniform": Family((), lambda z: graph.zeros(z.shape), lambda z: _both(z >= 0, z <= 1)),
    "halfnorm": Family((), lambda z: log(2) - 0.5 * z**2 - LOG_ROOT_2PI, _non_negative),
    "expon": Family((), lambda z: -z, _non_negative, lambda z: ln(-expm1(-z)), lambda z: -z),
    "rayleigh": Family((), lambda z: ln(z) - z**2 / 2, _non_negative),
    "gamma": Family(("a",), lambda z, a: xlogy(a - 1, z) - z - gammaln(a), _non_negative),
    "invgamma": Family(
        ("a",), lambda z, a: -(a + 1) * ln(z) - 1 / z - gammaln(a), lambda z, a: z > 0
    ),
    "chi2": Family(
        ("df",),
        lambda z, df: xlogy(df / 2 - 1, z) - z / 2 - gammaln(df / 2) - log(2) * df / 2,
        _non_negative,
    ),
    "beta": Family(
        ("a", "b"),
        lambda z, a, b: xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b),
        lambda z, a, b: _both(z >= 0, z <= 1),
    ),
    "lognorm": Family(
        ("s",),
        lambda z, s: -0.5 * (ln(z) / s) ** 2 - ln(s * z) - LOG_ROOT_2PI,
        lambda z, s: z > 0,
        lambda z, s: apply("log_ndtr", ln(z) / s),
        lambda z, s: apply("log_ndtr", -ln(z) / s),
    ),
    "weibull_min": Family(
        ("c",),
        lambda z, c: ln(c) + xlogy(c - 1, z) - z**c,
        _non_negative,
        lambda z, c: ln(-expm1(-(z**c))),
        lambda z, c: -(z**c),
    ),
    "pareto": Family(("b",), lambda z, b: ln(b) - (b + 1) * ln(z), lambda z, b: z >= 1),
}
DISCRETE = {
    "poisson": Family(("mu",), lambda k, mu: xlogy(k, mu) - mu - gammaln(k + 1), _is_count),
    "bernoulli": Family(
        ("p",),
        lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
        lambda k, p: _both(_is_count(k), k <= 1),
    ),
    "binom": Family(
        ("n", "p"),
        lambda k, n, p: _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p),
        lambda k, n, p: _both(_is_count(k), k <= n),
    ),
    "nbinom": Family(
        ("n", "p"),
        lambda k, n, p: _log_choose(n + k - 1, k) + n * ln(p) + xlog1py(k, -p),
        _is_count,
    ),
    "geom": Family(("p",), lambda k, p: ln(p) + xlog1py(k - 1, -p), lambda k, p: _is_count(k - 1)),
}


def _logarithm(family: Family, part: str, owner: Any, x: Any, *args: Any, **kwargs: Any) -> Node:
    """The logarithm of the "density", the "cdf" or the "sf"."""
    if hasattr(owner, "dist"):  # a frozen distribution
        args, kwargs = owner.args, owner.kwds
    given = dict(zip([*family.shapes, "loc", "scale"], args, strict=False)) | kwargs
    shapes, scale = [lift(given[name]) for name in family.shapes], lift(given.get("scale", 1))
    z = (graph.as_float(lift(x)) - given.get("loc", 0)) / scale
    formula = getattr(family, f"log_{part}")
    y = formula(z, *shapes) - (ln(scale) if part == "density" else 0)
    if family.support is not None:  # Each family with a cdf here is bounded only from below.
        y = _only_where(family.support(z, *shapes), y, 0.0 if part == "sf" else -inf)
    positive = [a >= 0 if "pmf" in dir(owner) else a > 0 for a in [scale, *shapes]]
    return y + where(reduce(_both, positive), 0.0, nan)


def _only_where(condition: Node, y: Node, otherwise: float) -> Node:
    always = (
        condition.table is None
        and graph.reduce("max", 1 - condition, range(condition.ndim)).value == 0
    )
    return y if always else where(condition, y, otherwise)


def _exponential(translation: Formula, *args: Any, **kwargs: Any) -> Node:
    return exp(translation(*args, **kwargs))


for _density, _families in [("pdf", CONTINUOUS), ("pmf", DISCRETE)]:
    for _name, _family in _families.items():
        for _method, _part in [(_density, "density"), ("cdf", "cdf"), ("sf", "sf")]:
            if getattr(_family, f"log_{_part}") is not None:
                _log = partial(_logarithm, _family, _part)
                TRANSLATIONS[f"scipy.stats.{_name}.log{_method}"] = _log
                TRANSLATIONS[f"scipy.stats.{_name}.{_method}"] = partial(_exponential, _log)


@translates("scipy.stats.multivariate_normal.logpdf")
def multivariate_normal(owner: Any, x: Any, mean: Any = None, cov: Any = 1) -> Node:
    if hasattr(owner, "cov_object"):  # a frozen distribution
        mean, cov = owner.mean, owner.cov
    require(lift(cov).ndim == 2)
    cov, r = symmetric(cov, lower=True), lift(x) - (0 if mean is None else mean)
    d = cov.shape[0]
    rows = graph.reshape(r, (-1, d))
    distances = total(rows * solve(cov, rows.mT).mT, -1)
    y = -0.5 * (distances + determinant_part("logabsdet", cov)) - d * LOG_ROOT_2PI
    return graph.reshape(y, tuple(n for n in r.shape[:-1] if n != 1))


TRANSLATIONS["scipy.stats.multivariate_normal.pdf"] = partial(_exponential, multivariate_normal)
