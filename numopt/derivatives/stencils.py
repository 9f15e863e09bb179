"""The finite differences of a vector function, for one problem or a whole batch.

Every difference in the package is taken here. The function comes as a `Sample`, which evaluates a
stack of points, and a scalar function is one with a single value. No point lies outside the box.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from numopt.backend import (
    Array,
    Operator,
    Product,
    all_finite,
    dot,
    epsilon,
    for_all,
    matvec,
    namespace,
    norm,
    row_norms,
    table,
)
from numopt.box import Box

Sample: TypeAlias = Callable[[Array], Array]  # from points (k, n, ...) to new values (k, m, ...)

MOST_POINTS = 100  # A sample holds no more points than this, so that they take O(n) memory.


class Move(NamedTuple):
    """Where each variable goes when its turn comes, and how far that is."""

    targets: Array
    distances: Array


class Parabola(NamedTuple):
    """The parabola through three points on each axis. Its arrays are laid out as `Axes` says."""

    slope: Array  #: ∂F/∂xᵢ
    half_curvature: Array  #: ½∂²F/∂xᵢ²
    near: Move  #: one of the two moves, which the mixed derivatives reuse
    secant: Array  #: the forward difference over that move


class Axes:
    """Moves one variable at a time. Derivatives come as rows, one for each variable."""

    def secants(self, sample: Sample, x: Array, value: Array, move: Move) -> Array:
        """(F(x + hᵢeᵢ) - F(x)) / hᵢ, from n values."""
        xp, n = namespace(x), x.shape[0]
        if n <= MOST_POINTS:
            rows = sample(xp.where(for_all(table(_axes, x), x), move.targets, x))
        else:
            index = xp.arange(n, device=x.device)
            blocks = (index[k : min(k + MOST_POINTS, n)] for k in range(0, n, MOST_POINTS))
            masks = (for_all(index == block[:, None], x) for block in blocks)
            rows = xp.concat([sample(xp.where(mask, move.targets, x)) for mask in masks])
        rows -= value
        rows /= self.each(move.distances)
        return rows

    def each(self, v: Array) -> Array:
        """A number for each variable, shaped to combine with the derivatives."""
        return v[:, None, ...]

    def norms(self, rows: Array) -> Array:
        """The norm of the derivatives in each variable."""
        return row_norms(rows)

    def matrix(self, rows: Array) -> Operator:
        """The derivatives as a Jacobian."""
        return rows.T

    def count(self, x: Array) -> int:
        """The values that one forward difference takes."""
        return int(x.shape[0])

    def hessian(
        self, sample: Sample, x: Array, value: Array, weights: Array, parabola: Parabola
    ) -> Operator:
        """Σ wⱼ∇²Fⱼ, from one more value for each pair of variables."""
        xp, n = namespace(x), x.shape[0]
        targets, h = parabola.near
        entries = [2 * matvec(parabola.half_curvature, weights)]
        pairs = for_all(table(_pairs, x), x)
        for k in range(0, pairs.shape[0], n):  # in blocks, to need no more memory than J does
            changes = sample(xp.where(pairs[k : min(k + n, pairs.shape[0]), ...], targets, x))
            changes -= value
            entries.append(matvec(changes, weights))
        together = xp.take(xp.concat(entries), table(_places, x), axis=0)
        together = xp.reshape(together, (n, *x.shape))
        alone = h * matvec(parabola.secant, weights)
        mixed = (together - alone - alone[:, None, ...]) / (h * h[:, None, ...])
        return xp.where(for_all(table(_axes, x), x), together, mixed)


AXES = Axes()


def one_by_one(fun: Callable[[Array], Array]) -> Sample:
    """The `Sample` of a function that takes one point at a time."""
    return lambda points: namespace(points).stack(
        [fun(points[k, ...]) for k in range(points.shape[0])]
    )


def forward(
    sample: Sample, x: Array, value: Array, steps: Array, box: Box | None, axes: Axes = AXES
) -> Array:
    """Forward differences, whose error is O(h) (Nocedal & Wright, 2nd ed., equation 8.1)."""
    return axes.secants(sample, x, value, one_move(x, steps, box))


def central(
    sample: Sample, x: Array, value: Array, moves: tuple[Move, Move], axes: Axes = AXES
) -> Parabola:
    """Central differences, whose error is O(h²) (Nocedal & Wright, 2nd ed., equation 8.7)."""
    near, far = (axes.secants(sample, x, value, move) for move in moves)
    a, b = (axes.each(move.distances) for move in moves)
    half_curvature = far
    half_curvature -= near
    half_curvature /= b - a
    slope = -a * half_curvature
    slope += near
    return Parabola(slope, half_curvature, moves[0], near)


def hessian_of_gradient(
    gradient: Callable[[Array], Array], x: Array, g: Array, steps: Array, box: Box | None
) -> Array:
    """Forward differences of a gradient, made symmetric."""
    H = forward(one_by_one(gradient), x, g, steps, box)
    return (H + namespace(x).moveaxis(H, 0, 1)) / 2


def product_of_gradient(
    gradient: Product, x: Array, g: Array, steps: Array, box: Box | None = None
) -> Product:
    """v ↦ Hv ≈ (∇f(x + tv) - ∇f(x)) / t, for one gradient a product.

    t moves the variables that v points along by about their `steps` (Dennis & Schnabel 1983).
    """

    def change_along(move: Array) -> Array:
        if box is None:
            return gradient(x + move) - g
        ahead = box.project(x + move)
        excess = x + move - ahead  # What does not fit ahead is taken from behind.
        return gradient(ahead) - (gradient(box.project(x - excess)) if norm(excess) else g)

    def product(v: Array) -> Array:
        length = norm(v)
        if not 0 < length < math.inf:
            return 0 * v
        v = v / length
        t, slope = dot(abs(v), steps), abs(dot(v, g))
        change = change_along(t * v)
        for _ in range(3):  # A variable that is tiny by accident gets a step lost in rounding.
            if not abs(dot(v, change)) < 1e4 * epsilon(x) * slope:
                break
            t *= 1e4
            change = change_along(t * v)
        if not all_finite(change):  # The step has left the domain of f, so look behind.
            t = -t
            change = change_along(t * v)
        return change * (length / t)

    return product


def one_move(x: Array, steps: Array, box: Box | None) -> Move:
    """x + h, or x - h where a bound leaves more room on that side."""
    targets = x + steps
    if box is None or box.holds(targets):
        return Move(targets, targets - x)
    xp, ahead, behind = namespace(x), box.project(targets), box.project(x - steps)
    targets = xp.where((ahead == targets) | (abs(ahead - x) >= abs(behind - x)), ahead, behind)
    return Move(targets, xp.where(targets == x, steps, targets - x))  # A fixed one gets slope 0.


def two_moves(x: Array, steps: Array, box: Box | None) -> tuple[Move, Move]:
    """x ± h, or beside a bound x + h and x + 2h on the open side."""
    near, far = x + steps, x - steps
    if box is None or (box.holds(near) and box.holds(far)):
        return Move(near, near - x), Move(far, far - x)
    xp, above, below = namespace(x), box.upper - x, x - box.lower
    h = xp.where(above >= below, xp.minimum(steps, above / 2), -xp.minimum(steps, below / 2))
    fits = (near <= box.upper) & (far >= box.lower)
    near = box.project(xp.where(fits, near, x + h))
    far = box.project(xp.where(fits, far, x + 2 * h))
    return _unless_stuck(x, near, far, steps)


def shortened(x: Array, moves: tuple[Move, Move], share: float) -> tuple[Move, Move]:
    """The same two moves, a share of the way."""
    near, far = (x + share * (move.targets - x) for move in moves)
    return _unless_stuck(x, near, far, share * abs(moves[0].distances))


def _unless_stuck(x: Array, near: Array, far: Array, steps: Array) -> tuple[Move, Move]:
    """A variable with no room for three points stays where it is, and so gets the slope 0."""
    where, stuck = namespace(x).where, (near == x) | (near == far)
    return (
        Move(where(stuck, x, near), where(stuck, steps, near - x)),
        Move(where(stuck, x, far), where(stuck, -steps, far - x)),
    )


def _axes(n: int) -> Array:
    return np.eye(n, dtype=bool)


def _pairs(n: int) -> Array:
    """A mask for each pair of variables."""
    first, second = np.triu_indices(n, 1)
    return _axes(n)[first] | _axes(n)[second]


def _places(n: int) -> Array:
    """Where each entry of a symmetric matrix stands in a list of its diagonal, then its pairs."""
    places = np.zeros((n, n), dtype=np.int64)
    places[np.triu_indices(n, 1)] = n + np.arange(math.comb(n, 2))
    return (places + places.T + np.diag(np.arange(n))).ravel()
