"""K-FAC: each layer's Fisher matrix as a Kronecker product of two small ones.

A layer's gradient is Σ aδᵀ, over its inputs a and the errors δ of its outputs. If the two are taken
to be independent, its block of the Fisher matrix is E[aaᵀ] ⊗ E[δδᵀ], whose inverse takes two small
products (Martens & Grosse 2015; for convolutions, Grosse & Martens 2016).
"""

import math

import numpy as np

from nn.chunks import even_slices
from nn.layers.base import BilinearLinearization
from nn.losses import Loss
from nn.network import Sequential
from nn.objective import Objective
from nn.passes import Pass
from nn.trees import Tree, flatten
from numopt.backend import (
    Array,
    Scalar,
    column_sums,
    diagonal,
    invert_definite,
    like,
    namespace,
    plus_diagonal,
)

PATCHES = 32  # of each image, that its layer's input factor is estimated from
WIDEST = 1200  # a wider factor keeps only blocks on its diagonal, so that its size stays linear
LARGEST = 2**22  # numbers in a factor. The blocks of a very wide one are narrowed to fit


def estimate_factors(
    sample: Objective, w: Array, rng: np.random.Generator, earlier: Tree = None
) -> Tree:
    """The factors of each layer with weights, as means over some examples.

    Parameters
    ----------
    sample : Objective
    w : Array
        The weights.
    rng : numpy.random.Generator
    earlier : Tree, optional
        Factors whose blocks the new ones must share, so that the two can be averaged.

    Returns
    -------
    Tree

    References
    ----------
    Martens & Grosse (2015), Optimizing neural networks with Kronecker-factored approximate
    curvature.

    Grosse & Martens (2016), A Kronecker-factored approximate Fisher matrix for convolution layers.
    """
    seed = rng.integers(2**62).item()

    def of_chunk(forward: Pass, loss: Loss, index: int) -> Tree:
        rng, count, factors = np.random.default_rng([seed, index]), loss.z.shape[0], {}
        signs = like(rng.choice([-1.0, 1.0], loss.z.shape), loss.z)
        for i, layer, error in forward.errors(forward.shaped(loss.root(signs))):
            if isinstance(layer, BilinearLinearization):
                a = layer.map.input_rows(layer.x, PATCHES * count, rng)
                share = count / len(sample)
                older = earlier[str(i)] if earlier else {}
                errors = layer.map.output_errors(error)
                factors[str(i)] = {
                    "mean": column_sums(a) * (share / a.shape[0]),
                    "inputs": _blocks(a, share / a.shape[0], older.get("inputs")),
                    "errors": _blocks(errors, 1 / len(sample), older.get("errors")),
                }
            elif sample.net.weight_shapes[i]:  # of a user's layer, only the diagonal is estimated
                gradients = layer.backward(error, to_input=False)[0]
                factors[str(i)] = {"diagonal": [g * g / len(sample) for g in gradients]}
        return factors

    return sample.sum_by_chunk(w, of_chunk)


def invert_factors(factors: Tree, damping: float, variance: float = 1.0) -> Tree:
    """What `precondition` needs to apply (F + damping·I)⁻¹, approximately.

    In regression, the last layer's weights carry the units of the targets. So the curvature of all
    other layers grows with the targets' `variance`, and their damping must too.

    Parameters
    ----------
    factors : Tree
    damping : float
    variance : float

    Returns
    -------
    Tree
    """
    last = max(factors, key=int)
    return {i: _inverted(f, damping * (1 if i == last else variance)) for i, f in factors.items()}


def precondition(inverses: Tree, net: Sequential, v: Array) -> Array:
    """The product F⁻¹v.

    Parameters
    ----------
    inverses : Tree
        From `invert_factors`.
    net : Sequential
    v : Array

    Returns
    -------
    Array
    """
    xp, solved = namespace(v), []
    for i, parts in enumerate(net.by_layer(v)):
        if (layer := inverses.get(str(i))) is None:
            continue
        if "diagonal" in layer:
            solved += [part * factor for part, factor in zip(parts, layer["diagonal"], strict=True)]
            continue
        # The bias is a weight on the input 1. Eliminating it centres the other inputs.
        weights, bias = xp.reshape(parts[0], (-1, parts[1].shape[0])), parts[1][None, :]
        mean = layer["mean"][:, None]
        weights = _times(layer["inputs"], weights - mean * bias)
        bias = layer["bias"] * bias - mean.T @ weights
        solved += [_times(layer["errors"], part.T).T for part in (weights, bias)]
    return flatten(solved)


def _inverted(layer: Tree, damping: float) -> Tree:
    if "diagonal" in layer:
        return {"diagonal": [1 / (d + namespace(d).mean(d) + damping) for d in layer["diagonal"]]}
    # The factors share the damping in proportion to their mean eigenvalues.
    inputs, errors = (_mean_eigenvalue(layer[side]) for side in ("inputs", "errors"))
    of_inputs = (damping * (inputs + 1e-8) / (errors + 1e-4 * damping)) ** 0.5
    mean, bias = layer["mean"], 1 / (1 + of_inputs)
    means = [mean[cut] for cut in even_slices(mean.shape[0], len(layer["inputs"]))]
    centred = [A - bias * m[:, None] * m for A, m in zip(layer["inputs"], means, strict=True)]
    return {
        "mean": bias * mean,
        "bias": bias,
        "inputs": [_damped_inverse(A, of_inputs) for A in centred],
        "errors": [_damped_inverse(S, damping / of_inputs) for S in layer["errors"]],
    }


def _damped_inverse(matrix: Array, damping: Scalar) -> Array:
    """Rounding can leave a factor slightly indefinite. More damping then mends it."""
    ones = namespace(matrix).ones_like(matrix[0, :])
    for _ in range(10):
        if (inverse := invert_definite(plus_diagonal(matrix, damping * ones))) is not None:
            return inverse
        damping = 10 * damping
    return math.nan * matrix


def _blocks(rows: Array, weight: float, earlier: list[Array] | None) -> list[Array]:
    """The blocks on the diagonal of weight·rowsᵀrows."""
    width = rows.shape[1]
    widest = max(1, min(WIDEST, LARGEST // width))
    count = len(earlier) if earlier else math.ceil(width / widest)
    parts = (rows[:, cut] for cut in even_slices(width, count))
    return [part.T @ part * weight for part in parts]


def _times(blocks: list[Array], matrix: Array) -> Array:
    cuts = even_slices(matrix.shape[0], len(blocks))
    parts = [A @ matrix[cut, :] for A, cut in zip(blocks, cuts, strict=True)]
    return parts[0] if len(parts) == 1 else namespace(matrix).concat(parts)


def _mean_eigenvalue(blocks: list[Array]) -> Scalar:
    xp = namespace(blocks[0])
    return xp.mean(xp.concat([diagonal(block) for block in blocks]))
