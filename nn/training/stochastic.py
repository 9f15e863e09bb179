"""Methods that take one unguarded step for each mini-batch: the first-order rules, and K-FAC."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nn.training.kronecker import estimate_factors, invert_factors, precondition
from nn.training.start import target_moments
from nn.training.trainer import StepContext, StepResult, sample_of, state_of, with_state
from nn.trees import Tree, tree_map
from numopt import State, steps
from numopt.backend import Scalar, larger, namespace, smaller, where
from numopt.models import Model
from numopt.options import configure

EARLY_STEPS = 0, 1, 2, 4, 6, 9, 12, 16, 20, 24, 28, 32, 50, 55, 60  # while the factors change fast
SOON = 250  # steps. Data that take longer to repeat are too many to memorise
FACTOR_DECAY = 0.92


def first_order(make_rule: Callable[..., Any], context: StepContext) -> StepResult:
    """One step w ← w + rule(g).

    Parameters
    ----------
    make_rule : callable
        One of numopt's first-order steps.
    context : StepContext

    Returns
    -------
    StepResult
    """
    rule = with_state(configure(make_rule, context.options), context.memory)
    ahead = context.w + rule.look_ahead() if isinstance(rule, steps.Nesterov) else context.w
    f, g, accuracy = context.batch.measure_lazily(ahead)
    return StepResult(State(context.w + rule(g), f, g), accuracy, {"step": state_of(rule)})


def kfac(context: StepContext) -> StepResult:
    """A natural-gradient step with Kronecker factors, which are refreshed only now and then.

    Parameters
    ----------
    context : StepContext

    Returns
    -------
    StepResult

    References
    ----------
    Martens & Grosse (2015), Optimizing neural networks with Kronecker-factored approximate
    curvature.
    """
    w, batch, memory = context.w, context.batch, _with_fresh_factors(context)
    f, g, accuracy = batch.measure_lazily(w)
    preconditioner = partial(precondition, memory["inverses"], batch.net)
    model = Model(g, partial(batch.gauss_newton, w), w, lambda _: preconditioner)
    trust, memory = _trust(context, memory, abs(namespace(w).astype(f, w.dtype)))
    step = steps.natural_gradient(model, radius=trust**0.5)
    return StepResult(
        State(w + step.p, f, g, step), accuracy, memory | {"steps": memory["steps"] + 1}
    )


def _with_fresh_factors(context: StepContext) -> Tree:
    memory, every = {"steps": 0, **context.memory}, context.options["factor_interval"]
    if (k := memory["steps"]) == 0:
        memory["variance"] = (target_moments(context.batch) or (None, 1.0))[1]
    if k in EARLY_STEPS or k % every == 0:
        sample = sample_of(context, context.sample_size)
        fresh = estimate_factors(sample, context.w, context.rng, memory.get("factors"))
        share, older = max(1 - FACTOR_DECAY, 1 / (2 + k / 10)), memory.get("factors", fresh)
        memory["factors"] = tree_map(lambda old, new: old + share * (new - old), older, fresh)
    if k in EARLY_STEPS[::2] or k % (2 * every) == 0:
        damping = max(context.options["damping"], context.batch.l2)
        memory["inverses"] = invert_factors(memory["factors"], damping, memory["variance"])
    return memory


def _trust(context: StepContext, memory: Tree, loss: Scalar) -> tuple[Scalar, Tree]:
    """The most pᵀFp of this step, and the memory for the next.

    The factors leave out how layers and pixels correlate, so a step can be far longer than it
    seems, and kill the ReLUs. The region therefore starts small, and shrinks when the loss jumps.
    It grows if examples repeat soon: the noise of longer steps keeps them from being memorised.
    """
    mean_loss = memory.get("loss", loss)
    deviation = memory.get("deviation", 0 * loss)
    shrinkage = memory.get("caution", 0 * loss + 1 / 4)  # checkpoints store it under this name
    if context.batch.loss.is_in_nats:
        has_jumped = loss > 1.1 * mean_loss + 0.25
        unit = 1.0
    else:
        # A few large errors make the loss differ from batch to batch, and that is no jump.
        has_jumped = loss > 2 * mean_loss + 3 * deviation
        unit = loss  # the variance of a Gaussian is what is left to explain
        excess = smaller(abs(loss - mean_loss), mean_loss)
        memory = memory | {"deviation": deviation + (excess - deviation) / 10}
    shrinkage = where(has_jumped, larger(shrinkage / 3, 1 / 100), smaller(1.1 * shrinkage, 1.0))
    repeats = context.epoch * min(1.0, SOON / max(memory["steps"], 1))
    growth = max(1.0, min(repeats, memory["steps"] / 100, 3.0))
    memory = memory | {"loss": mean_loss + (loss - mean_loss) / 5, "caution": shrinkage}
    return context.options["trust"] * shrinkage * growth * unit, memory
