"""`train`: checks its arguments, runs a session and records what happens."""

import math
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from nn.losses import Loss
from nn.network import Sequential
from nn.notices import notify
from nn.objective import Objective
from nn.storage import Model
from nn.threads import single_threaded_blas
from nn.training.checkpoint import Checkpoint, SavedRun, describe_run
from nn.training.penalty import default_l2
from nn.training.schedule import MethodChoice, stages
from nn.training.session import Session
from nn.training.start import first_weights
from nn.training.units import given_units, standard_units
from numopt import OptimizeResult, OptimizeWarning, Result
from numopt.backend import Array, all_finite, is_cupy, namespace, read
from numopt.observers import History, Progress
from numopt.options import check_count, check_range
from numopt.verdict import STOPPED, Outcome, Status

INTERRUPTED = Outcome(Status.STOPPED, "Interrupted. x holds the weights so far.")
POOR_START = 1000


@single_threaded_blas()
def train(
    net: Sequential,
    x: Any,
    y: Any,
    method: MethodChoice = None,
    epochs: int | None = None,
    seed: int = 0,
    callback: Callable[[OptimizeResult], Any] | None = None,
    progress: bool = True,
    *,
    loss: str | type[Loss] | None = None,
    l2: float | None = None,
    batch_size: int | None = None,
    sample_size: int | None = None,
    validation: float | tuple[Any, Any] | None = None,
    patience: int | None = None,
    max_seconds: float = math.inf,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    resume: bool = False,
    w0: Array | None = None,
    standardize: bool | None = None,
    classes: Sequence[Any] | None = None,
    kernels: str | None = None,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Fit a network's weights to examples.

    Parameters
    ----------
    net : Sequential
    x, y : Array
        Inputs, and labels or targets, as `Objective` takes them.
    method : str or list, optional
        A name from `nn.training.METHODS`; by default "kfac". A list of (name, epochs) or
        (name, epochs, options) runs one after the other, and "hybrid" is one such list.
    epochs : int, optional
        Passes over the data. The default depends on the method.
    seed : int
        Fixes the initial weights, the batches and the samples.
    callback : callable, optional
        Called after every step with a result that holds `x` (what training would return now),
        `fun` and `nit`. Raising StopIteration ends the training.
    progress : bool
        Whether to show a progress bar.
    loss, classes, kernels, device
        As for `Objective`.
    l2 : float, optional
        The weight of the penalty ½‖w‖², on the weights in standard units. By default it follows
        the number of examples and their noise.
    batch_size, sample_size : int, optional
        The examples that a step takes its gradient from, and those of them that give curvature.
    validation : float or (x, y), optional
        A share of the examples to hold out, or other examples. They are scored after each epoch.
    patience : int, optional
        Stop after this many epochs without a lower validation loss, and return the best weights.
    max_seconds : float
        Stop after the step during which this time runs out.
    checkpoint : path, optional
        A file to save the run in: at the start, every `checkpoint_seconds`, and at the end.
    checkpoint_seconds : float
    resume : bool
        Whether to go on from `checkpoint` if it exists. Without this, that is an error.
    w0 : Array, optional
        The weights to start from, for the data as given. They also set the precision.
    standardize : bool, optional
        Whether to train in standard units, as a new run does by default. With False, the
        function that is minimised is exactly ``Objective(net, x, y, loss, l2)``.
    options : dict, optional
        The method's own, such as ``learning_rate``.

    Returns
    -------
    OptimizeResult
        `x` (the weights, for the data as given), `fun` (the training loss), `nit` (steps),
        `classes`, `input_range`, `status`, `message`, `success` and `history`, a dict of arrays
        whose entry k is step k. Training claims no minimum, so `success` is always False. Ctrl-C
        and divergence return a result too, and warn.

    References
    ----------
    Martens & Grosse (2015), Optimizing neural networks with Kronecker-factored approximate
    curvature.
    """
    check_count("seed", seed, least=0)
    check_range("max_seconds", max_seconds, 0)
    check_range("checkpoint_seconds", checkpoint_seconds, 0)
    deadline = time.monotonic() + max_seconds
    if patience is not None:
        check_count("patience", patience)
        if validation is None:
            raise ValueError("patience needs validation: a share such as 0.1, or (x, y)")
    if resume and checkpoint is None:
        raise ValueError("resume needs the path of a checkpoint")
    if l2 is not None:
        check_range("l2", l2, 0)
    given, held_out = _split(
        Objective(net, x, y, loss, 0.0, kernels, classes, device), validation, seed, kernels, device
    )
    w0 = None if w0 is None else _checked_start(given, w0)
    input_range = _input_range(given)

    # A resumed run keeps all that it took by default, since a default may have changed meanwhile.
    file = None if checkpoint is None else Checkpoint(checkpoint, checkpoint_seconds)
    saved = file.open(resume, given) if file else None
    saved_options = saved.settings["options"] if saved else ()
    plan = stages(method, epochs, options, batch_size, sample_size, len(given), saved_options)
    if file and saved:
        file.check(saved.settings, describe_run(given, held_out, plan, seed, w0, l2, standardize))
        settings, units = saved.settings, saved.standardization
        objective = units.objective(given)
        objective.l2 = settings["l2"]
    else:
        standardize = standardize is None or bool(standardize)
        units = standard_units(given, w0) if standardize else given_units(net, w0)
        objective = units.objective(given)
        objective.l2 = default_l2(objective, plan[0].trainer.name) if l2 is None else float(l2)
        settings = file and describe_run(given, held_out, plan, seed, w0, objective.l2, standardize)
    held_out = held_out and units.objective(held_out)
    session = Session(objective, plan, seed, held_out, patience, units)
    history = History(earlier=saved.history if saved else None)

    def save(only_if_due: bool = False) -> None:
        if not file or (only_if_due and not file.is_due):
            return
        model = Model(net, session.weights, given.targets.classes, input_range)
        try:
            file.save(
                model, SavedRun(settings, units, session.position, _recorded(history, session))
            )
        except OSError as error:
            if session.position.nit == 0:
                raise
            warnings.warn(f"The run goes unsaved: {error}", OptimizeWarning, stacklevel=4)

    if saved:
        session.position = saved.position
    else:
        w = first_weights(objective, seed, plan[0].trainer.is_averaged)
        if w0 is not None:
            fresh, w = w, units.standard_weights(w0)
            _report_poor_start(objective, w, fresh)
        history(*session.start(w))
        save()
    try:
        with Progress(bool(progress), session.total_steps, session.position.nit) as bar:
            outcome = _run(session, history, bar, callback, deadline, partial(save, True))
    except KeyboardInterrupt:
        outcome = INTERRUPTED
    save()
    if outcome is INTERRUPTED or outcome.status == Status.NOT_FINITE:
        warnings.warn(outcome.message, OptimizeWarning, stacklevel=3)
    result = _summary(session)
    result.update(
        success=False,
        status=int(outcome.status),
        message=outcome.message,
        classes=given.targets.classes,
        input_range=input_range,
        history=_recorded(history, session),
    )
    return result


def accuracy(
    net: Sequential,
    w: Array,
    x: Any,
    y: Any,
    kernels: str | None = None,
    classes: Sequence[Any] | None = None,
) -> float:
    """The fraction of examples whose largest output is at their label.

    Parameters
    ----------
    net : Sequential
    w : Array
        The weights.
    x, y : Array
        The inputs and their labels.
    kernels : {"cpu", "im2col", "cuda"}, optional
        By default "cpu" for NumPy arrays, and "im2col" for any other.
    classes : sequence, optional
        The label of each output. Labels that are strings need it, unless all of them occur in y.

    Returns
    -------
    float
    """
    objective = Objective(net, x, y, "cross_entropy", kernels=kernels, classes=classes)
    return objective.measure(w, with_gradient=False).accuracy


def _run(
    session: Session,
    history: History,
    bar: Progress,
    callback: Callable[[OptimizeResult], Any] | None,
    deadline: float,
    save_if_due: Callable[[], object],
) -> Outcome:
    shown: dict[str, str] = {}
    for position, state, record in session:
        history(state, record)
        session.position = position
        shown["loss"] = f"{session.loss:.4g}"
        if math.isfinite(position.accuracy):
            shown["accuracy"] = f"{position.accuracy:.2%}"
        if (loss := record.get("validation_loss")) is not None:
            score = record["validation_accuracy"]
            shown["validation"] = f"{score:.2%}" if score is not None else f"{loss:.4g}"
        bar.advance(1, shown)
        save_if_due()
        try:
            if callback:
                callback(_summary(session))
        except StopIteration:
            return STOPPED
        if time.monotonic() >= deadline:
            return Outcome(Status.OUT_OF_BUDGET, "Used the budget of time.")
    return session.outcome


def _checked_start(objective: Objective, w0: Array) -> Array:
    w0 = objective.net.check_weights(w0, objective.x)
    objective.net.unflatten(w0)
    if not all_finite(w0):
        raise ValueError("w0 must be finite, but it holds NaN or infinity")
    return w0


def _report_poor_start(objective: Objective, w: Array, fresh: Array) -> None:
    sample = objective.subset(np.arange(min(len(objective), 64)))
    if sample.value(w) > POOR_START * (sample.value(fresh) + 1):
        notify(
            f"w0 starts at over {POOR_START} times the loss of new weights, so it may not suit the "
            "units of these data. Without w0, training starts from weights that do."
        )


def _input_range(objective: Objective) -> tuple[float, float]:
    xp, (low, high) = namespace(objective.x), objective.input_extremes
    least, greatest = read(xp.min(low), xp.max(high))
    return least, greatest


def _split(
    whole: Objective,
    validation: float | tuple[Any, Any] | None,
    seed: int,
    kernels: str | None,
    device: str | None,
) -> tuple[Objective, Objective | None]:
    if validation is None:
        return whole, None
    if isinstance(validation, tuple | list) and len(validation) == 2:
        device = "cuda" if is_cupy(whole.x) else device  # The examples decide where to work.
        return whole, Objective(
            whole.net, *validation, whole.loss, 0.0, kernels, whole.targets.classes, device
        )
    count = round(float(validation) * len(whole)) if isinstance(validation, Real) else 0
    if not 0 < count < len(whole):
        raise ValueError(
            "validation must be (x, y), or a share of the examples that leaves some on both "
            f"sides, not {validation!r}"
        )
    order = np.random.default_rng([seed, 3]).permutation(len(whole))
    return whole.subset(np.sort(order[count:])), whole.subset(np.sort(order[:count]))


def _recorded(history: History, session: Session) -> dict[str, Array]:
    """The history up to the position, which divergence or an interrupt may have left behind it."""
    return {name: values[: session.position.nit + 1] for name, values in history.arrays().items()}


def _summary(session: Session) -> OptimizeResult:
    return Result(x=session.weights, fun=session.loss, nit=session.position.nit)
