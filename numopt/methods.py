"""The methods table. A method is a model, a step and a loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

from numopt import loops, models, steps
from numopt.backend import Array
from numopt.options import configure, option_names
from numopt.state import State, States

__all__ = ["BY_NAME", "METHODS", "Method"]

Needs = Literal["values", "gradient", "inverse", "products", "matrix", "residuals", "lagrangian"]


@dataclass(frozen=True)
class Method:
    """One row of the table. `minimize` takes a row of the user's own as well.

    Parameters
    ----------
    name : str
    model, step, loop : callable
        The three parts. Their keyword-only parameters are the method's options.
    needs : str
        What the model asks of the objective.
    defaults : mapping
        Options that differ from the parts' own defaults.
    aliases : tuple of str
        Its other names.
    """

    name: str
    model: Callable[..., models.ModelAt | models.LagrangianAt] | None
    step: Callable[..., Any]
    loop: Callable[..., States]
    needs: Needs = "products"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    bounds: bool = False  #: whether it honours them
    preconditioned: bool = False  #: whether its step uses the model's preconditioner
    unguarded: Mapping[str, Any] = field(default_factory=dict)  #: its options without safeguards
    confine: Callable[..., steps.Step] = steps.bounded_step  #: keeps its step within bounds
    accelerated: bool = True  #: whether the driver may extrapolate along its path

    @cached_property
    def option_names(self) -> frozenset[str]:
        """The options that its parts take."""
        parts = filter(None, (self.model, self.step, self.loop))
        names = frozenset[str]().union(*map(option_names, parts))
        return names if self.preconditioned else names - {"preconditioner"}

    def assemble(
        self, objective: Any, options: Mapping[str, Any]
    ) -> Callable[[Array | State], States]:
        """The method for one run, with fresh parts.

        Parameters
        ----------
        objective : object
            It has ``value(x)``, ``box`` and whatever the model asks of it.
        options : mapping
            They take the place of the `defaults`.

        Returns
        -------
        callable
            Given a point to start from, or a `State` to go on from, it yields the states.
        """
        options = {**self.defaults, **{k: v for k, v in options.items() if v is not None}}
        model_at = configure(self.model, options)(objective) if self.model else None
        step, loop = configure(self.step, options), configure(self.loop, options)
        if objective.box is None:
            return partial(loop, objective.value, model_at, step)
        if self.model and self.needs != "lagrangian":
            step = partial(self.confine, step, objective.box)
        return partial(loop, objective.value, model_at, step, box=objective.box)


_HESSIAN, _IDENTITY, _RESIDUALS = (
    models.hessian_model,
    models.identity_model,
    models.gauss_newton_model,
)
_SEARCH, _REGION, _RULE = loops.line_search, loops.trust_region, loops.fixed_rule

_INEXACT = {"forcing": "relative"}
_FIT = {"forcing": 1e-3, "scaling": True}  # products with J are cheap beside J itself
_WOLFE = {"search": "wolfe"}
_SLOW = {"maxiter": 100_000}  # steps along -g converge at a rate set by the conditioning
_UNIT_STEPS = {"learning_rate": 1.0}

# fmt: off
METHODS = (
    Method("newton", _HESSIAN, steps.newton_step, _SEARCH, "matrix",
           unguarded={**_UNIT_STEPS, "shift": False}),
    Method("newton-cg", _HESSIAN, steps.truncated_cg, _SEARCH, "products", _INEXACT | _WOLFE,
           bounds=True, preconditioned=True, unguarded=_UNIT_STEPS),
    Method("modified-cg", _HESSIAN, steps.modified_cg, loops.damped_line_search, "products",
           {**_INEXACT, "damping_rule": "doubling", "backtracking_is_poor": True},
           preconditioned=True),
    Method("saddle-free", _HESSIAN, steps.saddle_free, _SEARCH, "products", unguarded=_UNIT_STEPS),
    Method("trust-cauchy", _HESSIAN, steps.cauchy_point, _REGION, "products", _SLOW,
           bounds=True, accelerated=False),
    Method("dogleg", _HESSIAN, steps.dogleg, _REGION, "matrix", bounds=True),
    Method("trust-ncg", _HESSIAN, steps.steihaug_toint, _REGION, "products", _INEXACT,
           ("steihaug",), bounds=True, preconditioned=True),
    Method("trust-krylov", _HESSIAN, steps.gltr, _REGION, "products", _INEXACT,
           ("gltr",), bounds=True, preconditioned=True),
    Method("trust-ssm", _HESSIAN, steps.ssm, _REGION, "products", _INEXACT,
           bounds=True, preconditioned=True),
    Method("trust-exact", _HESSIAN, steps.more_sorensen, _REGION, "matrix", bounds=True),
    Method("cg", _IDENTITY, steps.PolakRibiere, _SEARCH, "gradient", {**_WOLFE, "c2": 0.1}),
    Method("bfgs", models.bfgs_model, steps.quasi_newton_step, _SEARCH, "inverse", _WOLFE),
    Method("l-bfgs-b", models.lbfgs_model, steps.quasi_newton_step, _SEARCH, "gradient",
           {**_WOLFE, "maxiter": 15_000}, ("l-bfgs",), bounds=True),
    Method("gd", _IDENTITY, steps.steepest_descent, _SEARCH, "gradient", _SLOW, accelerated=False),
    Method("momentum", _IDENTITY, steps.Momentum, _RULE, "gradient", _SLOW, accelerated=False),
    Method("nesterov", _IDENTITY, steps.Nesterov, _RULE, "gradient", _SLOW, accelerated=False),
    Method("adagrad", _IDENTITY, steps.AdaGrad, _RULE, "gradient", _SLOW, accelerated=False),
    Method("rmsprop", _IDENTITY, steps.RMSProp, _RULE, "gradient", _SLOW, accelerated=False),
    Method("adam", _IDENTITY, steps.Adam, _RULE, "gradient", _SLOW, accelerated=False),
    Method("genetic", None, steps.Mutation, loops.evolution, "values", {"maxiter": 200},
           bounds=True),
    Method("gauss-newton", _RESIDUALS, steps.gauss_newton_step, _SEARCH, "residuals",
           _FIT, unguarded=_UNIT_STEPS),
    Method("lm", _RESIDUALS, steps.levenberg_marquardt_step, loops.levenberg_marquardt,
           "residuals", {**_FIT, "damping_rule": "brisk",
                         "initial_damping": 3e-4, "geodesic": True},
           bounds=True, confine=steps.interior_step),
    Method("trf", _RESIDUALS, steps.gauss_newton_in_region, _REGION, "residuals",
           {**_FIT, "initial_trust_radius": 0.25}, ("dogbox",),
           bounds=True, confine=steps.interior_step),
    Method("sqp", models.lagrangian_model, steps.quadratic_programming_step, loops.sqp,
           "lagrangian", bounds=True),
    Method("interior-point", models.lagrangian_model, steps.PrimalDual, loops.interior_point,
           "lagrangian", bounds=True),
)
# fmt: on

BY_NAME = {name: method for method in METHODS for name in (method.name, *method.aliases)}
