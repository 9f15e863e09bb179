"""The derivative of each primitive operation.

For y = op(a₀, a₁, ...), a rule's `forward` gives (∂y/∂aᵢ) d and its `reverse` gives (∂y/∂aᵢ)ᵀ ȳ.
Both build nodes, so their results can be differentiated again. A direction d has the shape of aᵢ,
perhaps after one more axis along which several directions are stacked.
"""

from collections.abc import Callable
from math import log, pi, sqrt
from typing import Any, NamedTuple

import numpy as np

from numopt.recording import graph
from numopt.recording.graph import Node, apply, broadcast, reduce, reshape, sum_to, whole
from numopt.recording.primitives import Shape, times

Partial = Callable[..., Any] | None

# Elementwise operations: ∂y/∂a, and ∂y/∂b where there is a second argument.
PARTIALS: dict[str, tuple[Partial, ...]] = {
    "add": (lambda a, b, y: 1, lambda a, b, y: 1),
    "subtract": (lambda a, b, y: 1, lambda a, b, y: -1),
    "multiply": (lambda a, b, y: b, lambda a, b, y: a),
    "divide": (lambda a, b, y: 1 / b, lambda a, b, y: -y / b),
    "power": (lambda a, b, y: b * a ** (b - 1.0), lambda a, b, y: y * apply("log", a)),
    "remainder": (lambda a, b, y: 1, lambda a, b, y: -apply("floor_divide", a, b)),
    "negative": (lambda a, y: -1,),
    "absolute": (lambda a, y: apply("sign", a),),
    "maximum": (lambda a, b, y: a >= b, lambda a, b, y: a < b),
    "minimum": (lambda a, b, y: a <= b, lambda a, b, y: a > b),
    "where": (None, lambda c, a, b, y: c, lambda c, a, b, y: apply("logical_not", c)),
    "sqrt": (lambda a, y: 0.5 / y,),
    "cbrt": (lambda a, y: 1 / (3 * y**2),),
    "hypot": (lambda a, b, y: a / y, lambda a, b, y: b / y),
    "exp": (lambda a, y: y,),
    "exp2": (lambda a, y: log(2) * y,),
    "expm1": (lambda a, y: apply("exp", a),),
    "log": (lambda a, y: 1 / a,),
    "log2": (lambda a, y: (1 / log(2)) / a,),
    "log10": (lambda a, y: (1 / log(10)) / a,),
    "log1p": (lambda a, y: 1 / (1 + a),),
    "logaddexp": (lambda a, b, y: apply("expit", a - b), lambda a, b, y: apply("expit", b - a)),
    "sin": (lambda a, y: apply("cos", a),),
    "cos": (lambda a, y: -apply("sin", a),),
    "tan": (lambda a, y: 1 + y**2,),
    "arcsin": (lambda a, y: (1 - a**2) ** -0.5,),
    "arccos": (lambda a, y: -((1 - a**2) ** -0.5),),
    "arctan": (lambda a, y: 1 / (1 + a**2),),
    "arctan2": (lambda a, b, y: b / (a**2 + b**2), lambda a, b, y: -a / (a**2 + b**2)),
    "sinh": (lambda a, y: apply("cosh", a),),
    "cosh": (lambda a, y: apply("sinh", a),),
    "tanh": (lambda a, y: 1 - y**2,),
    "arcsinh": (lambda a, y: (a**2 + 1) ** -0.5,),
    "arccosh": (lambda a, y: (a - 1) ** -0.5 * (a + 1) ** -0.5,),
    "arctanh": (lambda a, y: 1 / (1 - a**2),),
    "expit": (lambda a, y: y * apply("expit", -a),),
    "log_expit": (lambda a, y: apply("expit", -a),),
    "logit": (lambda a, y: 1 / (a * (1 - a)),),
    "xlogy": (lambda a, b, y: apply("log", b), lambda a, b, y: a / b),
    "xlog1py": (lambda a, b, y: apply("log1p", b), lambda a, b, y: a / (1 + b)),
    "erf": (lambda a, y: 2 / sqrt(pi) * apply("exp", -(a**2)),),
    "erfc": (lambda a, y: -2 / sqrt(pi) * apply("exp", -(a**2)),),
    "erfcx": (lambda a, y: 2 * a * y - 2 / sqrt(pi),),
    "erfinv": (lambda a, y: sqrt(pi) / 2 * apply("exp", y**2),),
    "dawsn": (lambda a, y: 1 - 2 * a * y,),
    "wofz": (lambda a, y: 2j / sqrt(pi) - 2 * a * y,),
    "ndtr": (lambda a, y: apply("exp", -0.5 * a**2) / sqrt(2 * pi),),
    "log_ndtr": (lambda a, y: sqrt(2 / pi) / apply("erfcx", a / -sqrt(2)),),
    "ndtri": (lambda a, y: sqrt(2 * pi) * apply("exp", 0.5 * y**2),),
    "gamma": (lambda a, y: y * apply("psi", a),),
    "gammaln": (lambda a, y: apply("psi", a),),
    "psi": (lambda a, y: apply("zeta", 2.0, a),),
    "zeta": (None, lambda s, a, y: -s * apply("zeta", s + 1, a)),
    "jv": (None, lambda v, a, y: (apply("jv", v - 1, a) - apply("jv", v + 1, a)) / 2),
    "iv": (None, lambda v, a, y: (apply("iv", v - 1, a) + apply("iv", v + 1, a)) / 2),
    "kv": (None, lambda v, a, y: (apply("kv", v - 1, a) + apply("kv", v + 1, a)) / -2),
}

