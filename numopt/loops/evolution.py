"""Genetic search: selection and mutation, with no derivatives."""

import math

from numopt.backend import Array
from numopt.box import Box, inside
from numopt.loops.trial import Function
from numopt.state import State, States
from numopt.steps import Mutation

FIRST_SPREAD = 10  # the first generation is scattered this many times wider than a mutation


def evolution(
    fun: Function,
    model_at: None,
    mutate: Mutation,
    x: Array,
    box: Box | None = None,
    ancestors: list[Array] | None = None,
    *,
    population: int = 50,
    survivors: int = 10,
    target: float = -math.inf,
) -> States:
    """Yield the start, then the best of each generation. The best survive, so f never rises.

    It starts from the `ancestors` if there are any, and keeps that list up to date.
    """

    def scored(x: Array) -> tuple[float, Array]:
        f = fun(x)
        return f if math.isfinite(f) else math.inf, x

    if survivors >= population:
        raise ValueError(f"survivors ({survivors}) must be fewer than population ({population})")
    ancestors, spread = [] if ancestors is None else ancestors, 1 if ancestors else FIRST_SPREAD
    best = sorted(map(scored, ancestors or [x]), key=lambda member: member[0])
    while True:
        ancestors[:] = [x for _, x in best]
        yield State(best[0][1], best[0][0], None)
        if best[0][0] <= target:
            return "f reached its target"
        children = (inside(box, mutate(ancestors, spread)) for _ in range(population - len(best)))
        best = sorted([*best, *map(scored, children)], key=lambda member: member[0])[:survivors]
        spread = 1
