"""The derivatives of Poisson's negative log-likelihood, μ - y log μ, in the mean μ.

They have no branch in Python, so they serve for arrays and, once recorded, in a kernel.
"""

import numpy as np

from numopt.backend import Array

LEAST_MEAN = 1e-300  # Where a model has underflowed, so have its derivatives.


def spread(counts: Array) -> Array:
    """About the standard deviation of each count. It gives residuals their units, and no more."""
    return np.sqrt(np.maximum(counts, 1.0))


def slope(means: Array, counts: Array) -> Array:
    return 1 - counts / np.maximum(means, LEAST_MEAN)


def curvature(means: Array, counts: Array) -> Array:
    return counts * information(means) * information(means)


def information(means: Array) -> Array:
    """The curvature that is expected over all counts, which is Fisher's information."""
    return (means > LEAST_MEAN) / np.maximum(means, LEAST_MEAN)
