"""Nonlinear conjugate gradients."""

import math
from dataclasses import dataclass, field

from numopt.backend import Array, dot
from numopt.models import Model
from numopt.steps.step import Step


@dataclass
class PolakRibiere:
    """p = -g + βp, with β = max(0, gᵀ(g - g′)/g′ᵀg′), where g′ is the last gradient.

    With exact line searches on a quadratic, this is linear CG. An instance serves one run. It is
    called with a model, and returns a `Step`.

    References
    ----------
    Nocedal & Wright, 2nd ed., section 5.2.
    """

    last: tuple[Array, Array] | None = field(default=None, init=False)  # g and p
    remembers = ("last",)

    def __call__(self, model: Model) -> Step:
        g, p = model.g, -model.g
        if self.last:
            last_g, last_p = self.last
            beta = max(0.0, dot(g, g - last_g) / (dot(last_g, last_g) or math.inf))
            if beta * dot(g, last_p) < 0.99 * dot(g, g):  # else it would not descend: restart
                p = p + beta * last_p
        self.last = g, p
        return Step(p, dot(g, p), "conjugate", is_direction=True)
