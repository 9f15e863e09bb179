"""The methods table. A method is a model, a step and a loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from numopt import loops, models, steps
from numopt.backend import Array
from numopt.loops.trial import Function
from numopt.options import choose, configure, option_names
from numopt.state import States

__all__ = ["BY_NAME", "METHODS", "Method", "find"]


@dataclass(frozen=True)
class Method:
    """One row of the table."""

    name: str
    model: Callable[[Any, Array], models.Model]  # of an objective, at a point
    step: Callable[..., steps.Step]
    loop: Callable[..., States]
    needs: Literal["gradient", "products", "matrix", "residuals"]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()

    @property
    def option_names(self) -> frozenset[str]:
        """The options that its step and its loop take."""
        return option_names(self.step) | option_names(self.loop)

    def start(self, objective: Any, options: Mapping[str, Any], x: Array) -> States:
        """Begin a run from x. `objective` has ``value(x)``, and whatever the model asks of it."""
        options = {**self.defaults, **options}
        fun: Function = objective.value
        step, loop = configure(self.step, options), configure(self.loop, options)
        return loop(fun, partial(self.model, objective), step, x)


_LINEAR_BUDGET = 100_000  # steps along -g converge linearly, at a rate set by the conditioning

METHODS = (
    Method(
        "newton",
        models.hessian_model,
        steps.newton_step,
        loops.line_search,
        needs="matrix",
        defaults={"search": "armijo"},
    ),
    Method(
        "newton-cg",
        models.hessian_model,
        steps.truncated_cg,
        loops.line_search,
        needs="products",
        defaults={"search": "wolfe", "forcing": "relative"},
    ),
    Method(
        "trust-cauchy",
        models.hessian_model,
        steps.cauchy_point,
        loops.trust_region,
        needs="products",
        defaults={"maxiter": _LINEAR_BUDGET},
    ),
    Method(
        "trust-ncg",
        models.hessian_model,
        steps.steihaug_toint,
        loops.trust_region,
        needs="products",
        defaults={"forcing": "relative"},
        aliases=("steihaug",),
    ),
    Method(
        "gd",
        models.identity_model,
        steps.steepest_descent,
        loops.line_search,
        needs="gradient",
        defaults={"search": "armijo", "maxiter": _LINEAR_BUDGET},
    ),
    Method(
        "gauss-newton",
        models.gauss_newton_model,
        steps.gauss_newton_step,
        loops.line_search,
        needs="residuals",
        defaults={"search": "armijo", "forcing": "relative", "scaling": True},
    ),
    Method(
        "lm",
        models.gauss_newton_model,
        steps.levenberg_marquardt_step,
        loops.levenberg_marquardt,
        needs="residuals",
        defaults={"damping_rule": "nielsen", "forcing": "relative", "scaling": True},
    ),
)

BY_NAME = {name: method for method in METHODS for name in (method.name, *method.aliases)}


def find(name: str) -> Method:
    """The row with this name or alias, in any letter case."""
    return choose("method", name, BY_NAME)
