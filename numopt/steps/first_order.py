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
    """v ← βv - tg: a heavy ball, whose velocity averages out zigzags (Polyak 1964)."""

    learning_rate: float = 0.01
    momentum: float = 0.9
    velocity: Array = field(default=0.0, init=False)

    def __call__(self, g: Array) -> Array:
        self.velocity = self.momentum * self.velocity - self.learning_rate * g
        return self.velocity


class Nesterov(Momentum):
    """Momentum, with g taken at x + βv, where the velocity is about to carry x."""

    def look_ahead(self) -> Array:
        return self.momentum * self.velocity


@dataclass(kw_only=True)
class AdaGrad:
    """Divide by the root of the sum of all squared gradients (Duchi, Hazan & Singer 2011)."""

    learning_rate: float = 0.001
    epsilon: float = 1e-7
    squares: Array = field(default=0.0, init=False)

    def __call__(self, g: Array) -> Array:
        self.squares = self.squares + g * g
        return -self.learning_rate * g / (self.epsilon + self.squares**0.5)


@dataclass(kw_only=True)
class RMSProp:
    """AdaGrad with a running mean of the squares, so that the steps do not die away."""

    learning_rate: float = 0.001
    decay: float = 0.9
    epsilon: float = 1e-7
    squares: Array = field(default=0.0, init=False)

    def __call__(self, g: Array) -> Array:
        self.squares = self.decay * self.squares + (1 - self.decay) * g * g
        return -self.learning_rate * g / (self.epsilon + self.squares**0.5)


@dataclass(kw_only=True)
class Adam:
    """RMSProp on a running mean of g, both corrected for their start at zero (Kingma & Ba 2015)."""

    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    mean: Array = field(default=0.0, init=False)
    squares: Array = field(default=0.0, init=False)
    count: int = field(default=0, init=False)

    def __call__(self, g: Array) -> Array:
        self.count += 1
        self.mean = self.beta1 * self.mean + (1 - self.beta1) * g
        self.squares = self.beta2 * self.squares + (1 - self.beta2) * g * g
        mean = self.mean / (1 - self.beta1**self.count)
        squares = self.squares / (1 - self.beta2**self.count)
        return -self.learning_rate * mean / (self.epsilon + squares**0.5)
