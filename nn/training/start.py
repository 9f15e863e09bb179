"""The weights that training starts from."""

import numpy as np

from nn.layers import Conv2D, Dense
from nn.objective import Objective
from numopt.backend import Array, all_finite, copy, namespace, to_numpy

EXAMPLES = 1000  # that the mean and the spread of the data are taken from


def first_weights(objective: Objective, w0: Array | None, seed: int, is_quiet: bool) -> Array:
    """A copy of w0; or ``net.init(seed)``, with its last layer set to suit the targets."""
    net = objective.net
    if w0 is None:
        w0 = net.init(seed)
        last = next(parts for parts in reversed(net.by_layer(w0)) if parts)
        if (
            is_quiet and len(last) == 2
        ):  # small outputs keep noisy steps from undoing the layers below
            last[0][...] *= 0.1
        if moments := target_moments(objective):
            last[0][...] *= moments[1] ** 0.5
            last[1][...] = moments[0]
    w = copy(net.check_weights(w0, objective.x))
    if not all_finite(w):
        raise ValueError("w0 must be finite, but it holds NaN or infinity")
    return w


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
