"""Counts: the Poisson likelihood as a sum of squares."""

import numpy as np

from numopt.backend import Array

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
    is_counted, is_near = counts > 0, abs(excess) < NEAR * total
    ratio = np.where(is_counted, model_values, 1.0) / np.where(is_counted, counts, 1.0)
    deviance = 2 * (excess - counts * np.log(ratio))

    # With v = (μ - y)/(μ + y), log(μ/y) = 2(v + v³/3 + v⁵/5 + …), and (μ - y)² factors out of D.
    total = np.where(is_near, total, 1.0)
    v = excess / total
    w = v * v
    series = 1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w / 11)))
    quotient = 2 * (1 - (v - w) * series) / total

    factor = np.where(is_near, excess, np.where(excess < 0, -1.0, 1.0))
    return factor * np.sqrt(np.where(is_near, quotient, deviance))
