"""Losses, as functions of a batch of outputs z and one-hot targets y, summed over the batch."""

from typing import Protocol

from numopt.backend import Array, namespace


class Loss(Protocol):
    """A loss at one (z, y)."""

    def __init__(self, z: Array, y: Array) -> None: ...

    def values(self) -> Array:
        """The loss of each example."""

    def gradient(self) -> Array:
        """∂L/∂z."""

    def curvature(self, u: Array) -> Array:
        """∂²L/∂z² · u. It is positive semidefinite, and so is the Gauss-Newton matrix."""


class SquaredError:
    """L = ‖z - y‖²."""

    def __init__(self, z: Array, y: Array) -> None:
        self._residual = z - y

    def values(self) -> Array:
        return namespace(self._residual).sum(self._residual**2, axis=1)

    def gradient(self) -> Array:
        return 2 * self._residual

    def curvature(self, u: Array) -> Array:
        return 2 * u


class CrossEntropy:
    """L = logsumexp(z) - yᵀz, which is -log of the softmax probability p of the true class."""

    def __init__(self, z: Array, y: Array) -> None:
        xp = namespace(z)
        z = z - xp.max(z, axis=1, keepdims=True)  # so that exp cannot overflow
        self._log_p = z - xp.log(xp.sum(xp.exp(z), axis=1, keepdims=True))
        # Smaller probabilities change no sum, but their products are subnormal and very slow.
        self._p = xp.exp(xp.maximum(self._log_p, xp.full_like(z, -50.0)))
        self._y = y

    def values(self) -> Array:
        return -namespace(self._y).sum(self._y * self._log_p, axis=1)

    def gradient(self) -> Array:
        return self._p - self._y

    def curvature(self, u: Array) -> Array:
        return self._p * (u - namespace(u).sum(self._p * u, axis=1, keepdims=True))


LOSSES: dict[str, type[Loss]] = {"cross_entropy": CrossEntropy, "mse": SquaredError}
