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

    An instance serves one run. It is called with the model, λ and the objective, and returns a
    `Step`. CG stops at negative curvature.

    Parameters
    ----------
    max_products : int
        The most products with B in one step.
    decay : float
        Each solve starts from this multiple of the last solution.

    References
    ----------
    Martens (2010).
    """

    max_products: int = 250
    decay: float = 0.95
    solution: Array = field(default=None, init=False)
    remembers = ("solution",)

    def __call__(self, model: Model, damping: float, fun: Callable[[Array], float]) -> Step:
        def damped(v: Array) -> Array:
            return model.product(v) + damping * v

        start = None if self.solution is None else self.decay * self.solution
        cg = ConjugateGradients(damped, -model.g, start, model.preconditioner)
        if not cg.value() <= 0:  # the old solution is worse than none
            cg = ConjugateGradients(damped, -model.g, None, model.preconditioner)

        values = [cg.value()]  # of the damped model, before each move
        kept = []  # ever sparser iterates with their values, to backtrack to
        next_kept = 1.0
        kind = None
        moves = cg.moves(1e-10 * norm(model.g), self.max_products)
        for i, (_, curvature, alpha) in enumerate(moves):
            kind = None if curvature > 0 else "negative curvature"
            if _has_stalled(values):
                break
            if i >= next_kept and curvature > 0:
                kept.append((copy(cg.x), values[i]))
                next_kept = max(1.3 * next_kept, i + 0.5)
            values.append(values[i] - alpha * cg.gamma / 2)
        self.solution = p = cg.x
        if not dot(model.g, p) < 0:  # only a B that is indefinite, or g = 0, can cause this
            self.solution = 0 * p
            return cauchy_point(model, norm(model.g) / damping)

        p, value = _backtrack(fun, model.x, [*kept, (p, cg.value())])
        return Step(p, value - damping * dot(p, p) / 2, kind or cg.ending, cg.nproducts)


def _has_stalled(values: list[float]) -> bool:
    """Whether the model fell too little over the last tenth of the moves, or the last ten."""
    i = len(values) - 1
    k = max(10, math.ceil(i / 10))
    return i > k and values[i] < 0 and (values[i] - values[i - k]) / values[i] < k * PROGRESS


def _backtrack(
    fun: Callable[[Array], float], x: Array, iterates: list[tuple[Array, float]]
) -> tuple[Array, float]:
    """Late iterates fit the model best, but may have left the region where it holds."""
    best = iterates.pop()
    f = fun(x + best[0])
    for earlier in reversed(iterates):
        f_earlier = fun(x + earlier[0])
        if f_earlier >= f:
            break
        best, f = earlier, f_earlier
    return best
