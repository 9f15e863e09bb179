"""The probe of `verdict.probe` for a batch: the verdict on points that got no certificate.

It walks out from each point along every axis, the flattest eigenvectors and Newton's step, until f
rises. Few problems need it, so it keeps its books on the host and leaves only f to the device.
"""

from typing import NamedTuple

import numpy as np

from numopt.backend import Array, diagonal, like, matvec, namespace, to_numpy
from numopt.batch.problems import Problems
from numopt.box import Box, inside
from numopt.verdict import limits
from numopt.verdict.certificate import held_variables, magnitudes

# How far each walk goes in turn, relative to the sizes of the variables.
DISTANCES = 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.3, 0.6, 1, 3, 10, 1e2, 1e4, 1e8, 1e16
NEAR = 0.3  # If f rises only further out than this, x is on a plateau.
REVEALING = 1e-3  # a move that is a hundred times the step of a second difference, or more
FLATTEST = 3  # eigenvectors that are walked along
# Growth beyond the start that shows a runaway, in a valley that is flat and bends.
GROWTH = limits.FAR**0.5


class Findings(NamedTuple):
    x: Array  #: the lower point if there is one, and else the point examined
    f: Array
    is_lower: Array
    is_minimum: Array


class Walks(NamedTuple):
    """What f did on each side of each direction. The arrays have the shape (2, directions, b)."""

    rises_at: Array  #: the distance, or ∞
    rise: Array
    is_blocked: Array  #: whether a bound stopped the walk at once


def probe(problems: Problems, x: Array, f: Array) -> Findings:
    """Find a lower point for each problem, or decide whether x is a minimum."""
    xp, probed = namespace(x), _Probe(problems, x, f)
    flags = (xp.asarray(a, device=x.device) for a in (probed.is_lower, probed.is_minimum()))
    return Findings(like(probed.best_x, x), like(probed.best_f, x), *flags)


def _on_kink(problems: Problems, x: Array) -> Array:
    """The variable that is at the point of a V while f is smooth in all others, if there is one.

    A breakpoint that has come to rest on a data point is such a one. It is held as a bound would.
    """
    xp, sizes, sides = namespace(x), problems.scale.sizes(x), []
    for sign in 1, -1:
        y = inside(problems.box, x + sign * 10 * limits.KINK_RADIUS * sizes)
        g, H = problems.expansion(y)
        sides.append((g + matvec(H, x - y), matvec(abs(H), abs(x - y))))
    (ahead, bend), (behind, _) = sides  # the gradients at x, as each side foretells them
    jumps = abs(ahead - behind) * sizes
    is_alone = xp.sum(jumps, axis=0) < 1.01 * jumps
    return (ahead > 0) & (behind < 0) & (ahead - behind > bend) & is_alone


