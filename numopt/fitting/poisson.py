"""Counts: the Poisson likelihood as a sum of squares."""

import numpy as np
from scipy import special

from numopt.backend import Array, to_numpy

NEAR = 0.05  # Within this relative distance of a count, the logarithm would cancel.


def deviance_residuals(model_values: Array, counts: Array) -> Array:
    """Residuals whose squares add up to twice the negative log-likelihood, plus a constant.

    For a mean μ and a count y, that is ±√D with the deviance D = 2(μ - y - y log(μ/y)), and the
    sign of μ - y. It has no branch in Python, so it can be recorded, and it is smooth at μ = y.

    Parameters
    ----------
    model_values : Array
        The means μ. A negative one gives NaN.
    counts : Array
        Not negative, and of any shape that broadcasts with the means.

    Returns
    -------
    Array

    Examples
    --------
    >>> deviance_residuals(np.array([2.0, 3.0, 99.0]), np.array([0.0, 3.0, 100.0])).round(3)
    array([ 2. ,  0. , -0.1])
    """
    excess, total = model_values - counts, model_values + counts
    is_near = abs(excess) < NEAR * total

    # With v = (μ - y)/(μ + y), log(μ/y) = 2(v + v³/3 + v⁵/5 + …), and (μ - y)² factors out of D.
    total = np.where(is_near, total, 1.0)
    v = excess / total
    w = v * v
    series = 1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w / 11)))
    quotient = 2 * (1 - (v - w) * series) / total

    factor = np.where(is_near, excess, np.where(excess < 0, -1.0, 1.0))
    return factor * np.sqrt(np.where(is_near, quotient, deviance(model_values, counts)))


def deviance(model_values: Array, counts: Array) -> Array:
    """D for each count. Unlike its root, it is smooth where the count and its mean are zero."""
    is_counted = counts > 0
    ratio = np.where(is_counted, model_values, 1.0) / np.where(is_counted, counts, 1.0)
    return 2 * (model_values - counts - counts * np.log(ratio))


def residual_slopes(model_values: Array, counts: Array) -> Array:
    """The derivative of each deviance residual r in its mean, since r·r′ = 1 - y/μ."""
    r = deviance_residuals(model_values, counts)
    slopes = np.where(r == 0, model_values**-0.5, (model_values - counts) / (model_values * r))
    return np.where(model_values > 0, slopes, 0.0)


def saturated_log_likelihood(counts: Array) -> float:
    """The log-likelihood of a model that meets every count, from which the deviance is measured."""
    y = to_numpy(counts)
    return float(np.sum(special.xlogy(y, y) - y - special.gammaln(y + 1)))
