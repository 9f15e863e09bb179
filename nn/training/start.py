"""The weights that training starts from."""

import numpy as np

from nn.layers import Conv2D, Dense
from nn.objective import Objective
from nn.trees import flatten
from numopt.backend import Array, namespace, to_numpy

EXAMPLES = 1000  # that the mean and the spread of the data are taken from


def first_weights(objective: Objective, seed: int, has_small_outputs: bool) -> Array:
    """``net.init(seed)``, with its first and last layers set to suit the data.

    Parameters
    ----------
    objective : Objective
        The examples, in the units that training sees.
    seed : int
    has_small_outputs : bool
        Whether to shrink the last layer, which keeps noisy steps from undoing the layers below.

    Returns
    -------
    Array
        On the device of the examples.
    """
    net = objective.net
    w = net.init(seed)
    last = next(parts for parts in reversed(net.by_layer(w)) if parts)
    if has_small_outputs and len(last) == 2:
        last[0][...] *= 0.1
    if moments := target_moments(objective):
        last[0][...] *= moments[1] ** 0.5
        last[1][...] = moments[0]
    w = net.check_weights(w, objective.x)
    if not isinstance(net.stages[0], Dense):
        return w
    # Nothing can be learnt about an input that never varies, so it must have no effect.
    xp, (low, high) = namespace(w), objective.input_extremes
    weights, *others = net.unflatten(w)
    varies = xp.astype(xp.reshape(high > low, (-1, 1)), w.dtype)
    return flatten([varies * weights, *others])


def target_moments(objective: Objective) -> tuple[Array, float] | None:
    """For regression by a linear last layer: the mean target of each unit, and their variance."""
    net, last, xp = objective.net, objective.net.layers[-1], namespace(objective.x)
    if objective.targets.is_classes or not isinstance(last, Dense | Conv2D):
        return None
    rows = some_rows(objective.x)
    z = xp.zeros((rows.shape[0], net.outputs), dtype=xp.float64, device=rows.device)
    y = to_numpy(objective.targets.rows(rows, z))
    y = y.reshape(-1, net.output_shape[-1])
    return y.mean(axis=0), float(y.var(axis=0).mean() or np.mean(y * y) or 1.0)


def some_rows(x: Array) -> Array:
    """The indices of examples from all over the data."""
    rows = np.linspace(0, x.shape[0] - 1, min(x.shape[0], EXAMPLES)).astype(np.int64)
    return namespace(x).asarray(rows, device=x.device)
