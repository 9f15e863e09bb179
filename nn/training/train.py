"""`train`: checks its arguments, starts a method and records what happens."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nn.chunks import single_threaded_blas
from nn.network import Sequential
from nn.objective import Objective
from nn.training.methods import METHODS
from nn.training.subsampled import Subsampled
from numopt import OptimizeResult, State
from numopt.backend import Array, all_finite, copy, namespace
from numopt.driver import Run
from numopt.observers import History, Progress
from numopt.options import check_count, choose
from numopt.verdict import Status

EPOCHS = 30
SAMPLE_SIZE = 3000


def train(
    net: Sequential,
    x: Any,
    y: Any,
    method: str | None = None,
    epochs: int = EPOCHS,
    seed: int = 0,
    callback: Callable[[OptimizeResult], Any] | None = None,
    progress: bool = True,
    *,
    loss: str = "cross_entropy",
    l2: float | None = None,
    sample_size: int = SAMPLE_SIZE,
    w0: Array | None = None,
    kernels: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Fit a network's weights to labelled examples.

    Parameters
    ----------
    net : Sequential
    x, y : Array
        Inputs and labels, as `Objective` takes them.
    method : {"newton-cg", "gauss-newton", "lm", "trust-ncg"}, optional
        The default is "newton-cg".
    epochs : int
        The budget. Each iteration takes the gradient of all the data, so it is one epoch.
    seed : int
        Fixes the initial weights and the samples.
    callback : callable, optional
        Called after every iteration with a result that holds `x` (the weights), `fun` and `nit`.
        Raising StopIteration ends the training.
    progress : bool
        Whether to show a progress bar.
    loss, kernels
        As for `Objective`.
    l2 : float, optional
        The weight of the penalty ½‖w‖². The default is 1/N.
    sample_size : int
        The number of examples that each iteration takes its curvature from.
    w0 : Array, optional
        The weights to start from, which also set the precision. Default: ``net.init(seed)``.
    options : dict, optional
        Options of the method's step and loop, such as ``max_products``.

    Returns
    -------
    OptimizeResult
        `x` (the weights), `fun`, `nit`, `status`, `message`, `success` and `history`, a dict of
        arrays whose entry k is iteration k. Training ends on a budget and claims no minimum, so
        `success` is always False.
    """
    row, options = choose("method", method or "newton-cg", METHODS), options or {}
    check_count("epochs", epochs, least=0)
    check_count("sample_size", sample_size)
    if unknown := options.keys() - row.option_names:
        raise ValueError(f"{row.name} takes the options {sorted(row.option_names)}, not {unknown}")
    x = net.check_inputs(x)
    objective = Objective(net, x, y, loss, 1 / max(x.shape[0], 1) if l2 is None else l2, kernels)
    w = copy(net.check_weights(net.init(seed) if w0 is None else w0, x))
    if not all_finite(w):
        raise ValueError("w0 must be finite, but it holds NaN or infinity")
    problem = Subsampled(objective, sample_size, np.random.default_rng([seed, 1]))

    run, history = Run(row.assemble(problem, options), w, maxiter=epochs), History()

    def report(state: State) -> None:
        if callback and state.nit:
            callback(_summarise(state))

    with single_threaded_blas(), Progress(bool(progress), "loss", epochs) as bar:
        outcome = run.finish(history, bar, report)
    result = _summarise(run.state)
    spent = outcome.status == Status.OUT_OF_BUDGET
    result.update(
        success=False,
        status=int(outcome.status),
        message=f"Used the budget of {epochs} epochs." if spent else outcome.message,
        history=history.arrays(),
    )
    return result


def accuracy(net: Sequential, w: Array, x: Any, y: Any, kernels: str | None = None) -> float:
    """The fraction of examples whose largest output is at their label."""
    outputs = net.predict(w, x, kernels)
    xp = namespace(outputs)
    y = xp.asarray(y, device=outputs.device)
    if tuple(y.shape) != outputs.shape[:1]:
        raise ValueError(
            f"y must hold one label per example, shape {outputs.shape[:1]}, not {y.shape}"
        )
    return int(xp.count_nonzero(xp.argmax(outputs, axis=1) == y)) / y.shape[0]


def _summarise(state: State) -> OptimizeResult:
    return OptimizeResult(x=copy(state.x), fun=state.fun, nit=state.nit)
