"""First-order update rules (Goodfellow, Bengio & Courville 2016, sections 8.3 and 8.5).

Each is called with the gradient g and returns the move. An instance serves one run, and all of
its memory starts at zero.
"""

from dataclasses import dataclass, field
from typing import Protocol

from numopt.backend import Array


class UpdateRule(Protocol):
    def __call__(self, g: Array) -> Array: ...


@dataclass(kw_only=True)
class Momentum:
    """v ← βv - tg: a heavy ball, whose velocity averages out zigzags.

    Parameters
    ----------
    learning_rate : float
        t.
    momentum : float
        β, the share of the velocity that is kept.

    References
    ----------
    Polyak (1964).
    """

    learning_rate: float = 0.01
    momentum: float = 0.9
    velocity: Array = field(default=0.0, init=False)
    remembers = ("velocity",)

    def __call__(self, g: Array) -> Array:
        self.velocity = self.momentum * self.velocity - self.learning_rate * g
        return self.velocity


class Nesterov(Momentum):
    """Momentum, with g taken at x + βv, where the velocity is about to carry x.

    Parameters
    ----------
    learning_rate : float
        t.
    momentum : float
        β, the share of the velocity that is kept.

    References
    ----------
    Goodfellow, Bengio & Courville (2016), section 8.3.
    """

    def look_ahead(self) -> Array:
        return self.momentum * self.velocity


@dataclass(kw_only=True)
class AdaGrad:
    """Divide by the root of the sum of all squared gradients.

    Parameters
    ----------
    learning_rate : float
    epsilon : float
        It is added to the divisor, to keep that from zero.

    References
    ----------
    Duchi, Hazan & Singer (2011).
    """

    learning_rate: float = 0.001
    epsilon: float = 1e-7
    squares: Array = field(default=0.0, init=False)
    remembers = ("squares",)

    def __call__(self, g: Array) -> Array:
        self.squares = self.squares + g * g
        return -self.learning_rate * g / (self.epsilon + self.squares**0.5)


@dataclass(kw_only=True)
class RMSProp:
    """AdaGrad with a running mean of the squares, so that the steps do not die away.

    Parameters
    ----------
    learning_rate : float
    decay : float
        The share of the running mean that is kept.
    epsilon : float
        It is added to the divisor, to keep that from zero.

    References
    ----------
    Goodfellow, Bengio & Courville (2016), section 8.5.
    """

    learning_rate: float = 0.001
    decay: float = 0.9
    epsilon: float = 1e-7
    squares: Array = field(default=0.0, init=False)
    remembers = ("squares",)

    def __call__(self, g: Array) -> Array:
        self.squares = self.decay * self.squares + (1 - self.decay) * g * g
        return -self.learning_rate * g / (self.epsilon + self.squares**0.5)


@dataclass(kw_only=True)
class Adam:
    """RMSProp on a running mean of g, both corrected for their start at zero.

    Parameters
    ----------
    learning_rate : float
    beta1, beta2 : float
        The shares that are kept of the means of g and of its square.
    epsilon : float
        It is added to the divisor, to keep that from zero.

    References
    ----------
    Kingma & Ba (2015).
    """

    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    mean: Array = field(default=0.0, init=False)
    squares: Array = field(default=0.0, init=False)
    count: int = field(default=0, init=False)
    remembers = "mean", "squares", "count"

    def __call__(self, g: Array) -> Array:
        self.count += 1
        self.mean = self.beta1 * self.mean + (1 - self.beta1) * g
        self.squares = self.beta2 * self.squares + (1 - self.beta2) * g * g
        mean = self.mean / (1 - self.beta1**self.count)
        squares = self.squares / (1 - self.beta2**self.count)
        return -self.learning_rate * mean / (self.epsilon + squares**0.5)
