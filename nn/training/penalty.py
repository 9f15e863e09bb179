"""The default weight of the L2 penalty.

The penalty is a Gaussian prior on the weights. Against a mean loss it counts as noise/N: noisy
targets and few examples need much of it, and clean targets almost none.
"""

import math
from typing import NamedTuple

import numpy as np

from nn.objective import Objective
from numopt.backend import Array, namespace, to_numpy

PRIOR = 25.0  # N·l2 for standardised targets that are all noise
FEW_FEATURES = 6
FEW_EXAMPLES = 20
EXAMPLES = 500  # at most, that the noise is estimated from
COLUMNS = 1000  # at most, evenly spaced, of their inputs and of their targets
WIDTHS = np.geomspace(0.01, 10, 4)  # of the kernel, in mean squared distances between examples
RIDGES = np.geomspace(1e-6, 100, 9)
FIRM_RIDGE = 0.05  # the ridge is the variance of the noise over that of the function
AS_GOOD = 1.1  # an error within this factor of the least may differ from it by chance


class KernelFit(NamedTuple):
    """What kernel ridge regression finds in a set of examples."""

    noise: float  # the share of the targets' variance that it cannot predict
    width: float  # of the smoothest kernel that does about as well as any


def default_l2(objective: Objective, method: str) -> float:
    """The weight of the penalty for these examples.

    Parameters
    ----------
    objective : Objective
        The examples, in the units that training sees.
    method : str
        The name of the first method.

    Returns
    -------
    float
        It is 0 for targets that are not standardised, since no fixed penalty suits all units.
    """
    count = len(objective)
    if count < FEW_EXAMPLES:  # they cannot show what is noise, and are meant to be fitted, like XOR
        return 1e-3 if objective.targets.is_classes else 0.0
    if not objective.targets.is_classes:
        return _prior(objective) / count if objective.targets.scaling else 0.0
    # Without stronger weight decay, K-FAC overfits within a few epochs.
    least = max(1 / count, min(10 / count, 1e-3)) if method == "kfac" else 1 / count
    if len(objective.net.input_shape) > 1:  # distances between pixels say little about classes
        return least
    # Cross-entropy is a negative log-likelihood, and the squared error is twice one.
    return max(least, _prior(objective) / 2 / count)


def fit_kernel_ridge(x: Array, y: Array) -> KernelFit:
    """Estimate the noise in y by the leave-one-out error of regression with Gaussian kernels.

    With K = kernel + ridge·I, a fit to all other examples misses example i by (K⁻¹y)ᵢ / (K⁻¹)ᵢᵢ.

    Parameters
    ----------
    x : ndarray, shape (N, features)
    y : ndarray, shape (N, targets)

    Returns
    -------
    KernelFit

    References
    ----------
    Rasmussen & Williams (2006), Gaussian Processes for Machine Learning, section 5.4.2.
    """
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    products = x @ x.T
    squared_distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    squared_distances /= squared_distances.mean() or 1.0
    errors = np.array([_errors(np.exp(-squared_distances / width), y) for width in WIDTHS])
    # With a tiny ridge even a wide kernel follows a rough function, so those do not show its width.
    by_width = errors[:, RIDGES > FIRM_RIDGE].min(axis=1)
    width = WIDTHS[by_width <= AS_GOOD * by_width.min()].max()
    return KernelFit(float(errors.min() / (np.mean(y**2) or 1.0)), float(width))


def _errors(kernel: Array, y: Array) -> list[float]:
    """The mean squared leave-one-out error with each of the ridges."""
    eigenvalues, Q = np.linalg.eigh(kernel)
    coordinates, squares = Q.T @ y, Q**2
    errors = []
    for ridge in RIDGES:
        inverse = 1 / (eigenvalues + ridge)  # K⁻¹ = Q·diag(inverse)·Qᵀ
        solution = Q @ (inverse[:, None] * coordinates)
        diagonal = squares @ inverse
        errors.append(np.mean((solution / diagonal[:, None]) ** 2))
    return errors


def _prior(objective: Objective) -> float:
    """N·l2. It is less where weights must be large: for few features, or a rough function."""
    sample = objective.subset(np.random.default_rng(0).permutation(len(objective))[:EXAMPLES])
    chunks = [(_columns(x), _columns(y)) for x, y in sample.examples()]
    x, y = map(np.concatenate, zip(*chunks, strict=True))
    noise, width = fit_kernel_ridge(x, y)
    return PRIOR * noise * math.sqrt(min(width, 1.0) * min(x.shape[1] / FEW_FEATURES, 1.0))


def _columns(batch: Array) -> Array:
    matrix = namespace(batch).reshape(batch, (batch.shape[0], -1))
    return to_numpy(matrix[:, :: math.ceil(matrix.shape[1] / COLUMNS)]).astype(float)