# These are constant between their jumps, so nothing passes through them.
STEPS = graph.TESTS | {"sign", "floor", "ceil", "trunc", "rint", "floor_divide", "heaviside"}
STEPS |= {"as_int", "bitwise_and", "bitwise_or", "bitwise_xor", "invert"}


class Rule(NamedTuple):
    forward: Callable[[Node, int, Node], Node]
    reverse: Callable[[Node, int, Node], Node]


def _stack(d: Node, a: Node) -> Shape:
    """The shape of the stack of directions: (k,) for k of them, and () for a single one."""
    return d.shape[: d.ndim - a.ndim]


def _aligned(d: Node, a: Node, ndim: int) -> Node:
    """`d`, such that broadcasting against `ndim` axes leaves its stack in front."""
    if d.ndim == a.ndim or a.ndim >= ndim:
        return d
    return reshape(d, _stack(d, a) + (1,) * (ndim - a.ndim) + a.shape)


def _stretched(y: Node, i: int, d: Node) -> Node:
    return broadcast(_aligned(d, y.args[i], y.ndim), _stack(d, y.args[i]) + y.shape)


def partial(y: Node, i: int) -> Any:
    """∂y/∂aᵢ, for an elementwise operation."""
    formula = PARTIALS[y.op][i]
    assert formula is not None
    return formula(*y.args, y)


def _product(a: Node, b: Any) -> Node:
    """a times b, with constant factors multiplied first, as they often cancel."""
    b = graph.lift(b)
    if b.literal == "1":
        return a
    if a.table is None and b.table is None:  # No careful program could mend a NaN made here.
        with np.errstate(all="ignore"):
            product = graph.constant(times(graph.unbroadcast(a).value, b.value))
        return broadcast(product, np.broadcast_shapes(a.shape, b.shape))
    if graph.unbroadcast(a).literal and b.op == "multiply" and b.args[0].literal:
        return (a * b.args[0]) * b.args[1]
    return a * b


def _chain(d: Node, factor: Any) -> Node:
    """d times a factor, as d₀ (f₁ f₂) in place of (d₀ f₁) f₂: one product for each direction."""
    inner, factor = graph.unbroadcast(d), graph.lift(factor)
    if inner.op == "multiply" and inner.args[1].kind != "b" and factor.literal != "1":
        return broadcast(inner.args[0] * _product(inner.args[1], factor), d.shape)
    return _product(d, factor)


ELEMENTWISE = Rule(
    lambda y, i, d: _chain(_stretched(y, i, d), partial(y, i)),
    lambda y, i, bar: sum_to(_product(bar, partial(y, i)), y.args[i].shape),
)


def _transpose_forward(y: Node, i: int, d: Node) -> Node:
    extra = d.ndim - y.ndim
    return graph.transpose(d, [*range(extra), *(axis + extra for axis in y.params[0])])


def _scatter_forward(y: Node, i: int, d: Node) -> Node:
    stack, where = _stack(d, y.args[i]), y.params[1][i]
    part = _aligned(d, y.args[i], len(graph.shape_of(where)))
    return graph.scatter(stack + y.shape, [(whole(stack) + where, part)])


def _unreduced(y: Node, bar: Node) -> Node:
    shape = y.args[0].shape
    return broadcast(reshape(bar, graph.kept_shape(shape, y.params[0])) if y.shape else bar, shape)


def _share_of_max(y: Node) -> Node:
    """Entries that tie for the maximum share its derivative equally."""
    is_max = apply("equal", y.args[0], _unreduced(y, y))
    return is_max / reduce("sum", is_max, y.params[0], keepdims=True)


def _flip(a: Node, axis: int) -> Node:
    return a[(..., slice(None, None, -1), *[slice(None)] * (-1 - axis))]


def _matmul_forward(y: Node, i: int, d: Node) -> Node:
    a, b = y.args
    if i == 0:
        return _aligned(d, a, b.ndim if a.ndim > 1 else 0) @ b
    if b.ndim > 1 or d.ndim == 1:
        return a @ _aligned(d, b, a.ndim)
    if a.ndim == 1:
        return d @ a
    return reshape(d @ reshape(a, (-1, b.size)).mT, _stack(d, b) + y.shape)


def _matmul_reverse(y: Node, i: int, bar: Node) -> Node:
    a, b = y.args
    if not y.shape:
        return bar * y.args[1 - i]
    if b.ndim == 1:
        return bar[..., None] * b if i == 0 else graph.ravel(bar) @ reshape(a, (-1, b.size))
    if a.ndim == 1:
        return b @ bar if i == 0 else a[:, None] * bar
    return sum_to(bar @ b.mT if i == 0 else a.mT @ bar, y.args[i].shape)


