"""Methods that run one of numopt's loops: a line search, a trust region or damping.

The gradient comes from the whole batch, and the curvature from a sample of it: a step needs an
accurate gradient but only rough curvature (Byrd, Chin, Neveitt & Nocedal 2011). Each step makes
a new loop on its own batch, which goes on from the state that the last one yielded.
"""

import math
from functools import partial

import numpy as np

from nn.losses import Loss
from nn.objective import Measures, Objective
from nn.passes import Pass
from nn.training.kronecker import estimate_factors, invert_factors, precondition
from nn.training.trainer import StepContext, StepResult, sample_of
from nn.trees import Tree, flatten
from numopt import Method, State, loops, steps
from numopt.backend import Array, Product, like
from numopt.models import Model, lbfgs_model
from numopt.options import choose, configure

FACTOR_SAMPLE = 256
PROBES = 4  # of each chunk, for the mean squared gradient


def guarded(row: Method, context: StepContext) -> StepResult:
    """One iteration of a step and a loop. `row.needs` says which kind of model they get."""
    memory, options, problem = context.memory, context.options, _Problem(row, context)
    if row.needs == "inverse":
        model_at = lbfgs_model(problem, maxcor=options.get("maxcor") or 10)
    else:
        model_at = problem.model_at
    step, loop = configure(row.step, options), configure(row.loop, options)
    last = State(context.w, math.nan, None, **memory.get("state", {}))
    states = loop(problem.value, model_at, step, last)
    state, stall = next(states), None
    try:
        state = next(states)
    except StopIteration as end:  # another batch may still show a way down
        # A line search that guessed its length from the last decrease must not do so again.
        state = state._replace(
            accepted=False, memory={**(state.memory or {}), "last_decrease": 0.0}
        )
        stall = end.value if context.is_full_batch else None
    here = problem.measures(state.x)
    memory = {
        "state": {"radius": state.radius, "damping": state.damping, "memory": state.memory},
        "measures": list(here) if context.is_full_batch else None,
    }
    return StepResult(state._replace(model=None, memory=None), here.accuracy, memory, stall)


def genetic(context: StepContext) -> StepResult:
    """One generation. The survivors of the last are scored again, on this batch."""
    mutate = configure(steps.Mutation, {**context.options, "seed": context.rng})
    loop = configure(loops.evolution, context.options)
    last = State(context.w, math.nan, None, memory={"ancestors": context.memory.get("survivors")})
    states = loop(context.batch.value, None, mutate, last)
    start = next(states)
    state = next(states, start)
    accuracy = context.batch.measure(state.x, with_gradient=False).accuracy
    stall = "the loss reached its target" if state is start else None
    memory = {"survivors": state.memory["ancestors"]}
    return StepResult(state._replace(memory=None), accuracy, memory, stall)


class _Problem:
    """The batch as a loop sees it."""

    def __init__(self, row: Method, context: StepContext) -> None:
        self._row, self._context = row, context
        known = context.memory.get("measures")
        self._start = Measures(*known) if known else context.batch.measure(context.w)
        self._last = context.w, self._start

    def measures(self, w: Array) -> Measures:
        if w is self._context.w:
            return self._start
        if w is not self._last[0]:
            self._last = w, self._context.batch.measure(w)
        return self._last[1]

    def value(self, w: Array) -> float:
        """Most trials are accepted, and a gradient now is cheaper than a second pass."""
        if self._row.loop is loops.hessian_free and w is not self._context.w:  # but not this one's
            return self._context.batch.value(w)
        return self.measures(w).value

    def gradient(self, w: Array) -> Array:
        return self.measures(w).gradient

    def model_at(self, w: Array) -> Model:
        context = self._context

        def curvature() -> Array:
            kinds = {"gauss-newton": Objective.gauss_newton, "hessian": Objective.hessian}
            kind = choose("curvature", context.options["curvature"], kinds)
            return kind(sample_of(context, context.sample_size), w)

        return Model(self.gradient(w), curvature, w, lambda _: _preconditioner(context))


def _preconditioner(context: StepContext) -> Product | None:
    name = context.options.get("preconditioner") or "none"
    make = choose("preconditioner", name, {"none": None, "diagonal": _diagonal, "kfac": _kronecker})
    first_damping = context.options.get("initial_damping", 1e-3)
    damping = context.memory.get("state", {}).get("damping") or first_damping
    return make(context, damping + context.batch.l2) if make else None


def _kronecker(context: StepContext, damping: float) -> Product:
    factors = estimate_factors(sample_of(context, FACTOR_SAMPLE), context.w, context.rng)
    return partial(precondition, invert_factors(factors, damping), context.batch.net)


def _diagonal(context: StepContext, damping: float) -> Product:
    """Martens' (mean squared gradient + λ)^¾. Random signs give that square on average."""
    sample, seed = sample_of(context, FACTOR_SAMPLE), context.rng.integers(2**62).item()

    def of_chunk(forward: Pass, loss: Loss, index: int) -> Tree:
        rng, total = np.random.default_rng([seed, index]), 0.0
        for signs in rng.choice([-1.0, 1.0], (PROBES, loss.z.shape[0], 1)):
            parts = forward.backward(forward.shaped(like(signs, loss.z) * loss.gradient()))
            total += flatten(parts) ** 2
        return total

    mean_square = sample.sum_by_chunk(context.w, of_chunk) / (PROBES * len(sample))
    inverse = (mean_square + damping) ** -0.75
    return lambda v: inverse * v
