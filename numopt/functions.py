"""Test functions in any dimension, with derivatives and a residual form.

Each takes points of shape (..., n). For a function ``f``: ``f(x)``, ``f.grad(x)``, ``f.hess(x)``
and ``f.hessp(x, v)``; and ``f.residuals(x)`` with ``f.jacobian(x)``, where f = Σ rⱼ².
"""

import math

from numopt.backend import Array, as_floats, identity, namespace

__all__ = ["rastrigin", "rosenbrock"]


class Rosenbrock:
    """Σ 100(xᵢ₊₁ - xᵢ²)² + (1 - xᵢ)²: a curved, narrow valley with its minimum 0 at (1, …, 1).

    Examples
    --------
    >>> rosenbrock.grad([-1.2, 1.0])
    array([-215.6,  -88. ])
    """

    def __call__(self, x: Array) -> Array:
        x, head, bend = self._parts(x)
        return namespace(x).sum(100 * bend**2 + (1 - head) ** 2, axis=-1)

    def grad(self, x: Array) -> Array:
        x, head, bend = self._parts(x)
        g = namespace(x).zeros_like(x)
        g[..., :-1] = -400 * head * bend - 2 * (1 - head)
        g[..., 1:] += 200 * bend
        return g

    def hess(self, x: Array) -> Array:
        x = as_floats(x)
        return self.hessp(x[..., None, :], identity(x))

    def hessp(self, x: Array, v: Array) -> Array:
        (x, head, bend), v = self._parts(x), as_floats(v)
        bend_change = v[..., 1:] - 2 * head * v[..., :-1]
        shape = (*bend_change.shape[:-1], x.shape[-1])
        product = namespace(x).zeros(shape, dtype=bend_change.dtype, device=x.device)
        product[..., :-1] = (2 - 400 * bend) * v[..., :-1] - 400 * head * bend_change
        product[..., 1:] += 200 * bend_change
        return product

    def residuals(self, x: Array) -> Array:
        x, head, bend = self._parts(x)
        return namespace(x).concat([10 * bend, 1 - head], axis=-1)

    def jacobian(self, x: Array) -> Array:
        x, head, _ = self._parts(x)
        xp, this, following = namespace(x), identity(x)[:-1, :], identity(x)[1:, :]
        of_bend = 10 * following - 20 * head[..., None] * this
        return xp.concat([of_bend, xp.broadcast_to(-this, of_bend.shape)], axis=-2)

    @staticmethod
    def _parts(x: Array) -> tuple[Array, Array, Array]:
        x = as_floats(x)
        if x.ndim == 0 or x.shape[-1] < 2:
            raise ValueError(f"rosenbrock needs at least 2 variables, but x has shape {x.shape}")
        return x, x[..., :-1], x[..., 1:] - x[..., :-1] ** 2


class Rastrigin:
    """10n + Σ xᵢ² - 10cos(2πxᵢ): a bowl with a local minimum near every integer point.

    The global minimum is 0 at the origin. It is computed as Σ xᵢ² + 20sin²(πxᵢ), which does not
    cancel there.

    Examples
    --------
    >>> rastrigin([[0.0, 0.0], [1.0, 0.5]])
    array([ 0.  , 21.25])
    """

    def __call__(self, x: Array) -> Array:
        x = as_floats(x)
        xp = namespace(x)
        return xp.sum(x**2 + 20 * xp.sin(math.pi * x) ** 2, axis=-1)

    def grad(self, x: Array) -> Array:
        x = as_floats(x)
        return 2 * x + 20 * math.pi * namespace(x).sin(2 * math.pi * x)

    def hess(self, x: Array) -> Array:
        x = as_floats(x)
        return self.hessp(x[..., None, :], identity(x))

    def hessp(self, x: Array, v: Array) -> Array:
        x = as_floats(x)
        return (2 + 40 * math.pi**2 * namespace(x).cos(2 * math.pi * x)) * as_floats(v)

    def residuals(self, x: Array) -> Array:
        x = as_floats(x)
        xp = namespace(x)
        return xp.concat([x, math.sqrt(20) * xp.sin(math.pi * x)], axis=-1)

    def jacobian(self, x: Array) -> Array:
        x = as_floats(x)
        xp = namespace(x)
        of_sine = math.sqrt(20) * math.pi * xp.cos(math.pi * x)[..., None] * identity(x)
        return xp.concat([xp.broadcast_to(identity(x), of_sine.shape), of_sine], axis=-2)


rosenbrock = Rosenbrock()
rastrigin = Rastrigin()
