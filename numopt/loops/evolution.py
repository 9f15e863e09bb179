"""Genetic search: selection and mutation, with no derivatives."""

import math
from operator import itemgetter

from numopt.backend import Array
from numopt.box import Box, inside
from numopt.loops.memory import resumable
from numopt.loops.trial import Function
from numopt.state import State, States
from numopt.steps import Mutation

FIRST_SPREAD = 10  # the first generation is scattered this many times wider than a mutation


@resumable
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
    """Breed each generation from the best of the last. Those survive, so f never rises.

    Parameters
    ----------
    fun : callable
        The objective.
    model_at : None
        It uses no model.
    mutate : Mutation
    x : Array or State
        The point to start from, or a state to go on from.
    box : Box, optional
        Bounds, which every trial point keeps to.
    ancestors : list of Array, optional
        The survivors of an earlier generation, to start from in place of x.
    population, survivors : int
        The size of a generation, and how many of it are kept.
    target : float
        It ends once f is this low.

    Yields
    ------
    State
        The start, and then the best of each generation.

    Returns
    -------
    str
        Why it cannot go on.
    """

    def scored(x: Array) -> tuple[float, Array]:
        f = fun(x)
        return f if math.isfinite(f) else math.inf, x

    if survivors >= population:
        raise ValueError(f"survivors ({survivors}) must be fewer than population ({population})")
    best = sorted(map(scored, ancestors or [x]), key=itemgetter(0))
    while True:
        f, x = best[0]
        yield State(x, f, None, memory={"ancestors": ancestors})
        if f <= target:
            return "f reached its target"
        parents = [member for _, member in best]
        spread = 1 if ancestors else FIRST_SPREAD
        children = (inside(box, mutate(parents, spread)) for _ in range(population - len(best)))
        best = sorted([*best, *map(scored, children)], key=itemgetter(0))[:survivors]
        ancestors = [member for _, member in best]