class _Probe:
    def __init__(self, problems: Problems, x: Array, f: Array) -> None:
        xp, (g, H), box = namespace(x), problems.expansion(x), problems.box
        held = held_variables(problems, x, g)
        is_kinked = _on_kink(problems, x)
        free = xp.astype(~is_kinked if held is None else ~(held | is_kinked), x.dtype)
        self._problems, self._sample, self._own_step = problems, x, problems.own_step(x, free)
        margin = magnitudes(problems, x, f, abs(diagonal(H)))[0] + problems.settled * abs(f)
        arrays = x, f, g, H, free, margin, problems.scale.sizes(x), problems.scale.start
        x, f, g, H, free, margin, self._sizes, self._start = map(to_numpy, arrays)
        self._is_smooth = np.isfinite(H).all(axis=(0, 1)) & np.isfinite(g).all(axis=0)
        self._x, self._f, self._free = x, f, free
        self._g, self._H = (np.where(self._is_smooth, a, 0.0) for a in (g, H))
        self._stiffness = abs(diagonal(self._H))
        # Rounding x changes f too, which shows where f itself is zero.
        rounding = 1e3 * problems.precision**2 * (self._stiffness * self._sizes**2).sum(axis=0)
        self._margin = np.where(self._is_smooth, margin, 1e-300 + 1e-12 * abs(f)) + rounding
        self._box = box and Box(*(to_numpy(end) + 0 * x for end in (box.lower, box.upper)))
        self.best_x, self.best_f = x.copy(), f.copy()

        axes = np.eye(len(x))[:, :, None] * self._sizes
        if problems.error:
            self._is_smooth &= self._bears_out_curvature(axes)
        flattest, self._is_flat, newton, self._promise = self._by_eigenvalues()
        steps = [newton] if self._own_step is None else [newton, self._own_step[0]]
        self._backtrack(np.stack(steps))
        self._directions = np.concatenate([flattest, axes])
        self._walks = self._walk()
        self.is_lower = self.best_f < f - self._margin
        # A short step may polish x. A long one would move it along a level valley for a trifle.
        stays = ~self.is_lower & (self._length(self.best_x - x) > limits.REACH)
        self.best_x, self.best_f = np.where(stays, x, self.best_x), np.where(stays, f, self.best_f)

    def is_minimum(self) -> Array:
        """Whether x is stationary, and f either rises around it or ignores a direction wholly."""
        (rises_at, rise, is_blocked), d = self._walks, self._directions
        curvature = np.einsum("kib,ijb,kjb->kb", d, self._H, d)
        is_foreseen = curvature * rises_at**2 > rise / 5
        is_firm = (rises_at <= NEAR) | (is_foreseen & (rises_at < np.inf)) | is_blocked
        is_unused = (rises_at == np.inf).all(axis=0)
        is_fine = is_firm.all(axis=0) | is_unused
        is_hinge = self._is_hinge(~is_fine & (self._f == 0))
        is_level_or_rises = (is_fine | is_hinge).all(axis=0)
        is_constant = is_unused.all(axis=0) & self._free.any(axis=0)

        k = len(self._is_flat)
        has_grown = (abs(self._x) > GROWTH * self._start) & (abs(d[:k]) > self._sizes / 10)
        is_drifting = (self._is_flat & ~is_unused[:k] & has_grown.any(axis=1)).any(axis=0)
        if self._own_step:
            step, is_unique = self._own_step
            is_drifting &= ~(is_unique & (self._length(step) < limits.SAME_HESSIAN))
        # A difference that straddles a hinge shows a slope that is not there.
        has_no_slope = (self._promise <= 10 * self._margin) | is_hinge.any(axis=0)
        is_stationary = self._is_smooth & ~self.is_lower & has_no_slope
        return is_stationary & is_level_or_rises & ~is_constant & ~is_drifting

    def _bears_out_curvature(self, axes: Array) -> Array:
        """A difference across a kink gives a huge curvature, which longer moves do not show."""
        n, count = self._x.shape
        which = np.tile(np.arange(count), 2 * n)
        points, values = self._values(which, np.concatenate([*axes, *-axes], axis=1) * REVEALING)
        foretold = (self._stiffness[:, which] * (points - self._x[:, which]) ** 2).sum(axis=0) / 2
        foretold, seen = (
            a.reshape(2, n, count).sum(axis=0) for a in (foretold, values - self._f[which])
        )
        noise = self._problems.precision**0.25 * REVEALING**2 * abs(self._f) + self._margin
        return ~((foretold > 10 * abs(seen) + noise) & (self._free > 0)).any(axis=0)

    def _is_hinge(self, asked: Array) -> Array:
        """Whether f leaves zero abruptly along a direction, as it does not after an underflow."""
        k, which = np.nonzero(asked)
        ahead, behind = self._walks.rises_at[:, k, which]
        zero, positive = np.zeros(len(k)), np.where(ahead <= behind, ahead, -behind)
        first = np.full(len(k), np.inf)
        for _ in range(40 if len(k) else 0):
            t = (zero + positive) / 2
            values = self._values(which, t * self._directions[k, :, which].T)[1]
            zero, positive = np.where(values == 0, [t, positive], [zero, t])
            first = np.where(values == 0, first, values)
        asked[k, which] = first > 1e-200
        return asked

    def _by_eigenvalues(self) -> tuple[Array, Array, Array, Array]:
        """The flattest directions and whether they are flat; Newton's step and its promise."""
        n = len(self._x)
        units = self._free / np.sqrt(self._stiffness + self._margin / self._sizes**2 + 1e-300)
        scaled = units[:, None] * self._H * units + np.eye(n)[:, :, None] * 2 * n * (1 - self._free)
        values, vectors = np.linalg.eigh(np.nan_to_num(scaled.T, posinf=1e300, neginf=-1e300))
        values, directions = values.T, vectors.T * units
        lengths = self._length(directions)
        slopes = np.einsum("kib,ib->kb", directions, self._g)
        # Along each eigenvector, the model is trusted for as far as x is large.
        t = np.nan_to_num(np.minimum(abs(slopes / values), 1 / lengths))
        newton = -np.einsum("kb,kib->ib", np.sign(slopes) * t, directions)
        terms = abs(self._f) + (self._stiffness * self._sizes**2).sum(axis=0)
        certain = np.maximum(abs(slopes) - 10 * self._problems.error * terms * lengths, 0.0)
        directions = np.nan_to_num(directions / lengths[:, None])[:FLATTEST]
        return directions, values[:FLATTEST] < limits.FLAT, newton, (certain * t).sum(axis=0) / 2

    def _backtrack(self, steps: Array) -> None:
        shares = np.array([1, 1 / 4, 1 / 32])[:, None, None, None]
        moves = np.nan_to_num(shares * steps).reshape(-1, *self._x.shape)
        which = np.tile(np.arange(self._x.shape[1]), len(moves))
        points, values = self._values(which, np.concatenate(moves, axis=1))
        self._note(which, points, values)

    def _walk(self) -> Walks:
        """Each walk ends where f rises, stops falling, or meets a bound."""
        count, shape = self._x.shape[1], (2, len(self._directions), self._x.shape[1])
        moves = np.concatenate([*self._directions, *-self._directions], axis=1)
        which = np.tile(np.arange(count), 2 * len(self._directions))
        rises_at, rise = np.full(len(which), np.inf), np.zeros(len(which))
        is_blocked, lowest = np.zeros(len(which), bool), np.zeros(len(which))
        # No direction is exact, so a stiff one always contributes a little to the rise.
        blur = limits.LEAST_PIVOT * (self._stiffness[:, which] * moves**2).sum(axis=0)
        is_axis = np.count_nonzero(moves, axis=0) == 1
        going, reached = np.arange(len(which)), np.zeros(len(which))
        for t in DISTANCES:
            own = which[going]
            points, values = self._values(own, t * moves[:, going])
            change, margin = values - self._f[own], self._margin[own] + t * t * blur[going]
            falls = change < lowest[going] - margin
            rises = (change > margin) & (lowest[going] == 0)
            self._note(own[falls], points[:, falls], values[falls])
            # A bound may turn a walk off its line. And far out, no eigenvector is exact enough.
            off_line = abs(points - self._x[:, own] - t * moves[:, going]) / self._sizes[:, own]
            is_astray = ~is_axis[going] & ((off_line.max(axis=0) > t / 1000) | (t > 1e4))
            counts = rises & ~is_astray
            rises_at[going[counts]], rise[going[counts]] = t, change[counts]
            is_blocked[going[rises & is_astray & (t <= limits.REACH)]] = True
            distance = np.max(abs(points - self._x[:, own]) / self._sizes[:, own], axis=0)
            is_stopped = distance <= reached[going]
            is_blocked[going[is_stopped & (distance < limits.REACH)]] = True
            goes_on = ~rises & ~is_stopped & (falls | (lowest[going] == 0))
            lowest[going[falls]], reached[going] = change[falls], distance
            going = going[goes_on]
            if not len(going):
                break
        return Walks(*(a.reshape(shape) for a in (rises_at, rise, is_blocked)))

    def _values(self, which: Array, moves: Array) -> tuple[Array, Array]:
        """f after each move, for the problem that `which` names."""
        points, sample = self._x[:, which] + moves, self._sample
        if self._box:
            points = np.clip(points, self._box.lower[:, which], self._box.upper[:, which])
        problems = self._problems.subset(namespace(sample).asarray(which, device=sample.device))
        return points, to_numpy(problems.value(like(points, sample)))

    def _note(self, which: Array, points: Array, values: Array) -> None:
        values = np.where(np.isfinite(values), values, np.inf)
        np.minimum.at(self.best_f, which, values)
        is_best = (values == self.best_f[which]) & (values < self._f[which])
        self.best_x[:, which[is_best]] = points[:, is_best]

    def _length(self, moves: Array) -> Array:
        return np.max(abs(moves) / self._sizes, axis=-2)
