"""Losses, as functions of a batch of outputs z and targets y, both of shape (N, outputs)."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from numopt.backend import Array, namespace
from numopt.options import choose


class Loss(ABC):
    """A loss at one batch. Test a subclass with `nn.check_loss`.

    Parameters
    ----------
    z, y : Array, shape (N, outputs)
        The outputs and the targets. Class labels arrive one-hot.
    """

    is_in_nats: ClassVar[bool] = False  # otherwise its own value shows what a large change is

    def __init__(self, z: Array, y: Array) -> None:
        self.z, self.y = z, y

    @abstractmethod
    def values(self) -> Array:
        """The loss of each example.

        Returns
        -------
        Array, shape (N,)
        """

    @abstractmethod
    def gradient(self) -> Array:
        """∂L/∂z.

        Returns
        -------
        Array, shape (N, outputs)
        """

    @abstractmethod
    def curvature(self, u: Array) -> Array:
        """∂²L/∂z² · u. It must be positive semidefinite, so that the Gauss-Newton matrix is.

        Parameters
        ----------
        u : Array, shape (N, outputs)

        Returns
        -------
        Array, shape (N, outputs)
        """

    def root(self, signs: Array) -> Array:
        """An error e whose mean of eeᵀ over random ±1 is ∂²L/∂z²; here, if that is diagonal.

        Parameters
        ----------
        signs : Array, shape (N, outputs)
            Random entries of ±1.

        Returns
        -------
        Array, shape (N, outputs)
        """
        return abs(self.curvature(signs)) ** 0.5 * signs


class SquaredError(Loss):
    """L = ‖z - y‖²."""

    def values(self) -> Array:
        return namespace(self.z).sum((self.z - self.y) ** 2, axis=1)

    def gradient(self) -> Array:
        return 2 * (self.z - self.y)

    def curvature(self, u: Array) -> Array:
        return 2 * u


class CrossEntropy(Loss):
    """L = logsumexp(z) - yᵀz, which is -log of the softmax probability p of the true class."""

    is_in_nats = True

    def __init__(self, z: Array, y: Array) -> None:
        super().__init__(z, y)
        xp = namespace(z)
        z = z - xp.max(z, axis=1, keepdims=True)  # so that exp cannot overflow
        self._log_p = z - xp.log(xp.sum(xp.exp(z), axis=1, keepdims=True))
        # Smaller probabilities change no sum, but their products are subnormal and very slow.
        self._p = xp.exp(xp.maximum(self._log_p, xp.full_like(z, -50.0)))

    def values(self) -> Array:
        return -namespace(self.y).sum(self.y * self._log_p, axis=1)

    def gradient(self) -> Array:
        return self._p - self.y

    def curvature(self, u: Array) -> Array:
        return self._p * (u - namespace(u).sum(self._p * u, axis=1, keepdims=True))

    def root(self, signs: Array) -> Array:
        spread = self._p**0.5 * signs  # unlike a sampled label, it shows the rare classes too
        return spread - self._p * namespace(signs).sum(spread, axis=1, keepdims=True)


LOSSES: dict[str, type[Loss]] = {"cross_entropy": CrossEntropy, "mse": SquaredError}


def loss_class(loss: Any) -> type[Loss]:
    """The loss of this name, or a subclass of `Loss` itself."""
    return (
        loss if isinstance(loss, type) and issubclass(loss, Loss) else choose("loss", loss, LOSSES)
    )