def _inv(A: Node) -> Node:
    return graph.same_shape("inv", A)


def _solve_forward(X: Node, i: int, d: Node) -> Node:
    """From AX = B follows A dX = dB − dA X. One inverse serves every direction."""
    d = _aligned(d, X.args[i], X.ndim)
    return _inv(X.args[0]) @ (d if i == 1 else -(d @ X))


def _solve_reverse(X: Node, i: int, bar: Node) -> Node:
    B_bar = graph.solve(X.args[0].mT, bar)
    return sum_to(B_bar if i == 1 else -B_bar @ X.mT, X.args[i].shape)


def _lower_half(A: Node) -> Node:
    """The lower triangle, with half of the diagonal."""
    return A * (np.tri(A.shape[-1]) - np.eye(A.shape[-1]) / 2)


def _cholesky_forward(L: Node, i: int, d: Node) -> Node:
    """From A = LLᵀ follows L⁻¹ dA L⁻ᵀ = L⁻¹dL + (L⁻¹dL)ᵀ, where L⁻¹dL is lower triangular."""
    return L @ _lower_half(_inv(L) @ d @ _inv(L).mT)


RULES: dict[str, Rule] = dict.fromkeys(PARTIALS, ELEMENTWISE) | {
    # A linear operation is its own derivative, and its reverse rule is its transpose.
    "broadcast": Rule(_stretched, lambda y, i, bar: sum_to(bar, y.args[0].shape)),
    "reshape": Rule(
        lambda y, i, d: reshape(d, _stack(d, y.args[0]) + y.shape),
        lambda y, i, bar: reshape(bar, y.args[0].shape),
    ),
    "transpose": Rule(
        _transpose_forward,
        lambda y, i, bar: graph.transpose(bar, np.argsort(y.params[0]).tolist()),
    ),
    "index": Rule(
        lambda y, i, d: graph.index(d, whole(_stack(d, y.args[0])) + y.params[0]),
        lambda y, i, bar: graph.scatter(y.args[0].shape, [(y.params[0], bar)]),
    ),
    "scatter": Rule(
        _scatter_forward,
        lambda y, i, bar: sum_to(graph.index(bar, y.params[1][i]), y.args[i].shape),
    ),
    "gather": Rule(
        lambda y, i, d: graph.gather(d, y.args[1]),
        lambda y, i, bar: graph.scatter_add(bar, y.args[1], y.args[0].shape[-1]),
    ),
    "scatter_add": Rule(
        lambda y, i, d: graph.scatter_add(d, y.args[1], y.shape[-1]),
        lambda y, i, bar: graph.gather(bar, y.args[1]),
    ),
    "sum": Rule(
        lambda y, i, d: reduce("sum", d, y.params[0]),
        lambda y, i, bar: _unreduced(y, bar),
    ),
    "cumsum": Rule(
        lambda y, i, d: graph.same_shape("cumsum", d, *y.params),
        lambda y, i, bar: _flip(
            graph.same_shape("cumsum", _flip(bar, *y.params), *y.params), *y.params
        ),
    ),
    "fft": Rule(
        lambda y, i, d: graph.same_shape("fft", d),
        lambda y, i, bar: graph.same_shape("fft", bar),  # The Fourier matrix is symmetric.
    ),
    "sparse_product": Rule(
        lambda y, i, d: graph.sparse_product(y.args[0], d),
        lambda y, i, bar: graph.sparse_product(graph.constant(y.args[0].value.T), bar),
    ),
    # The adjoint z̄ of a complex z is defined by df = Re(z̄ dz), so that no rule above conjugates.
    "real": Rule(lambda y, i, d: graph.real(d), lambda y, i, bar: bar),
    "imag": Rule(lambda y, i, d: graph.imag(d), lambda y, i, bar: -1j * bar),
    "conjugate": Rule(lambda y, i, d: graph.conjugate(d), lambda y, i, bar: graph.conjugate(bar)),
    # The remaining operations are not linear.
    "max": Rule(
        lambda y, i, d: reduce("sum", d * _share_of_max(y), y.params[0]),
        lambda y, i, bar: _unreduced(y, bar) * _share_of_max(y),
    ),
    "matmul": Rule(_matmul_forward, _matmul_reverse),
    "solve": Rule(_solve_forward, _solve_reverse),
    "inv": Rule(lambda Y, i, d: -Y @ d @ Y, lambda Y, i, bar: -Y.mT @ bar @ Y.mT),
    "cholesky": Rule(
        _cholesky_forward,
        lambda L, i, bar: _inv(L).mT @ _lower_half(L.mT @ bar) @ _inv(L),
    ),
    "logabsdet": Rule(
        lambda y, i, d: reduce("sum", d * _inv(y.args[0]).mT, (-2, -1)),
        lambda y, i, bar: bar[..., None, None] * _inv(y.args[0]).mT,
    ),
}
