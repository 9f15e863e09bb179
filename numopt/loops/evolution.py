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
    *,
    population: int = 50,
    survivors: int = 10,
    target: float = -math.inf,
) -> States:
    """Yield the start, then the best of each generation. The best survive, so f never rises."""

    def scored(x: Array) -> tuple[float, Array]:
        f = fun(x)
        return f if math.isfinite(f) else math.inf, x

    if survivors >= population:
        raise ValueError(f"survivors ({survivors}) must be fewer than population ({population})")
    best, spread = [scored(x)], FIRST_SPREAD
    while True:
        yield State(best[0][1], best[0][0], None)
        if best[0][0] <= target:
            return "f reached its target"
        parents = [x for _, x in best]
        children = (inside(box, mutate(parents, spread)) for _ in range(population - len(best)))
        best = sorted([*best, *map(scored, children)], key=lambda member: member[0])[:survivors]
        spread = 1
