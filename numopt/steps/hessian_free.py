"""The step of Martens' Hessian-free method."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from numopt.backend import Array, copy, dot, norm
from numopt.models import Model
from numopt.steps.cauchy import cauchy_point
from numopt.steps.conjugate_gradients import ConjugateGradients
from numopt.steps.step import Step

PROGRESS = 5e-4  # the least relative decrease of the model per product


@dataclass(kw_only=True)
class HessianFree:
    """CG on (B + λI)p = -g, warm-started, stopped by its progress and then backtracked.

    After Martens (2010). CG stops at negative curvature. An instance serves one run.
    """

    max_products: int = 250
    decay: float = 0.95  # of the last solution, where the next solve starts
    solution: Array = field(default=None, init=False)

    def __call__(self, model: Model, damping: float, fun: Callable[[Array], float]) -> Step:
        def damped(v: Array) -> Array:
            return model.product(v) + damping * v

        start = None if self.solution is None else self.decay * self.solution
        cg = ConjugateGradients(damped, -model.g, start, model.preconditioner)
        if not cg.value() <= 0:  # the old solution is worse than none
            cg = ConjugateGradients(damped, -model.g, None, model.preconditioner)

        values, kept, due, kind = [cg.value()], [], 1.0, None
        for i, (_, curvature, alpha) in enumerate(
            cg.moves(1e-10 * norm(model.g), self.max_products)
        ):
            kind = None if curvature > 0 else "negative curvature"
            value = values[i]
            values.append(value - alpha * cg.gamma / 2)  # after the move that is about to be made
            k = max(10, math.ceil(i / 10))
            if i > k and value < 0 and (value - values[i - k]) / value < k * PROGRESS:
                break
            if i >= due and curvature > 0:
                kept.append((copy(cg.x), value))
                due = max(1.3 * due, i + 0.5)
        self.solution = p = cg.x
        if not dot(model.g, p) < 0:  # only a B that is indefinite, or g = 0, can cause this
            self.solution = 0 * p
            return cauchy_point(model, norm(model.g) / damping)

        # Late iterates fit the model best, but may have left the region where it holds.
        value, f = cg.value(), fun(model.x + p)
        for earlier, earlier_value in reversed(kept):
            if (f_earlier := fun(model.x + earlier)) >= f:
                break
            p, value, f = earlier, earlier_value, f_earlier
        return Step(p, value - damping * dot(p, p) / 2, kind or cg.ending, cg.nproducts)
