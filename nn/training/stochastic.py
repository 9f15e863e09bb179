"""Methods that take one unguarded step for each mini-batch: the first-order rules, and K-FAC."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from nn.training.kronecker import estimate_factors, invert_factors, precondition
from nn.training.start import target_moments
from nn.training.trainer import Taken, Turn, recall, remembered, sample_of
from nn.trees import tree_map
from numopt import State, steps
from numopt.models import Model
from numopt.options import configure

FIRST_STEPS = 8  # during which the factors change fast, and are estimated at every step
FACTOR_DECAY = 0.92


def first_order(make_rule: Callable[..., Any], turn: Turn) -> Taken:
    """w ← w + rule(g)."""
    rule = recall(configure(make_rule, turn.options), turn.memory)
    ahead = turn.w + rule.look_ahead() if isinstance(rule, steps.Nesterov) else turn.w
    f, g, accuracy = turn.batch.measure(ahead)
    return Taken(State(turn.w + rule(g), f, g), accuracy, {"step": remembered(rule)})


def kfac(turn: Turn) -> Taken:
    """A natural-gradient step with Kronecker factors, which are refreshed only now and then."""
    w, batch, memory, options = turn.w, turn.batch, dict(turn.memory), turn.options
    k, every = memory.get("steps", 0), options["factor_interval"]
    f, g, accuracy = batch.measure(w)
    if not math.isfinite(f):
        return Taken(State(w, f, g), accuracy, memory)
    if k == 0:
        memory["variance"] = (target_moments(batch) or (None, 1.0))[1]
    if k < FIRST_STEPS or k % every == 0:
        fresh = estimate_factors(sample_of(turn, turn.sample_size), w, turn.rng)
        share = max(1 - FACTOR_DECAY, 1 / (1 + min(k, FIRST_STEPS) / 2 + k // every))
        older = memory.get("factors", fresh)
        memory["factors"] = tree_map(lambda old, new: old + share * (new - old), older, fresh)
    if k in (0, 1, 3, FIRST_STEPS - 1) or k % (2 * every) == 0:
        damping = options["damping"] + batch.l2
        memory["inverses"] = invert_factors(memory["factors"], damping, memory["variance"])

    preconditioner = partial(precondition, memory["inverses"], batch.net)
    model = Model(g, partial(batch.gauss_newton, w), w, lambda _: preconditioner)
    unit = 1.0 if batch.loss.is_in_nats else abs(f)  # the noise of a Gaussian is what is left
    step = steps.natural_gradient(model, radius=math.sqrt(options["trust"] * unit))
    return Taken(State(w + step.p, f, g, step), accuracy, memory | {"steps": k + 1})
