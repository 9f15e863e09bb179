"""Methods that run one of numopt's loops: a line search, a trust region or damping.

The gradient comes from the whole batch, and the curvature from a sample of it: a step needs an
accurate gradient but only rough curvature (Byrd, Chin, Neveitt & Nocedal 2011). The loop starts
afresh at each step, from the memory of the last.
"""

from functools import partial

import numpy as np

from nn.losses import Loss
from nn.objective import Measures, Objective
from nn.passes import Pass
from nn.training.kronecker import estimate_factors, invert_factors, precondition
from nn.training.trainer import StepContext, StepResult, sample_of, state_of, with_state
from nn.trees import Tree, flatten
from numopt import Method, loops, steps
from numopt.backend import Array, Product, like, norm
from numopt.models import LBFGS, Model, QuasiNewton
from numopt.options import choose, configure

FACTOR_SAMPLE = 256
PROBES = 4  # of each chunk, for the mean squared gradient


def guarded(row: Method, context: StepContext) -> StepResult:
    """One iteration of a step and a loop. `row.needs` says which kind of model they get."""
    memory, problem = context.memory, _Problem(row, context)
    options = {**context.options, **memory.get("carried", {}), "warm_start": False}
    step, loop = with_state(configure(row.step, options), memory), configure(row.loop, options)
    _replay(step, "forcing", [[size] for size in memory.get("gradient_norms", [])])
    _replay(loop, "damping_rule", [[1.0, rho] for rho in memory.get("ratios", [])])
    solve = partial(step, start=memory.get("p")) if context.options.get("warm_start") else step
    if row.loop is loops.line_search:
        loop = partial(loop, last_decrease=memory.get("decrease", 0.0))

    states = loop(problem.value, problem.model_at, solve, context.w)
    start = next(states)
    try:
        state, stall = next(states), None
    except StopIteration as end:  # another batch may still show a way down
        state, stall = start._replace(accepted=False), end.value if context.is_full_batch else None
    here = problem.measures(state.x)
    carried = {"initial_damping": state.damping, "initial_trust_radius": state.radius}
    memory = {
        "step": state_of(step),
        "carried": {name: value for name, value in carried.items() if value is not None},
        "measures": list(here) if context.is_full_batch else None,
        "decrease": start.fun - state.fun,
        "p": state.step.p if state.step and solve is not step else None,
        "gradient_norms": [*memory.get("gradient_norms", []), norm(start.jac)],
        "ratios": [] if state.accepted else [*memory.get("ratios", []), max(state.rho or 0, -1.0)],
        "points": problem.points,
    }
    return StepResult(state._replace(model=None), here.accuracy, memory, stall)


def genetic(context: StepContext) -> StepResult:
    """One generation. The survivors of the last are scored again, on this batch."""
    survivors = list(context.memory.get("survivors", []))
    mutate = configure(steps.Mutation, {**context.options, "seed": context.rng})
    loop = configure(loops.evolution, context.options)
    states = loop(context.batch.value, None, mutate, context.w, None, survivors)
    start, state = next(states), next(states, None)
    accuracy = context.batch.measure((state or start).x, with_gradient=False).accuracy
    stall = None if state else "the loss reached its target"
    survivors = ((state or start).memory or {})["ancestors"] or []
    return StepResult(state or start, accuracy, {"survivors": survivors}, stall)


class _Problem:
    """The batch as a loop sees it."""

    def __init__(self, row: Method, context: StepContext) -> None:
        self._row, self._context, self.points = row, context, context.memory.get("points", [])
        known = context.memory.get("measures")
        self._start = Measures(*known) if known else context.batch.measure(context.w)
        self._last = context.w, self._start
        self._secant = LBFGS(size := context.options.get("maxcor") or 10)
        if row.needs == "inverse":
            for point in self.points:
                self._secant.observe(*point)
            self.points = [*self.points, [context.w, self._start.gradient]][-size:]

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

    def model_at(self, w: Array) -> Model:
        context, g = self._context, self.measures(w).gradient
        if self._row.needs == "inverse":
            return QuasiNewton(g, w, self._secant)

        def curvature() -> Array:
            kinds = {"gauss-newton": Objective.gauss_newton, "hessian": Objective.hessian}
            kind = choose("curvature", context.options["curvature"], kinds)
            return kind(sample_of(context, context.sample_size), w)

        return Model(g, curvature, w, lambda _: _preconditioner(context))


def _preconditioner(context: StepContext) -> Product | None:
    name = context.options.get("preconditioner") or "none"
    make = choose("preconditioner", name, {"none": None, "diagonal": _diagonal, "kfac": _kronecker})
    carried = {"initial_damping": 1e-3, **context.options, **context.memory.get("carried", {})}
    return make(context, carried["initial_damping"] + context.batch.l2) if make else None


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


def _replay(part: object, name: str, calls: list[list[float]]) -> None:
    """Bring a rule with a memory up to date, by repeating the calls that it has had."""
    if rule := getattr(part, "keywords", {}).get(name):
        for arguments in calls:
            rule(*arguments)
